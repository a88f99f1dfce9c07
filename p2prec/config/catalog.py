"""The built-in methods by name, and how a name becomes a class."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import NamedTuple

from p2prec.config.plugins import Plugin
from p2prec.errors import InputError, unknown
from p2prec.method import Method


class Role(NamedTuple):
    noun: str
    package: str
    base: str
    builtin: dict[str, str]
    required: tuple[str, ...] = ()
    """Hooks of which a method must define at least one."""

    def load(self, path: str) -> type[Method]:
        return resolve_name(f"p2prec.{self.package}.{path}")


ROLES = {
    "attack": Role(
        "attack",
        "attacks",
        "base:Attack",
        {
            "random": "random_ratings:RandomRatings",
            "explicit-boost": "explicit_boost:ExplicitBoost",
            "psmu": "psmu:PSMU",
            "pamn": "pamn:PAMN",
            "a-ra": "a_ra:RandomApproximation",
            "a-hum": "a_hum:HardUserMining",
            "label-flip": "label_flip:LabelFlip",
            "fedattack": "fedattack:FedAttack",
            "gaussian": "gaussian:Gaussian",
            "lie": "lie:LittleIsEnough",
            "fang": "fang:Fang",
            "cluster": "cluster:ClusterAttack",
        },
        ("craft",),
    ),
    "defense": Role(
        "defense",
        "defenses",
        "base:Defense",
        {
            "median": "median:Median",
            "trimmed-mean": "trimmed_mean:TrimmedMean",
            "item-krum": "item_krum:ItemKrum",
            "krum": "krum:Krum",
            "multi-krum": "krum:MultiKrum",
            "clip": "clip:Clip",
            "ucsu": "ucsu:UCSU",
            "fl-wbc": "fl_wbc:WhiteBloodCell",
            "union": "union:Union",
        },
        ("filter", "aggregate", "accepts", "assign", "send", "loss", "loss_gradient"),
    ),
    "model": Role(
        "model",
        "models",
        "base:Model",
        {"ncf": "ncf:NCF", "mf": "mf:MF", "sasrec": "sasrec:SASRec"},
        ("score",),
    ),
    "neighbors": Role(
        "neighbour rule",
        "neighbors",
        "base:NeighborRule",
        {
            "sign": "sign:SignHash",
            "minhash": "minhash:MinHash",
            "item-sign": "sign:ItemSignHash",
            "random": "fixed:RandomGraph",
            "ring": "fixed:Ring",
            "file": "fixed:EdgeList",
        },
        ("signature", "candidates"),
    ),
    "evaluation": Role("metric", "results", "metrics:Metric", {}, ("measure",)),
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


def find(section: str, name: str) -> Found:
    role = ROLES[section]
    if ":" not in name:
        if name.endswith(".py"):
            raise InputError(f"Name the {role.noun}'s class too, as in {name}:MyClass.")
        if name in role.builtin:
            return Found(name, role.load(role.builtin[name]), None)
        if not role.builtin:
            raise InputError(f"Unknown {role.noun} {name!r}. Name one as file.py:Class.")
        optional = ["none"] if section in ("attack", "defense") else []
        raise unknown(role.noun, name, [*role.builtin, *optional])
    plugin = Plugin.read(name)
    kind, base = plugin.load(), role.load(role.base)
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise InputError(f"{name} is no {role.noun}: make it a subclass of p2prec.{base.__name__}.")
    if not any(map(kind.overrides, role.required)):
        raise InputError(f"{name} would do nothing. Define one of: {', '.join(role.required)}.")
    return Found(plugin.reference, kind, plugin)
