"""What a passive neighbour learns, and how that is scored."""

import numpy as np
import pytest
import torch

import p2prec
from p2prec.attacks.membership import likely_members, weigh_rows
from p2prec.receipts import Records
from p2prec.results.guesses import with_guesses_scored


def guessed(values, own):
    return set(likely_members(*weigh_rows(values, own).numpy().T[:2], usual=50).tolist())


@pytest.mark.parametrize("own", [[1.0, 0, 0], [0, 0, 1.0], [0.0, 0, 0]])
@pytest.mark.parametrize("untouched", [0, 50])
def test_the_items_are_the_rows_that_move_against_the_many(own, untouched):
    slopes = torch.tensor([-4, 1, 1, -0.5, 1, 1, 0.5] + [0] * untouched)
    assert guessed(slopes.outer(torch.tensor([0.8, 0.6, 0])), torch.tensor(own)) == {0, 3}


@pytest.mark.parametrize("rows", [0, 3])
def test_a_blank_message_gives_no_guess(rows):
    assert guessed(torch.zeros(rows, 4), torch.ones(4)) == set()


@pytest.mark.parametrize("noise", [0.2, 0.5, 1.0])
def test_on_dense_noise_it_nears_one_who_knows_the_direction_and_the_best_cut(noise):
    rng, reached, best = np.random.default_rng(0), [], []
    slopes = np.repeat([-1, 0.25, 0], [80, 320, 1200])
    for _ in range(10):
        values = np.outer(slopes, np.eye(32)[0]) + noise * rng.standard_normal((1600, 32))
        found = guessed(torch.from_numpy(values).float(), torch.eye(32)[0] + 0.2 * torch.eye(32)[1])
        reached.append(2 * len(found & set(range(80))) / (80 + len(found)))
        hits = (np.argsort(values[:, 0]) < 80).cumsum()
        best.append((2 * hits / (80 + np.arange(1, 1601))).max())
    assert np.mean(reached) > 0.8 * np.mean(best)


def test_each_guess_is_scored_by_f1_beside_chance():
    histories = [np.array([0, 1, 2]), np.array([5])]
    peers, senders, items = np.array([[7, 0, 1], [8, 1, -1], [7, 0, 9], [7, 0, 1], [7, 0, -1]]).T
    recorded = {("spy", "guess.all"): Records(peers, senders, items.astype(float))}
    scored = with_guesses_scored(recorded, histories, 10)
    assert {name: records.values.tolist() for (_, name), records in scored.items()} == {
        "all.f1": [2 * 1 / (2 + 3), 0],
        "all.chance": [pytest.approx(2 * 0.6 / (2 + 3)), 0],
    }


def test_it_changes_nothing_and_one_message_gives_the_history_away(tiny_settings):
    settings = tiny_settings({"model.name": "mf", "data.items": 200})
    clean, watched = p2prec.run(settings).summary, p2prec.run(settings, attack="membership").summary
    assert (watched["digest"], watched["messages"]) == (clean["digest"], clean["messages"])
    measured = watched["measurements"]
    assert measured["membership.message.f1"] > 0.99
    assert measured["membership.message.chance"] < 0.1


@pytest.mark.parametrize(("dense", "way"), [(False, "rows"), (True, "pooled")])
def test_noise_that_hides_one_message_yields_to_many(stage, dense, way):
    class Noisy(p2prec.Defense):
        def send(self, peer, gradient):
            sent = p2prec.Gradient.of_table(gradient.dense(peer.items)) if dense else gradient
            noise = torch.from_numpy(peer.rng.standard_normal(sent.values.shape, np.float32))
            return p2prec.Gradient(sent.rows, sent.values + 0.2 * gradient.norm() * noise)

    settings = {"attack": "membership", "model.name": "mf", "data.items": 200, "rounds": 16}
    seated = stage(settings | {"training.table_step": 0.1}, defenses=(Noisy(),))
    scored = with_guesses_scored(seated.play(16)[-1].records, seated.plan.population.histories, 200)
    f1 = {name: records.values.mean() for (_, name), records in scored.items()}
    assert f1["message.f1"] < 0.7 < 0.9 < f1[f"{way}.f1"]
