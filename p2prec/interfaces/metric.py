"""What a metric must define."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from p2prec.data.dataset import ItemLists
from p2prec.interfaces.method import Method


class Outcome(NamedTuple):
    """The lists of some benign users, with the truth about them. Items are indices."""

    lists: np.ndarray
    """(users, k), best first; -1 where a user has fewer than k unseen items."""

    held_out: ItemLists
    """The items that each user's list should find."""

    train: ItemLists
    targets: np.ndarray
    unexposed: np.ndarray
    """(users, targets): true where the user has never interacted with the target."""

    item_ids: list[str]
    """The data's own id of each index."""

    user_ids: list[str]
    """The data's own id of each row."""


class Metric(Method):
    """A further figure for the summary. It appears as `Class@k`, or `Class.name@k`."""

    def measure(self, outcome: Outcome) -> float | Mapping[str, float]:
        """One number, or several by name."""
        raise NotImplementedError
