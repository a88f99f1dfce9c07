"""Contract checks for a method of your own. They run in this process, without Ray."""

import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from time import perf_counter
from typing import Any

from p2prec.config.catalog import find, label, section_of
from p2prec.config.classes import reference_to
from p2prec.config.defaults import merged
from p2prec.config.parsing import nested, parse
from p2prec.config.spec import PROTOCOLS, ignored
from p2prec.errors import InputError, RunError
from p2prec.experiment.driver import Driver
from p2prec.experiment.plan import load_data, make_plan
from p2prec.experiment.progress import Progress
from p2prec.experiment.running import begin
from p2prec.experiment.soundness import Isolated
from p2prec.results.folder import RunFolder
from p2prec.runtime.cluster import Actor, InProcess
from p2prec.runtime.machine import Node
from p2prec.settings import Layer

__all__ = ["check"]

_SMALL: Layer = {
    "rounds": 6,
    "actors": 1,
    "data": {"users": 12, "items": 60},
    "attack": {"name": "explicit-boost", "fraction": 0.25},
    "neighbors": {"count": 6, "refresh_every": 2},
    "federated": {"clients": 8},
    "training": {"warmup": 1},
    "evaluation": {"every": 0},
    "checkpoint": {"every": 0},
}

# Between two refreshes, so that lists as well as state must come from the checkpoint.
_CHECKPOINT = 3

_SCARCE = ("network.loss", 0.8), ("network.loss", 1), ("neighbors.count", 0)


def check(method: str | type, config: Mapping[str, Any] | None = None, /, **settings: Any) -> None:
    """Raise AssertionError, with the reason, if `method` breaks a rule that results rely on.

    `method` is `file.py:Class`, `module:Class` or the class, and `settings` are its own.
    `config` changes the small run in which it is tried, as in `{"topology": "p2p"}`.
    """
    __tracebackhide__ = True
    name = method if isinstance(method, str) else method.__name__
    with _must(f"{name} cannot be used"):
        reference = method if isinstance(method, str) else reference_to(method)
        section = section_of(reference)
        found = find(section, reference)
        key = "metrics" if section == "evaluation" else "name"
        chosen = {section: {key: found.reference, label(reference): settings}}
        layer = merged(_SMALL, nested(config or {}), chosen)
    supported = [
        topology
        for topology, protocol in PROTOCOLS.items()
        if not (ignored(topology, section) or found.kind.needs & protocol.lacks.keys())
    ]
    for topology in [layer["topology"]] if "topology" in layer else supported:
        _check_topology(f"{label(reference)} ({topology})", layer | {"topology": topology})


def _check_topology(who: str, layer: Layer) -> None:
    __tracebackhide__ = True
    hint = ' If it cannot work at a server, set `needs = frozenset({"receiver data"})`.'
    protocol = PROTOCOLS.get(layer["topology"], PROTOCOLS["p2p"])
    with _must(f"{who} does not run", hint if protocol.lacks else ""):
        expected = _run(layer, _Hosts())
    with _must(f"{who} is not repeatable"):
        # As in a sweep, where one process takes one run after another.
        _same(
            expected,
            _run(layer, _Hosts(reload=False)),
            "two runs with one seed differ. Draw random numbers from peer.rng, and keep nothing "
            "in globals or class attributes.",
        )
    with _must(f"{who} depends on how peers are grouped"):
        for actors in 3, "per-user":
            _same(
                expected,
                _run(layer | {"actors": actors}, _Hosts()),
                f"actors=1 and actors={actors} differ, so peers share something other than "
                "messages. Move it from globals or class attributes to peer.state.",
            )
    with _must(f"{who} does not survive a checkpoint"):
        _same(
            expected,
            _run(merged(layer, {"checkpoint": {"every": _CHECKPOINT}}), _Hosts(), interrupt=True),
            "a resumed run differs from an unbroken one. Keep all that it remembers in "
            "peer.state or peer.table.",
        )
    for key, value in [*((protocol.fan_in, count) for count in (2, 1)), *_SCARCE]:
        failure = f"{who} fails on small or empty inboxes, with {key}={value}"
        # Of so few messages, a sound defense may drop all.
        with _must(failure), suppress(Isolated):
            _run(merged(layer, nested({key: value})), _Hosts())


class _Broken(Exception):
    pass


@contextmanager
def _must(failure: str, hint: str = "") -> Iterator[None]:
    __tracebackhide__ = True
    try:
        yield
    except (InputError, RunError, _Broken) as error:
        # The cause of a RunError is the method's own exception, with its traceback.
        raise AssertionError(f"{failure}: {error}{hint}") from error.__cause__


def _same(expected: object, found: object, reason: str) -> None:
    if found != expected:
        raise _Broken(reason)


def _run(layer: Layer, hosts: _Hosts, interrupt: bool = False) -> list[Any]:
    """What a finished run must reproduce. The digest alone would miss metrics and suspicions."""
    with tempfile.TemporaryDirectory(prefix="p2prec-check-") as scratch, hosts:
        folder = RunFolder(Path(scratch))
        for progress in [_Interrupter(), Progress()] if interrupt else [Progress()]:
            spec = parse(layer)
            begin(plan := make_plan(spec, load_data(spec)), folder)
            with suppress(_Interrupted):
                Driver(plan, folder, hosts, progress, perf_counter()).finish()
        summary = folder.summary()
    if count := summary["messages"]["malformed"]:
        raise _Broken(
            f"receivers dropped {count} malformed messages. A Gradient needs item indices, "
            "(rows, dim) values and a network of the model's size or none, all of them finite."
        )
    return [summary[key] for key in ("digest", "metrics", "detection", "measurements")]


class _Hosts(InProcess):
    """Gives each party its own copy of the plug-ins, as its own process would have."""

    def __init__(self, reload: bool = True) -> None:
        super().__init__()
        self._reload = reload

    def nodes(self, folder: str | None) -> list[Node]:
        # The plan allows for a process for each party, and here they have none.
        return [node._replace(memory=10**15) for node in super().nodes(folder)]

    def clear(self, plugins: Sequence[Any] = ()) -> None:
        super().clear()
        self._plugins = plugins

    def start[R](
        self, node: int, title: str, party: Callable[..., R], /, *args: Any, **_: Any
    ) -> Actor[R]:
        packed = pickle.dumps(args)
        modules = dict(sys.modules)
        for plugin in self._plugins if self._reload else ():
            plugin.forget()
        for plugin in self._plugins:
            plugin.load()
        actor = super().start(node, title, party, *pickle.loads(packed))
        # The driver's own copy, which the next party's arguments are pickled from.
        sys.modules.update(modules)
        return actor


class _Interrupted(Exception):
    pass


class _Interrupter(Progress):
    def round_done(self, record: dict[str, Any]) -> None:
        if record["round"] > _CHECKPOINT:
            raise _Interrupted
