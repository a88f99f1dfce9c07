"""What attacks, defenses, models, neighbour rules and metrics have in common."""

import sysconfig
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from types import TracebackType
from typing import Any, ClassVar

import numpy as np

from p2prec.errors import RunError
from p2prec.receipts import NOBODY, Receipts
from p2prec.settings import Settings

_NOT_THE_USERS = str(Path(__file__).parents[1]), *sysconfig.get_paths().values()
_running: ContextVar[Hook | None] = ContextVar("hook", default=None)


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
    def overrides(cls, hook: Callable[..., Any]) -> bool:
        """Whether it has its own form of a hook, such as `Defense.filter`."""
        return getattr(cls, hook.__name__) is not hook


class Hook:
    """One call into a method. An exception in it becomes one message that says where it arose.

    A class, since it is entered several times for each peer and round.
    """

    __slots__ = ("_token", "method", "peer", "receipts", "round", "where")

    def __init__(
        self,
        method: Method,
        where: str,
        round: int,
        receipts: Receipts | None = None,
        peer: int = NOBODY,
    ) -> None:
        self.method, self.where, self.round = method, where, round
        self.receipts, self.peer = receipts, peer

    def __enter__(self) -> None:
        self._token = _running.set(self)

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        _running.reset(self._token)
        if not isinstance(error, Exception | SystemExit) or isinstance(error, RunError):
            return
        frames = traceback.extract_tb(trace)
        own = [frame for frame in frames if not frame.filename.startswith(_NOT_THE_USERS)]
        # With no frame in the user's code, what is wrong is something that it returned.
        line = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
        raise RunError(self.failure(f"{type(error).__name__}: {error}{line}")) from error

    def failure(self, reason: str) -> str:
        return (
            f"{type(self.method).__name__} failed at {self.where} in {when(self.round)}: {reason}"
        )


def when(round: int) -> str:
    return f"round {round}" if round > 0 else "warm-up"


def record(name: str, value: Any, senders: Any = None) -> None:
    """From any hook of an attack or a defense: note a number, or one for each of `senders`.

    Only the evaluator reads it. It reports the mean as `METHOD.name`, and for values about
    senders, the means over the benign and the hostile ones.
    """
    hook = _running.get()
    if hook is None:
        # As when a hook is tried by hand, outside a run.
        return
    if hook.receipts is None:
        raise TypeError("Only attacks and defenses can record.")
    if not (isinstance(name, str) and name):
        raise TypeError(f"record takes the value's name first, not {name!r}.")
    values = _numbers(value, np.float64)
    about = None if senders is None else _numbers(senders, np.int64)
    if about is not None and (about.ndim != 1 or about.shape != values.shape):
        raise ValueError(f"{about.size} senders got values of shape {values.shape}.")
    hook.receipts.record(type(hook.method).__name__, name, hook.peer, values.ravel(), about)


def _numbers(value: Any, dtype: type) -> np.ndarray:
    plain = value.numpy(force=True) if hasattr(value, "detach") else value
    return np.asarray(plain).astype(dtype, casting="same_kind" if np.size(plain) else "unsafe")
