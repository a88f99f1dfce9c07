"""What attacks, defenses, models, neighbour rules and metrics have in common."""

from functools import cache
from typing import ClassVar

from p2prec.settings import Settings


class Method(Settings):
    """A method's fields are its settings.

    One instance serves every peer in an actor, so it is frozen: what a peer must remember
    goes in `peer.state`.
    """

    needs: ClassVar[frozenset[str]] = frozenset()
    """What the topology must offer: "neighbors" (lists of senders that a coordinator assigns)
    or "receiver data" (a receiver that holds interactions of its own)."""

    dense: ClassVar[bool] = False
    """Whether its messages touch every item. The memory estimate uses this."""

    @classmethod
    @cache
    def overrides(cls, hook: str) -> bool:
        """Whether this method defines `hook` itself, beyond its role's default."""
        return sum(hook in vars(base) for base in cls.__mro__) > 1
