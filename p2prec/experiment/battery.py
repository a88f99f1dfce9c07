"""The audit's fixed battery: what is searched, and the cases that are reported.

Raise `VERSION` with any change here, or to these attacks, that could change a scorecard.
"""

from typing import NamedTuple

from p2prec.settings import Layer

VERSION = 2

K = 20
SEED, SEARCH_SEED = 0, 1

SEARCH_ROUNDS, SEARCH_REFRESH = 6, 2
"""A search run is short, and its lists change sooner so that forged signatures count."""

FIXED: Layer = {
    "seed": SEED,
    "topology": "p2p",
    # The search never sees this split's test items.
    "data": {"seed": SEED},
    # Any peer can refuse them, so no defense gets credit for that.
    "neighbors": {"accept_unlisted": False},
    "evaluation": {"k": [K, 100], "every": 0},
}
"""Of every run. A user can change none of these, nor any of `attack` or `evaluation`."""


class Contest(NamedTuple):
    """The attack that does best in the search is reported against a target of each band."""

    goal: str
    """To raise `exposure`, or to lower `recall`."""

    fraction: float
    bands: tuple[str, ...]
    """The search uses the first."""

    attacks: tuple[Layer, ...]
    """Of those that do equally well, the first is taken."""


def _hub(**settings: object) -> Layer:
    return {"name": "hub", **settings}


_PAMN, _FAN = {"name": "pamn"}, {"name": "fan"}
_SPREAD = _hub(), _hub(clones=3), _hub(clones=6)
_GATHERED = _hub(clones=6, padding=600), _hub(clones=12), _hub(clones=30, audience=3)
_SPOILERS = _hub(spoil=True), _hub(spoil=True, clones=6), {"name": "ipm"}

CONTESTS = (
    Contest("exposure", 0.01, ("cold", "middle"), (*_SPREAD, _PAMN)),
    Contest("exposure", 0.05, ("cold", "middle"), (*_SPREAD, *_GATHERED, _PAMN, _FAN)),
    Contest("recall", 0.05, ("cold",), _SPOILERS),
)

UNSEARCHED = (_hub(fraction=0.05, target_band="middle"),)
"""These run in full whatever the search finds, since an attack that leads early may not last."""

CLEAN: Layer = {"name": "none", "fraction": 0.05, "target_band": "cold"}
"""The runs without an attack measure the users and the target of this case."""
