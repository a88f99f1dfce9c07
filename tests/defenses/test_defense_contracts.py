"""The contract checks that users run on their own defenses, on some of ours."""

import pytest

from p2prec.defenses import BUILT_IN
from p2prec.testing import check

# Eight senders, so that Bulyan does not fall back on the mean.
QUICK = {"rounds": 4, "data.users": 10, "neighbors": {"name": "random", "count": 8}}


@pytest.mark.parametrize(
    "name",
    [
        "clipped-gossip",
        "geometric-median",
        "bulyan",
        "ubar",
        "fltrust",
        "pieck-regularizer",
        "local-dp",
    ],
)
def test_a_defense_keeps_the_contract(name):
    check(BUILT_IN[name], QUICK | {"federated.weigh_by_examples": False})
