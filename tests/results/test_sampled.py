import numpy as np
import pytest

import p2prec
from p2prec.data.dataset import ItemLists
from p2prec.results.sampled import Sample, hit_ratio


def test_a_sample_has_one_held_out_item_and_99_that_the_user_never_had():
    held_out = ItemLists.of([[3, 50], [], [0]])
    train = ItemLists.of([range(10, 20), [1], range(1, 195)])
    sample = Sample.draw(held_out, [train], 200, np.random.default_rng(0))
    first = set(sample.items[0])
    assert len(first) == 100 and first <= set(range(200)) - set(range(10, 20))
    assert first & {3, 50} == {sample.items[0, sample.places[0]]}
    assert sample.places[1] == -1
    assert set(sample.items[2]) == {0, 195, 196, 197, 198, 199, -1}


def test_ranks_by_hand():
    items = np.array([[5, 6, 7, 8], [5, 6, 7, -1], [5, 6, 7, 8], [-1] * 4])
    scores = np.array([[9, 2, 2, 2], [1, 3, 2, 9], [np.nan] * 4, [0] * 4])
    ranks = Sample(items, np.array([2, 1, 0, -1])).ranks(scores)
    np.testing.assert_equal(ranks, [3, 1, np.inf, np.nan])
    assert hit_ratio(np.array([10, 11, np.inf, 1, np.nan])) == {"sampled_hit@10": 0.5}


@pytest.mark.parametrize("topology", ["p2p", "federated"])
def test_with_under_100_items_and_one_held_out_it_is_the_full_hit_ratio(tiny_settings, topology):
    own = {"topology": topology, "data.split": "last", "evaluation.k": 10}
    result = p2prec.run(tiny_settings(own | {"evaluation.sampled": True}))
    assert result.metrics["sampled_hit@10"] == result.metrics["hit@10"] > 0
    assert "sampled_hit@10" in result.popular
    assert "sampled_hit@10" not in p2prec.run(tiny_settings(own)).metrics
