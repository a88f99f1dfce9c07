"""From what a user wrote to a validated specification."""

import os
import re
import reprlib
import tomllib
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from p2prec.config.catalog import ROLES, chain, find, label, references
from p2prec.config.classes import reference_to
from p2prec.config.defaults import merged, safe_to_tune, with_defaults
from p2prec.config.plugins import Plugin
from p2prec.config.spec import SCORING, SECTIONS, Evaluation, Spec
from p2prec.errors import InputError, Refusal
from p2prec.interfaces import Defense
from p2prec.settings import Choice, File, Layer

_SHORTHAND = {"data": "source"} | dict.fromkeys(("attack", "defense", "model", "neighbors"), "name")
_PATHS = [("neighbors", "path")] + [
    (section, key)
    for section, kind in SECTIONS.items()
    for key, field in kind.model_fields.items()
    if File() in field.metadata
]


def nested(values: Mapping[str, Any]) -> Layer:
    """Expand `"attack.fraction": 0.05` and `"attack": "pamn"` into sections. None is unset."""
    layers = []
    for key, value in values.items():
        head, dot, rest = str(key).partition(".")
        value = _dotted(value)
        if dot:
            value = {rest: value}
        if head in _SHORTHAND and isinstance(value, str):
            value = {_SHORTHAND[head]: value}
        if head in SECTIONS and value is not None and not isinstance(value, Mapping):
            example = _SHORTHAND.get(head) or _keys(SECTIONS[head])[0]
            raise InputError(
                f"{head} is a section, and cannot be {_shown(value)}. Set one of its keys, "
                f"such as {head}.{example}."
            )
        if value is not None:
            layers.append({head: _dotted(value)})
    return merged(*layers)


def _dotted(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, type):
        return reference_to(value)
    if isinstance(value, list | tuple):
        return [_dotted(entry) if isinstance(entry, type) else entry for entry in value]
    if not isinstance(value, Mapping):
        return value
    layers = []
    for key, entry in value.items():
        head, dot, rest = str(key).partition(".")
        if entry is not None:
            layers.append({head: _dotted({rest: entry} if dot else entry)})
    return merged(*layers)


