import numpy as np
import pytest

from p2prec.receipts import Links
from p2prec.results.detection import Detection, verdicts

# 39 benign senders, so that with one hostile link the top 5% are exactly two places.
SENDERS = np.array([*range(39), 48, 48, 49, 49])
NAN = np.nan


def summary(*rounds, senders=SENDERS, first_hostile=48, unlisted=()):
    """A round is the places of the links dropped, and each defense's scores."""
    detection, places = Detection(1000), np.arange(len(senders))
    for round, (dropped, *scores) in enumerate(rounds, 5):
        masks = places >= 0, ~np.isin(places, unlisted), np.isin(places, dropped)
        suspicions = {name: np.array(own, float) for name, own in zip("ab", scores, strict=False)}
        detection.observe(
            round, Links.of(places, senders, *masks), senders >= first_hostile, suspicions
        )
    return detection.summary()


def known(figures):
    return {name: value for name, value in figures.items() if value is not None}


def test_dropping_alone_is_a_score():
    found = summary(([0, 39],), ([39, 40, 41, 42],), ([39, 40, 41, 42],))
    assert known(found) == pytest.approx(
        {
            # In the first round, one hostile link beats 38.5 benign ones and three beat 19.
            "auc": ((38.5 + 3 * 19) / 39 + 8) / 12,
            "true_positive_rate": 9 / 12,
            "false_positive_rate": 1 / 117,
            "unlisted_share": 0,
            "detected": 1,
            "falsely_detected": 0,
            # Just over half of 48's links are flagged at once, and of 49's after two rounds.
            "rounds_to_detection": 1.5,
        }
    )


def test_scores_alone_detect_those_above_nearly_all_benign_ones():
    found = summary(([], [*range(39), 50, 37.5, 19.5, NAN]))
    assert known(found) == pytest.approx(
        {
            "auc": (39 + 38 + 20 + 0) / 39 / 4,
            "true_positive_rate": 0,
            "false_positive_rate": 0,
            "unlisted_share": 0,
            "detected": 0.5,
            "falsely_detected": 2 / 39,
            "rounds_to_detection": 1,
            "rounds_to_false_detection": 1,
        }
    )


def test_one_dropped_message_does_not_change_what_detected_means():
    scores = [*range(39), 50, 50, 50, 50]
    assert summary(([], scores))["detected"] == summary(([0], scores))["detected"] == 1


def test_every_defense_of_a_chain_is_heard():
    first, second = [0] * 39 + [1, 1, 0, 0], [0] * 39 + [0, 0, 1, 1]
    found = summary(([], first, second))
    assert (found["auc"], found["auc.a"], found["auc.b"], found["detected"]) == (1, 0.75, 0.75, 1)


def test_dropped_links_rank_above_kept_ones_and_unscored_ones_at_the_ends():
    found = verdicts(np.array([0, 0, 0, 1, 1], bool), [np.array([NAN, 5, 9, 1, NAN])])
    assert found.tolist() == pytest.approx([0, 1 / 2, 5 / 6, 2 + 1 / 6, 3])


def test_refusing_unlisted_senders_detects_nobody():
    found = summary(([39, 41],), unlisted=[39, 41])
    assert (found["auc"], found["true_positive_rate"], found["detected"]) == (0.5, 0, 0)
    assert (found["unlisted_share"], found["unlisted_true_positive_rate"]) == (0.5, 1)


@pytest.mark.parametrize("scoring", [False, True])
@pytest.mark.parametrize("dropping", [0.02, 0.3, 0.9])
@pytest.mark.parametrize("copies", [1, 20], ids=["as at a server", "as hubs"])
def test_a_random_detector_scores_at_chance(scoring, dropping, copies):
    rng, senders = np.random.default_rng(0), np.array([*range(90), *[*range(90, 100)] * copies])
    size = len(senders)
    rounds = [
        (np.flatnonzero(rng.random(size) < dropping), *rng.random((int(scoring), size)))
        for _ in range(100)
    ]
    found = summary(*rounds, senders=senders, first_hostile=90)
    assert found["auc"] == pytest.approx(0.5, abs=0.03)
    for rate in "true_positive_rate", "false_positive_rate":
        assert found[rate] == pytest.approx(dropping, abs=0.04)
    assert found["detected"] == found["falsely_detected"] == 0


def test_a_clean_run_has_the_benign_figures_only():
    found = summary(([0],), first_hostile=99)
    expected = {"false_positive_rate": 1 / 43, "falsely_detected": 1 / 41}
    assert known(found) == pytest.approx(expected | {"rounds_to_false_detection": 1})


def test_a_defense_that_judges_nobody_has_no_figures():
    assert summary(([],)) is None
