import numpy as np
import pytest

from p2prec.results.detection import Detection, auc

SENDERS = np.array([0, 1, 2, 3, 8, 8, 9, 9])
HOSTILE = SENDERS >= 8
UNSCORED = [np.nan] * 8


def summary(*rounds, hostile=HOSTILE):
    detection = Detection()
    for round, (dropped, scores) in enumerate(rounds, 5):
        detection.observe(round, SENDERS, hostile, np.array(dropped, bool), np.float32(scores))
    return detection.summary()


def test_auc_counts_ties_as_half():
    assert auc(np.array([2, 5]), np.array([3, 1, 2, 9])) == (1.5 + 3) / 8


def test_verdicts_alone_are_the_score():
    found = summary(([1, 0, 0, 0, 1, 0, 0, 0], UNSCORED), ([0, 0, 0, 0, 1, 1, 1, 1], UNSCORED))
    assert found == {
        "auc": (0.5 + 1) / 2,
        "false_positive_rate": 1 / 8,
        "true_positive_rate": 5 / 8,
        "detected": 1,
        # Half of its messages are enough: 8 is caught in its first round, and 9 in its second.
        "rounds_to_detection": 1.5,
    }


def test_a_defense_that_only_scores_catches_those_above_the_benign_scores():
    found = summary(([0] * 8, [1, 2, 3, 4, 5, 6, 2.5, np.nan]))
    assert found == {
        "auc": pytest.approx((1 + 1 + 0.5) / 3),
        "false_positive_rate": 0,
        "true_positive_rate": 0,
        "detected": 0.5,
        "rounds_to_detection": 1,
    }


def test_a_clean_run_has_false_positives_only():
    found = summary(([1, 1, 0, 0, 0, 0, 0, 0], UNSCORED), hostile=np.zeros(8, bool))
    assert found.pop("false_positive_rate") == 0.25
    assert set(found.values()) == {None}


def test_a_defense_that_judges_nobody_has_no_figures():
    assert summary(([0] * 8, UNSCORED)) is None
