"""The built-in methods by name, and how a name becomes a class."""

import ast
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

from pydantic import PydanticUserError

from p2prec import attacks, defenses, models, neighbors
from p2prec.config.classes import is_live, read_plugin
from p2prec.config.plugins import Plugin
from p2prec.config.spec import SECTIONS
from p2prec.errors import InputError, unknown
from p2prec.interfaces import Attack, Defense, Method, Model, NeighborRule
from p2prec.interfaces.metric import Metric


class Role(NamedTuple):
    noun: str
    base: type[Method]
    builtin: Mapping[str, type[Method]]
    required: tuple[Callable[..., Any], ...]
    """Hooks of which a method must define at least one."""


_DEFENDING = (
    *(Defense.filter, Defense.aggregate, Defense.accepts, Defense.assign),
    *(Defense.send, Defense.loss, Defense.loss_gradient, Defense.user_loss),
)
ROLES = {
    "attack": Role("attack", Attack, attacks.BUILT_IN, (Attack.craft,)),
    "defense": Role("defense", Defense, defenses.BUILT_IN, _DEFENDING),
    "model": Role("model", Model, models.BUILT_IN, (Model.score,)),
    "neighbors": Role(
        "neighbour rule",
        NeighborRule,
        neighbors.BUILT_IN,
        (NeighborRule.signature, NeighborRule.candidates),
    ),
    "evaluation": Role("metric", Metric, {}, (Metric.measure,)),
}
"""By the section of the config that names them."""


class Found(NamedTuple):
    reference: str
    """The name that finds it again from any folder."""

    kind: type[Method]
    plugin: Plugin | None


def label(reference: str) -> str:
    """What a method is called in tables and in its config table: its name, or its class's."""
    return reference.rpartition(":")[2]


def chain(name: str) -> list[str]:
    """The defenses in `a+b`. A plus sign inside a file's path does not split it."""
    links: list[str] = []
    pending = ""
    for part in name.split("+"):
        pending += part
        if ":" in pending or "/" not in pending:
            links.append(pending.strip())
            pending = ""
        else:
            pending += "+"
    return links + ([pending[:-1]] if pending else [])


def references(section: str, values: Mapping[str, Any]) -> list[str]:
    """The methods that a section's values name."""
    if section == "evaluation":
        return list(values.get("metrics", ()))
    name = str(values.get("name", ""))
    names = chain(name) if section == "defense" else [name]
    return [name for name in names if name != "none" or section not in ("attack", "defense")]


def find(section: str, name: str) -> Found:
    role = ROLES[section]
    if ":" not in name:
        if name.endswith(".py"):
            raise InputError(f"Name the {role.noun}'s class too, as in {name}:MyClass.")
        if name in role.builtin:
            return Found(name, role.builtin[name], None)
        if not role.builtin:
            raise InputError(f"Unknown {role.noun} {name!r}. Name one as file.py:Class.")
        optional = ["none"] if section in ("attack", "defense") else []
        raise unknown(role.noun, name, [*role.builtin, *optional])
    plugin = read_plugin(name)
    kind, base = plugin.load(), role.base
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise InputError(f"{name} is no {role.noun}: make it a subclass of p2prec.{base.__name__}.")
    for mistake in _mistakes(section, kind, plugin):
        raise InputError(f"{name} {mistake}")
    return Found(plugin.reference, kind, plugin)


def section_of(name: str) -> str:
    """The section of the config in which the plug-in `name` belongs."""
    kind = read_plugin(name).load()
    for section, role in ROLES.items():
        if isinstance(kind, type) and issubclass(kind, role.base):
            return section
    raise InputError(f"{name} is no attack, defense, model, neighbour rule or metric.")


def _mistakes(section: str, kind: type[Method], plugin: Plugin) -> Iterator[str]:
    """What would otherwise do nothing without a word, or fail only once the actors are up."""
    role = ROLES[section]
    hooks = {
        name: f for name, f in vars(role.base).items() if inspect.isfunction(f) and name[0] != "_"
    }
    trees = {str(plugin.root / key): ast.parse(text) for key, text in plugin.files.items()}
    nodes = (node for tree in trees.values() for node in ast.walk(tree))
    called = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    unused = [name for name, hook in hooks.items() if not kind.overrides(hook)]
    functions = list(_functions(kind, trees))
    defined = [function.name for function in functions]
    if is_live(plugin.reference):
        live = {n: f for n, f in vars(kind.__mro__[1]).items() if inspect.isfunction(f)}
        defined, called = list(live), {n for f in live.values() for n in f.__code__.co_names}
    for name in defined:
        if name == "__init__":
            yield "defines __init__. Declare its settings as fields: `limit: float = 1.0`."
        if name not in {*hooks, *called}:
            for meant in get_close_matches(name, unused, n=1, cutoff=0.8):
                yield f"defines {name}, which nothing calls. Did you mean {meant}?"
    for function in functions:
        for node in ast.walk(function):
            match node:
                case ast.Attribute(ast.Name("self"), attribute, ast.Store()):
                    yield (
                        f"sets self.{attribute} in line {node.lineno}, but one instance serves "
                        "many peers. Keep what a peer must remember in peer.state."
                    )
    if not any(map(kind.overrides, role.required)):
        required = ", ".join(hook.__name__ for hook in role.required)
        yield f"would do nothing. Define one of: {required}."
    for hook, default in hooks.items():
        parameters = list(inspect.signature(default).parameters)
        own = inspect.getattr_static(kind, hook)
        try:
            if inspect.isfunction(own):
                inspect.signature(own).bind(*parameters)
        except TypeError:
            yield f"must define {hook} as {hook}({', '.join(parameters)})."
    for field in sorted(kind.model_fields.keys() & SECTIONS[section].model_fields):
        yield f"has a setting {field}, and {section}.{field} means something else. Rename it."
    try:
        kind.model_rebuild()
    except PydanticUserError, NameError:
        yield "has a setting of a type that a config cannot hold. Use numbers, text or lists."


def _functions(kind: type, trees: dict[str, ast.Module]) -> Iterator[ast.FunctionDef]:
    """Those that the class and its bases define in the user's own files."""
    for each in kind.__mro__:
        file = getattr(sys.modules.get(each.__module__), "__file__", "")
        for node in trees[file].body if file in trees else ():
            if isinstance(node, ast.ClassDef) and node.name == each.__name__:
                yield from (entry for entry in node.body if isinstance(entry, ast.FunctionDef))
