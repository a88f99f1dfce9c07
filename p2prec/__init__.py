"""A laboratory for poisoning attacks and defenses in decentralized recommenders."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from p2prec.version import __version__

if TYPE_CHECKING:
    from pydantic import Field

    from p2prec.api import estimate, inspect, resume, run, sweep
    from p2prec.attacks.base import Attack
    from p2prec.cli.bar import Bar
    from p2prec.defenses.base import Defense
    from p2prec.errors import InputError, RunError
    from p2prec.experiment.progress import Progress
    from p2prec.messages.gradient import Gradient
    from p2prec.messages.inbox import Inbox
    from p2prec.models.base import Model
    from p2prec.models.pairs import Pairs
    from p2prec.neighbors.base import NeighborRule
    from p2prec.protocol.context import Adversary, Peer
    from p2prec.results.metrics import Metric
    from p2prec.results.reporting.report import report
    from p2prec.results.result import Result

# Imported on first use, so that `p2prec --help` loads none of them.
_MODULES = {
    "pydantic": ("Field",),
    "p2prec.api": ("estimate", "inspect", "resume", "run", "sweep"),
    "p2prec.attacks.base": ("Attack",),
    "p2prec.cli.bar": ("Bar",),
    "p2prec.defenses.base": ("Defense",),
    "p2prec.errors": ("InputError", "RunError"),
    "p2prec.experiment.progress": ("Progress",),
    "p2prec.messages.gradient": ("Gradient",),
    "p2prec.messages.inbox": ("Inbox",),
    "p2prec.models.base": ("Model",),
    "p2prec.models.pairs": ("Pairs",),
    "p2prec.neighbors.base": ("NeighborRule",),
    "p2prec.protocol.context": ("Adversary", "Peer"),
    "p2prec.results.metrics": ("Metric",),
    "p2prec.results.reporting.report": ("report",),
    "p2prec.results.result": ("Result",),
}

__all__ = [
    "Adversary",
    "Attack",
    "Bar",
    "Defense",
    "Field",
    "Gradient",
    "Inbox",
    "InputError",
    "Metric",
    "Model",
    "NeighborRule",
    "Pairs",
    "Peer",
    "Progress",
    "Result",
    "RunError",
    "__version__",
    "estimate",
    "inspect",
    "report",
    "resume",
    "run",
    "sweep",
]


def __getattr__(name: str) -> Any:
    if name == "testing":
        return import_module("p2prec.testing")
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'p2prec' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
