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


def test_best_tells_apart_neighbouring_floats_but_not_the_two_zeros():
    rng = np.random.default_rng(0)
    near = (np.float32(0.5).view(np.int32) + np.arange(300, dtype=np.int32)).view(np.float32)
    edges = np.float32([0, -0.0, 1e-45, -1e-45, np.inf, np.finfo(np.float32).min])
    scores = rng.choice(np.r_[near, -near, edges.repeat(20), rng.normal(size=300)], 3000)
    scores = scores.astype(np.float32)
    for count in 1, 20, 300, 1600, 3000:
        assert best(scores, count).tolist() == np.argsort(-scores, kind="stable")[:count].tolist()
