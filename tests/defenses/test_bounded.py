from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from p2prec.defenses.bounded import Bounded, ration
from p2prec.messages.gradient import Gradient
from p2prec.messages.mailbag import inbox_of
from p2prec.neighbors.base import Candidates


def filtered(sent, items, listed=None, precision="float32", **settings):
    peer = SimpleNamespace(neighbors=torch.tensor(listed or range(len(sent))))
    return Bounded(**settings).filter(peer, inbox_of(sent, items, precision))


def message(rows, network, length=14):
    values = torch.tensor([*rows, *[0] * (length - len(rows))]).float()
    return Gradient.of_table(values[:, None], torch.tensor([float(network)]))


def test_by_hand():
    sent = [message([4, 1, 0], 1), message([3, -2, 1], 2), message([0, 90, 60], -50)]
    unlisted = message([7, 7, 7], 7)
    # The second-largest rows are 1, 2 and 60, and the networks 1, 2 and 50: both medians are 2.
    update = filtered([*sent, unlisted], 14, listed=[0, 1, 2], rank=2, limit=1, total=0).mean()
    assert_allclose(update.dense(14)[:3, 0], np.array([2 + 2, 1 - 2 + 2, 1 + 2]) / 3, rtol=1e-6)
    assert_allclose(update.network, [(1 + 2 - 2) / 3], rtol=1e-6)


@pytest.mark.parametrize(("total", "padded"), [(1, 1), (1.5, 1.5), (3, 2), (0, 2)])
def test_many_rows_at_the_limit_share_the_median_norm(total, padded):
    # Rows are clipped to 2, which leaves norms of 2, 4 and 8.
    sent = [message([2], 1), message([2] * 4, 1), message([9] * 16, 1, length=16)]
    inbox = filtered(sent, 16, rank=1, limit=1, total=total)
    assert [each.values.max() for each in inbox] == [2, 2, padded]


def test_a_short_history_is_not_clipped_to_the_size_of_its_negatives():
    inbox = filtered([message([-8, -8, *[2] * 8], 1, length=10)], 10)
    assert inbox.row_norms().tolist() == [4, 4, *[2] * 8]


def test_nothing_is_left_if_no_sender_is_listed():
    assert not len(filtered([message([1], 1)], 14, listed=[5]))


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_no_sender_moves_an_item_past_the_bound(random_gradient, precision):
    """While at most half are hostile, the limits are at most the largest benign figures."""
    rng, items = np.random.default_rng(0), 30
    for _ in range(60):
        count = int(rng.integers(2, 12))
        hostile = rng.permutation(count) < rng.integers(1, count // 2 + 1)
        sent = [random_gradient(rng, items, 4, 3, rng.uniform(0.1, 1)) for _ in range(count)]
        for i in np.flatnonzero(hostile):
            # Loud, and with every row repeated.
            loud = sent[i] * 10 ** rng.uniform(-3, 9)
            sent[i] = Gradient(loud.rows.repeat(3), loud.values.repeat(3, 1), loud.network)
        benign = [sent[i] for i in np.flatnonzero(~hostile)]
        norms = [each.values.norm(dim=1).sort(descending=True).values for each in benign]
        row_limit = max(float(each[min(9, (len(each) - 1) // 7)]) for each in norms if len(each))
        total_limit = max(each.norm() for each in benign)
        network_limit = max(float(each.network.norm()) for each in benign)

        inbox = filtered(sent, items, precision=precision)
        for sender in range(count):
            part = inbox.scale(torch.arange(count) == sender, network=True).mean()
            assert part.values.norm(dim=1).max() <= 1.005 * 0.5 * row_limit / count
            assert part.norm() <= 1.005 * total_limit / count
            assert part.network.norm() <= 1.005 * network_limit / count


def test_lists_keep_their_order_and_no_sender_passes_its_cap():
    rng = np.random.default_rng(0)
    for _ in range(60):
        peers, count = int(rng.integers(2, 40)), int(rng.integers(1, 6))
        appeal = rng.random((peers, peers)) + rng.uniform(0, 9) * rng.random(peers)
        np.fill_diagonal(appeal, -1)
        wishes = np.argsort(-appeal, axis=1)[:, : min(4 * count, peers - 1)].astype(np.int32)
        wishes[rng.random(peers) < 0.2, 1:] = -1
        found = Bounded(lists=1.5).assign(Candidates(wishes, wishes.astype(np.float32)), count)
        load = np.bincount(found.senders[found.senders >= 0], minlength=peers)
        assert load.max() <= 1.5 * count
        for wished, got, similarity in zip(wishes, *found, strict=True):
            assert got[got >= 0].tolist() == [s for s in wished if s >= 0 and s in got]
            assert similarity[got >= 0].tolist() == got[got >= 0].tolist()
            last = wished.tolist().index(got[-1]) if got[-1] >= 0 else len(wished)
            refused = [s for s in wished[:last] if s >= 0 and s not in got]
            assert (load[refused] == int(1.5 * count)).all()


def test_senders_whom_everyone_wants_do_not_get_the_same_listeners():
    wishes = np.tile(np.arange(10, dtype=np.int32), (400, 1))
    granted = ration(wishes, np.ones(wishes.shape), 10, 20)
    assert granted.sum(axis=0).tolist() == [20] * 10
    assert granted.sum(axis=1).max() <= 4


def test_in_a_run_no_adversary_is_heard_by_more_than_its_cap(stage):
    def audience(defense):
        seated = stage({"data.users": 30, "attack": "hub", "defense": defense})
        most = 0
        for receivers, senders, _, _, dropped, _ in (each.links for each in seated.play(4)):
            heard = ~dropped & ~np.isin(receivers, seated.plan.population.adversaries)
            most = max(most, np.bincount(senders[heard]).max())
        return most

    assert audience("bounded") == 5 < audience("none")


@pytest.mark.parametrize(
    ("affinity", "other", "chance"),
    [(0, 0.2, 1 / 2), (1, 0.2, 3 / 4), (2, 0.2, 9 / 10), (2, -1, 1)],
)
def test_the_lots_favour_the_more_similar_listener(affinity, other, chance):
    """Each sender has one place and two listeners. At 0.6 and 0.2, the odds are 3 ** affinity."""
    wishes = np.arange(8000, dtype=np.int32).repeat(2)[:, None] + 8000
    similarity = np.tile(np.float32([0.6, other]), 8000)[:, None]
    found = Bounded(lists=1, affinity=affinity).assign(Candidates(wishes, similarity), 1)
    won = found.senders.reshape(-1, 2) >= 0
    assert (won.sum(axis=1) == 1).all()
    assert won[:, 0].mean() == pytest.approx(chance, abs=0.02)


def test_refusing_unlisted_senders_changes_nothing_under_it(stage):
    def digest(defense, accept):
        settings = {"attack": "hub", "defense": defense, "neighbors.accept_unlisted": accept}
        return stage(settings).finish()

    assert digest("bounded", True) == digest("bounded", False)
    assert digest("none", True) != digest("none", False)
