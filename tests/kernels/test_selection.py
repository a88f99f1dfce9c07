import numpy as np

from p2prec.kernels.selection import best


def test_ties_go_to_the_lower_index_and_hidden_scores_are_never_chosen():
    scores = np.float32([1, np.nan, 3, -np.inf, 3, np.inf])
    assert best(scores, 6).tolist() == [5, 2, 4, 0, -1, -1]
    assert best(scores, 2).tolist() == [5, 2]
    assert best(scores, 0).tolist() == []


def test_best_equals_a_stable_sort():
    rng = np.random.default_rng(0)
    for _ in range(400):
        size, count = rng.integers(0, 120), int(rng.integers(1, 30))
        scores = rng.integers(-8, 8, size).astype(np.float32)
        scores[rng.random(size) < rng.random() / 2] = rng.choice([np.nan, -np.inf])
        ranked = [i for i in np.argsort(-scores, kind="stable") if scores[i] > -np.inf]
        assert best(scores, count).tolist() == (ranked + [-1] * count)[:count]
