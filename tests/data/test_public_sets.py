"""The published counts of public data sets, where a copy lies beside the repository."""

from pathlib import Path

import pytest

from p2prec.data.loading import inspect
from p2prec.data.settings import DataSettings

DATA = Path(__file__).parents[3] / "shared" / "data"


@pytest.mark.parametrize(
    ("source", "counts", "ordered"),
    [
        ("ml-100k/u.data", (943, 1682, 100_000), True),
        ("ml-1m/sequences.txt", (6040, 3416, 999_611), True),
        ("ml-1m-paper-split", (6040, 3706, 1_000_208), False),
        ("amazon-music", (16_566, 11_797, 145_292), False),
        ("gowalla", (29_858, 40_981, 1_027_370), False),
        ("formats/ml-1m-head.dat", (149, 2569, 20_000), True),
        ("formats/ml-latest-small.csv", (610, 9724, 100_836), True),
        ("formats/recbole-head.inter", (338, 1061, 5000), True),
        ("formats/amazon-reviews.json", (991, 85, 4092), True),
        ("formats/amazon-item-first.csv", (535, 22, 546), True),
        ("formats/snap-checkins.txt", (725, 964, 1000), True),
    ],
)
def test_counts(source, counts, ordered):
    if not (DATA / source).exists():
        pytest.skip(f"{source} is not here")
    found = inspect(DataSettings(source=str(DATA / source)))
    assert (found["users"], found["items"], found["interactions"]) == counts
    assert found["ordered"] == ordered
