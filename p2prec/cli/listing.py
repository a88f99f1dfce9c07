"""The text of `p2prec list`."""

import textwrap

from pydantic import BaseModel

from p2prec.config import manual
from p2prec.config.catalog import ROLES, find, label, section_of
from p2prec.config.parsing import SECTIONS
from p2prec.config.schema import Config
from p2prec.errors import unknown
from p2prec.method import Method

_OTHER_DEFAULTS = "These are the peer-to-peer defaults. A run's config.toml has the values it used."


def describe(name: str | None) -> str:
    if name == "settings":
        groups = [_settings(Config, ""), *(_settings(k, f"{s}.") for s, k in SECTIONS.items())]
        return "\n\n".join([*groups, _OTHER_DEFAULTS])
    if name is not None and ":" in name:
        section = section_of(name)
        return _method(label(name), find(section, name).kind, f"{section}.")
    blocks = []
    for section, role in ROLES.items():
        chosen = {key: path for key, path in role.builtin.items() if name in (None, key)}
        if chosen:
            methods = [_method(key, role.load(path), f"{section}.") for key, path in chosen.items()]
            blocks += [f"{role.noun.upper()}S", *methods]
    if not blocks:
        known = {key for role in ROLES.values() for key in role.builtin}
        raise unknown("method", str(name), known | {"settings"})
    return "\n\n".join([*blocks, f"{_OTHER_DEFAULTS}\nThe general ones: p2prec list settings"])


def _method(name: str, kind: type[Method], prefix: str) -> str:
    title = textwrap.fill(f"{name}: {manual.summary(kind)}", 100, subsequent_indent="  ")
    return f"{title}\n{_settings(kind, prefix)}".rstrip()


def _settings(kind: type[BaseModel], prefix: str) -> str:
    lines = []
    for name, default, meaning in manual.settings(kind):
        if prefix or name not in SECTIONS:
            start = f"    {prefix}{name} = {default}".ljust(42) + "  "
            lines.append(textwrap.fill(start + meaning, 100, subsequent_indent=" " * 44))
    return "\n".join(lines)
