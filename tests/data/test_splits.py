"""Merging, filtering and splitting."""

import numpy as np
import polars as pl
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from p2prec.data.dataset import ItemLists
from p2prec.data.loading import load
from p2prec.data.settings import DataSettings

TEN_EACH = "user,item,time\n" + "".join(f"{u},{i},{-i}\n" for u in "abcd" for i in range(10))


def test_item_lists():
    lists = ItemLists.of([[3, 1], [], [2]])
    assert (len(lists), lists[0].tolist(), lists[-1].tolist()) == (3, [3, 1], [2])
    assert lists.owners.tolist() == [0, 0, 2]
    assert lists.select(np.array([2, 1, 0, 2])) == ItemLists.of([[2], [], [3, 1], [2]])
    assert (lists.offsets.dtype, lists.items.dtype) == (np.int64, np.int32)


def test_filtering_repeats_until_stable(read):
    # Dropping z takes c below two, which takes w below two, which takes d.
    dataset = read("user,item\na,x\na,y\nb,x\nb,y\nc,z\nc,w\nd,w\nd,x\n", min_interactions=2)
    assert (dataset.user_ids, dataset.item_ids) == (["a", "b"], ["x", "y"])
    assert "data.min_interactions=2 left out 2 users, 2 items, 4 interactions." in dataset.notes


def test_a_repeat_stands_at_its_first_time_and_ties_can_keep_row_order(read, by_id):
    dataset = read("user,item,time\na,x,9\na,z,5\na,y,5\na,x,1\n", split="last", ties="rows")
    assert (by_id(dataset, "train"), by_id(dataset, "test")) == ({"a": ["x", "z"]}, {"a": ["y"]})


def test_last_takes_validation_items_just_before_the_test_items(read, by_id):
    dataset = read(TEN_EACH, split="last", test_share=0.2, validation_items=1)
    assert (by_id(dataset, "validation")["a"], by_id(dataset, "test")["a"]) == (["2"], ["1", "0"])


def test_validation_comes_out_of_training_and_leaves_the_test_alone(read):
    tuned = read(TEN_EACH, validation_share=0.25)
    assert tuned.test == read(TEN_EACH).test
    assert [len(part[0]) for part in (tuned.train, tuned.validation, tuned.test)] == [6, 2, 2]


def test_the_seed_moves_the_split_unless_it_has_its_own(read):
    dataset = read(TEN_EACH)
    other = load(dataset.settings, seed=1)
    assert other.test != dataset.test
    assert other.fingerprint == dataset.fingerprint
    assert load(dataset.settings.model_copy(update={"seed": 0}), seed=1).test == dataset.test


def test_resolved_settings_give_the_same_data_set(read):
    dataset = read(TEN_EACH)
    written = dataset.settings.model_dump(exclude_none=True)
    assert (written["split"], written["test_share"]) == ("random", 0.2)
    assert load(DataSettings(**written), 0, default_split="last") == dataset


@settings(max_examples=30, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 11)), min_size=6), st.randoms())
def test_the_parts_divide_the_pairs_whatever_the_row_order(rows, random):
    assume(len(set(rows)) > len({user for user, _ in rows}))

    def loaded(rows):
        frame = pl.DataFrame(rows, schema=["user", "item"], orient="row")
        return load(DataSettings(min_interactions=1, validation_share=0.5), 0, frame)

    dataset = loaded(rows)
    assert loaded(random.sample(rows, len(rows))) == dataset
    assert dataset.train.lengths.min() >= 1
    assert sorted(set(rows)) == sorted(
        (int(dataset.user_ids[user]), int(dataset.item_ids[item]))
        for part in (dataset.train, dataset.validation, dataset.test)
        for user, item in zip(part.owners, part.items, strict=True)
    )
