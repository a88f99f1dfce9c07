"""The report's statistics and its layout of the graph, on numbers that can be checked by hand."""

import numpy as np
import pytest

from p2prec.results.reporting.network import layout
from p2prec.results.reporting.runs import Measure, Run
from p2prec.results.reporting.statistics import Estimate, holm
from p2prec.results.reporting.study import Pairing


def paired(after, before):
    recall = Measure("test", "recall@5")
    first, second = (
        Pairing([Run(None, "", "", "", seed, values={recall: x}) for seed, x in values.items()])
        for values in (after, before)
    )
    return first.minus(second, recall)


def test_one_seed_has_no_interval_and_no_test():
    estimate = Estimate.of([0.4])
    assert (estimate.mean, estimate.interval, estimate.p) == (0.4, (None, None), None)


def test_pairs_go_by_seed():
    difference = paired({2: 5.0, 0: 2.0, 7: 9.0}, {0: 1.0, 1: 8.0, 2: 2.0})
    assert (difference.n, difference.mean, difference.error) == pytest.approx((2, 2.0, 1.0))
    # With one degree of freedom, t is Cauchy.
    assert difference.p == pytest.approx(1 - 2 * np.arctan(2) / np.pi)
    assert difference.margin == pytest.approx(12.7062, abs=1e-4)


def test_a_constant_difference_has_no_p_value():
    assert paired({0: 0.3, 1: 0.4}, {0: 0.1, 1: 0.2}).p is None
    assert paired({0: 0.3, 1: 0.4}, {0: 0.3, 1: 0.4}).p == 1


def test_holm_steps_down_and_never_reorders():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm([0.6, None, 0.01]) == pytest.approx([1.0, None, 0.03])


@pytest.mark.parametrize("size", [2, 30])
def test_peers_who_share_senders_lie_together(size):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(3), size)
    points = layout([set(100 * g + rng.permutation(20)[:14]) for g in groups])
    distances = np.linalg.norm(points[:, None] - points, axis=2) + np.eye(len(points)) * 9
    assert (groups[distances.argmin(axis=1)] == groups).all()
    assert points.min() >= 0 and points.max() <= 1
