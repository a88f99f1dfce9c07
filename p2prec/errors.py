"""The failures that a user is told about in one message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The settings or files cannot be used. The command exits with status 2."""


class Refusal(InputError):
    """Each setting is valid, but together they make no sense or do not fit. A sweep goes on."""


class RunError(RuntimeError):
    """A run that had started cannot go on. The command exits with status 1."""


def explained(error: BaseException) -> str:
    """Its message, after its kind if it is none of the above."""
    foreseen = isinstance(error, InputError | RunError)
    return str(error) if foreseen else f"{type(error).__name__}: {error}"


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the likeliest one meant."""
    choices = sorted(known)
    close = get_close_matches(name, choices, n=1) or get_close_matches(name.lower(), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")
