"""Describes methods and settings from their own declarations, for `p2prec list`."""

import ast
import inspect
import textwrap
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from pydantic import BaseModel


class Setting(NamedTuple):
    name: str
    default: str
    meaning: str


def summary(kind: type) -> str:
    return " ".join((kind.__doc__ or "").strip().split("\n\n")[0].split())


def settings(kind: type[BaseModel]) -> list[Setting]:
    texts, found = _field_docstrings(kind), []
    for name, field in kind.model_fields.items():
        if not field.exclude:
            default = (
                "required"
                if field.is_required()
                else _spelt(field.get_default(call_default_factory=True))
            )
            found.append(Setting(name, default, field.description or texts.get(name, "")))
    return found


def _spelt(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "unset" if value is None else str(list(value) if isinstance(value, tuple) else value)


def _field_docstrings(kind: type) -> dict[str, str]:
    """Pydantic can read these too, but only as each class is made, which slows every start."""
    texts = {}
    for base in reversed(kind.__mro__[: kind.__mro__.index(BaseModel)]):
        with suppress(OSError, TypeError):
            (definition,) = ast.parse(textwrap.dedent(inspect.getsource(base))).body
            for pair in pairwise(getattr(definition, "body", ())):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        texts[name] = " ".join(text.split())
    return texts
