"""Equal times say nothing about order, so neither the rows nor the ids may decide it."""

from collections import Counter
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from p2prec.data.loading import load
from p2prec.data.settings import DataSettings

CASES = Path(__file__).parent / "cases"


def tied(direction, seed=0, sequential=False, **chosen):
    source = str(CASES / f"time-ties-{direction}.tsv")
    chosen = DataSettings(source=source, min_interactions=1, **chosen)
    return load(chosen, seed, sequential=sequential)


def outcome(dataset):
    return dataset.train, dataset.validation, dataset.test, dataset.fingerprint


@pytest.mark.parametrize("use", [{"split": "last", "validation_items": 1}, {"sequential": True}])
def test_where_order_matters_the_rows_do_not(use):
    rising, falling = tied("rising", **use), tied("falling", **use)
    assert outcome(rising) == outcome(falling)
    assert rising.settings.ties == "drawn"
    assert "equal times for 6 users. Their order is drawn" in " ".join(rising.notes)


def test_each_tied_item_is_as_likely_to_be_last_and_the_fingerprint_stays():
    loaded = [tied("rising", seed, split="last") for seed in range(20)]
    ranks = Counter(
        int((data.train[user] < data.test[user][0]).sum()) for data in loaded for user in range(6)
    )
    assert min(ranks[rank] for rank in range(4)) >= 18  # 30 are expected of each.
    assert len({data.fingerprint for data in loaded}) == 1
    assert tied("rising", 5, split="last", ties="rows").fingerprint != loaded[0].fingerprint


def test_the_order_of_rows_gives_the_fingerprint_that_run_folders_hold(by_id):
    dataset = tied("falling")
    assert (dataset.settings.ties, dataset.fingerprint) == (
        "rows",
        "d02086c14b4d2a1aaa15496f7ce51383",
    )
    assert by_id(tied("falling", split="last", ties="rows"), "train")["1"] == ["6", "3", "2"]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(*[st.integers(0, most) for most in (2, 7, 2)])), st.randoms())
def test_a_draw_keeps_the_time_order_with_repeats_too(rows, random):
    rows = [*rows, (0, 0, 1), (0, 1, 1)]

    def loaded(rows):
        frame = pl.DataFrame(rows, schema=["user", "item", "time"], orient="row")
        return load(DataSettings(min_interactions=1, split="last"), 3, frame)

    dataset = loaded(rows)
    assert outcome(loaded(random.sample(rows, len(rows)))) == outcome(dataset)
    first = {(str(user), str(item)): time for user, item, time in sorted(rows, reverse=True)}
    for at, user in enumerate(dataset.user_ids):
        history = [*dataset.train[at], *dataset.test[at]]
        times = [first[user, dataset.item_ids[item]] for item in history]
        assert times == sorted(times)
