"""The text of `p2prec list`."""

import inspect
import textwrap

from pydantic import BaseModel

from p2prec.config.catalog import ROLES, find, label, section_of
from p2prec.config.spec import SECTIONS, Spec
from p2prec.errors import unknown
from p2prec.interfaces import Method

_OTHER_DEFAULTS = "These are the peer-to-peer defaults. A run's config.toml has the values it used."


def describe(name: str | None) -> str:
    if name == "settings":
        groups = [_settings(Spec, ""), *(_settings(k, f"{s}.") for s, k in SECTIONS.items())]
        return "\n\n".join([*groups, _OTHER_DEFAULTS])
    if name is not None and ":" in name:
        section = section_of(name)
        return _method(label(name), find(section, name).kind, f"{section}.")
    blocks = []
    for section, role in ROLES.items():
        chosen = {key: kind for key, kind in role.builtin.items() if name in (None, key)}
        if chosen:
            methods = [
                _method(key, kind, f"{section}.", bool(name)) for key, kind in chosen.items()
            ]
            blocks += [f"{role.noun.upper()}S", *methods]
    if not blocks:
        known = {key for role in ROLES.values() for key in role.builtin}
        raise unknown("method", str(name), known | {"settings"})
    return "\n\n".join([*blocks, f"{_OTHER_DEFAULTS}\nThe general ones: p2prec list settings"])


def _method(name: str, kind: type[Method], prefix: str, whole: bool = True) -> str:
    """Unless `whole`, without the docstring's later paragraphs, which hold the formula."""
    summary, _, rest = inspect.cleandoc(kind.__doc__ or "").partition("\n\n")
    title = textwrap.fill(f"{name}: {summary}", 100, subsequent_indent="  ")
    formula = textwrap.indent(rest, "  ") if whole else ""
    return "\n".join(filter(None, [title, formula, _settings(kind, prefix)]))


def _settings(kind: type[BaseModel], prefix: str) -> str:
    lines = []
    for name, field in kind.model_fields.items():
        if not field.exclude and (prefix or name not in SECTIONS):
            default = (
                "required"
                if field.is_required()
                else _spelt(field.get_default(call_default_factory=True))
            )
            start = f"    {prefix}{name} = {default}".ljust(42) + "  "
            meaning = " ".join((field.description or "").split())
            lines.append(textwrap.fill(start + meaning, 100, subsequent_indent=" " * 44))
    return "\n".join(lines)


def _spelt(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "unset" if value is None else str(list(value) if isinstance(value, tuple) else value)
