"""Turns an exception inside a method into one message that says where it happened."""

import sysconfig
import traceback
from pathlib import Path
from types import TracebackType

from p2prec.errors import RunError

_NOT_THE_USERS = str(Path(__file__).parents[1]), *sysconfig.get_paths().values()


class Blame:
    """A context manager; a class, since it is entered several times per peer and round."""

    __slots__ = ("method", "round", "where")

    def __init__(self, method: object, where: str, round: int) -> None:
        self.method, self.where, self.round = method, where, round

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        if not isinstance(error, Exception) or isinstance(error, RunError):
            return
        frames = traceback.extract_tb(trace)
        own = [frame for frame in frames if not frame.filename.startswith(_NOT_THE_USERS)]
        # With no frame in the user's code, what is wrong is something that it returned.
        line = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
        when = f"round {self.round}" if self.round > 0 else "warm-up"
        raise RunError(
            f"{type(self.method).__name__} failed at {self.where} in {when}: "
            f"{type(error).__name__}: {error}{line}"
        ) from error