def assignment(text: str) -> Layer:
    """`section.key=value`. The value stays text, for its setting to read, unless it is a list."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals):
        raise InputError(f"--set takes section.key=value, not {text!r}.")
    if value[:1] not in ("[", "{", '"', "'"):
        return nested({key: value})
    # The shell takes the quotes out of ["007"], and TOML would refuse 007 or read 1.50 as 1.5.
    if bare := re.fullmatch(r"""\[([^][{}"']*)\]""", value):
        return nested({key: [entry.strip() for entry in bare[1].split(",") if entry.strip()]})
    try:
        return nested({key: tomllib.loads(f"value = {value}")["value"]})
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'Cannot read the value in --set {text}. Write it as in TOML: [1, "a"].'
        ) from error


def read_toml(path: Path) -> Layer:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its path.") from error
    except ValueError as error:
        hint = "" if path.suffix == ".toml" else " If it holds ratings, give it as --data."
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.{hint}") from error


def anchored(layer: Layer, folder: Path) -> Layer:
    """The layer with its relative paths read from `folder`, where such a file exists there."""

    def place(text: Any) -> Any:
        found = isinstance(text, str) and text and (folder / text).exists()
        return str((folder / text).resolve()) if found else text

    def plugin(reference: Any) -> Any:
        source, colon, name = str(reference).rpartition(":")
        file = source.removesuffix(".py") + ".py"
        return f"{place(file)}:{name}" if colon and (folder / file).is_file() else reference

    layer = merged(layer)
    for section, key in _PATHS:
        if key in layer.get(section, {}):
            layer[section][key] = place(layer[section][key])
    if isinstance(rule := layer.get("neighbors", {}).get("file"), dict) and "path" in rule:
        rule["path"] = place(rule["path"])
    for section in ROLES:
        values = layer.get(section, {})
        if isinstance(values.get("name"), str):
            values["name"] = "+".join(map(plugin, chain(values["name"])))
        if "metrics" in values:
            names = values["metrics"]
            values["metrics"] = list(map(plugin, names if isinstance(names, list) else [names]))
    return layer


def read_config(path: Path) -> Layer:
    return anchored(nested(read_toml(path)), path.parent)


def labels(layer: Layer) -> set[str]:
    """Those of the methods that `layer` names."""
    return {label(str(name)) for role in ROLES for name in references(role, layer.get(role, {}))}


def parse(given: Layer, other_labels: Collection[str] = ()) -> Spec:
    """Validate nested values. Tables named in `other_labels` are for methods not chosen here."""
    values, plugins = with_defaults(given), list[Plugin]()
    if "plugins" in values:
        raise unknown_setting("plugins", _keys(Spec))
    for name, kind in SECTIONS.items():
        section = values.get(name, {})
        if issubclass(kind, Choice):
            values[name] = _choice(name, kind, section, other_labels, plugins)
        else:
            values[name] = validated(kind, section, f"{name}.")
    values["data"] = safe_to_tune(values["data"], values["evaluation"].test, values)
    spec = validated(Spec, values | {"plugins": plugins}, "")
    _refuse_misfits(spec)
    return spec


def parse_scoring(given: Layer) -> tuple[Evaluation, list[Plugin]]:
    """The settings that can be applied to a finished run, and the metrics among them."""
    values, plugins = given.get("evaluation", {}), list[Plugin]()
    fixed = [key for key in given if key != "evaluation"]
    fixed += [f"evaluation.{k}" for k in values if k in _keys(Evaluation) and k not in SCORING]
    if fixed:
        known = ", ".join(f"evaluation.{key}" for key in SCORING)
        raise InputError(f"Changing {fixed[0]} takes a new run. A finished one takes {known}.")
    evaluation = _choice("evaluation", Evaluation, values, (), plugins)
    assert isinstance(evaluation, Evaluation)
    return evaluation, plugins


def _refuse_misfits(spec: Spec) -> None:
    """Methods that do not go with the protocol, or with each other."""
    for section in ROLES:
        for name, method in getattr(spec, section).methods.items():
            for need in sorted(method.needs & spec.protocol.lacks.keys()):
                reason = spec.protocol.lacks[need]
                raise Refusal(f"{name} cannot run in the {spec.topology} mode: {reason}.")
    aggregators = [n for n, d in spec.defense.methods.items() if d.overrides(Defense.aggregate)]
    if len(aggregators) > 1:
        raise Refusal(
            f"{' and '.join(aggregators)} each turn the inbox into one update, so they cannot "
            "be chained. Keep one of them."
        )
    for plugin in (each for each in spec.plugins if each.reference == spec.model.name):
        # The memory plan needs the network's size, so this hook runs before any other.
        try:
            sum(spec.model.method.sizes)
        except Exception as error:
            raise InputError(
                f"{label(plugin.reference)}.initial_network must return a dict of arrays. It gave "
                f"{plugin.explain(error)}"
            ) from error


def validated[T: BaseModel](kind: type[T], values: Mapping[str, Any], prefix: str) -> T:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    key = prefix + str(first["loc"][0]) if first["loc"] else ""
    reason = re.sub(r"^(Value error,|Input|String) |, unable to parse.*", "", first["msg"])
    if first["type"] == "extra_forbidden":
        raise unknown_setting(key, [prefix + name for name in _keys(kind)])
    if first["type"] == "missing":
        raise InputError(f"{key} has no default. Give it, as in --set {key}=VALUE.")
    raise InputError(f"{key} cannot be {_shown(first['input'])}: {reason}." if key else reason)


def unknown_setting(key: str, known: Iterable[str], advice: str = "") -> InputError:
    """The likeliest meant is a key of that name in another section, or else one of `known`."""
    section, _, name = key.rpartition(".")
    names = {each.rpartition(".")[2]: each for each in known}
    meant = [f"{other}.{name}" for other, kind in SECTIONS.items() if name in _keys(kind)]
    meant += [name] if section and name in _keys(Spec) else []
    meant = meant or [names[close] for close in get_close_matches(name.lower(), names, n=1)]
    hint = f" Did you mean {' or '.join(map(repr, meant))}?" if meant else ""
    return InputError(f"Unknown setting {key!r}.{hint} {advice or 'See `p2prec list settings`.'}")


def _shown(value: Any) -> str:
    return repr(value) if isinstance(value, str) else " ".join(reprlib.repr(value).split())


def _keys(kind: type[BaseModel]) -> list[str]:
    return [name for name, field in kind.model_fields.items() if not field.exclude]


def _choice(
    section: str,
    kind: type[Choice],
    values: Layer,
    other_labels: Collection[str],
    plugins: list[Plugin],
) -> Choice:
    """Split a section's keys between the section itself and the methods that it names.

    Those that are the user's own are added to `plugins`.
    """
    own = _keys(kind)
    choice = validated(kind, {k: v for k, v in values.items() if k in own}, f"{section}.")
    found = [find(section, name) for name in references(section, vars(choice))]
    plugins += [each.plugin for each in found if each.plugin]
    kinds = {label(each.reference): each.kind for each in found}
    if len(kinds) < len(found):
        raise InputError(f"{section} names one method twice. Each may appear once.")
    tables: dict[str, Layer] = {name: {} for name in kinds}
    flat: dict[str, Layer] = {name: {} for name in kinds}
    for key, value in values.items():
        owners = [name for name, method in kinds.items() if key in method.model_fields]
        if key in own:
            continue
        if isinstance(value, dict) and key in kinds:
            tables[key] = value
        elif len(owners) == 1:
            flat[owners[0]][key] = value
        elif owners:
            options = " or ".join(f"{section}.{owner}.{key}" for owner in owners)
            raise InputError(f"{section}.{key} is ambiguous. Write {options}.")
        elif isinstance(value, dict) and key in ROLES[section].builtin:
            if key != "file":
                validated(find(section, key).kind, value, f"{section}.{key}.")
        elif not (isinstance(value, dict) and key in other_labels):
            known = [*own, *(name for method in kinds.values() for name in _keys(method))]
            chosen = f"With {ROLES[section].noun} {'+'.join(kinds) or 'none'}"
            advice = f"{chosen}, {section} takes: {', '.join(dict.fromkeys(known))}."
            raise unknown_setting(f"{section}.{key}", [f"{section}.{k}" for k in known], advice)

    methods = {}
    for name, method in kinds.items():
        prefix = f"{section}." if flat[name] or not tables[name] else f"{section}.{name}."
        methods[name] = validated(method, tables[name] | flat[name], prefix)
    names = [each.reference for each in found]
    if section == "evaluation":
        return choice.model_copy(update={"metrics": tuple(names), "methods": methods})
    return choice.model_copy(update={"name": "+".join(names) or "none", "methods": methods})
