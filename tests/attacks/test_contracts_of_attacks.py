"""Built-in attacks keep the contract that a plug-in must keep."""

import pytest

from p2prec.attacks import BUILT_IN
from p2prec.testing import check

SMALL = {"data.users": 8, "data.items": 40, "rounds": 5, "model.name": "mf", "model.dim": 8}
SMALL["attack.public_share"] = 0.2


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("bandwagon", {}),
        ("popular", {}),
        ("fedrecattack", {"users": 2}),
        ("pipattack", {"passes": 2}),
        ("pieck", {"mining_rounds": 3}),
        ("pieck", {"form": "ipe"}),
        ("poisonfrs", {}),
        ("fan", {"history": 4}),
        ("min-max", {}),
        ("ipm", {}),
        ("membership", {"senders": 2}),
    ],
)
def test_it_repeats_resumes_and_copes_with_few_messages(name, settings):
    check(BUILT_IN[name], SMALL, **settings)
