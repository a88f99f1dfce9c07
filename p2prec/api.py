"""The public functions. Each checks its settings first, and imports the engine only then."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from p2prec.config.defaults import Layer, merged
from p2prec.config.grid import expand
from p2prec.config.parsing import nested, parse, read_config
from p2prec.deferred import deferred
from p2prec.errors import InputError
from p2prec.experiment.progress import Progress

if TYPE_CHECKING:
    from p2prec.experiment.sweeping import CellStatus
    from p2prec.results.result import Result

running = deferred("p2prec.experiment.running")
sweeping = deferred("p2prec.experiment.sweeping")
inspection = deferred("p2prec.experiment.inspection")

Source = Mapping[str, Any] | str | os.PathLike | None


def run(
    config: Source = None,
    /,
    *,
    out: str | os.PathLike | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Result:
    """Run one experiment.

    `config` is a dict shaped like config.toml, or the path of such a file. Keyword `settings`
    override it: `attack="pamn"`, `neighbors={"count": 20}`. `data` may be a DataFrame. The run
    folder is kept only if `out` is given.
    """
    layer, frame = _gather(config, settings)
    checked = parse(layer)
    return running.start(checked, frame, None if out is None else Path(out), progress or Progress())


def resume(
    folder: str | os.PathLike, *, address: str | None = None, progress: Progress | None = None
) -> Result:
    """Finish an interrupted run from its last checkpoint, on another cluster if one is given."""
    return running.resume(Path(folder), nested({"address": address}), progress or Progress())


def inspect(config: Source = None, /, **settings: Any) -> dict[str, Any]:
    """Counts of the data before and after filtering, and the memory that a run on it needs."""
    layer, frame = _gather(config, settings)
    checked = parse(layer)
    return inspection.inspect(checked, frame)


def sweep(
    grid: Source,
    out: str | os.PathLike,
    *,
    shard: tuple[int, int] = (1, 1),
    progress: Progress | None = None,
    **settings: Any,
) -> list[CellStatus]:
    """Run every cell of a grid that is not yet done in `out`. `settings` override its base."""
    cells = expand(grid, nested(settings))
    return sweeping.sweep(cells, Path(out), shard, progress or Progress())


def estimate(
    grid: Source, out: str | os.PathLike, *, shard: tuple[int, int] = (1, 1), **settings: Any
) -> list[CellStatus]:
    """What `sweep` would run, with each cell's time and memory. Nothing is written."""
    cells = expand(grid, nested(settings))
    return sweeping.estimate(cells, Path(out), shard)


def _gather(config: Source, settings: Mapping[str, Any]) -> tuple[Layer, object | None]:
    """One layer of settings, and the DataFrame if one was given as the data."""
    layers, frame = [], None
    if isinstance(config, str | os.PathLike):
        layers.append(read_config(Path(config)))
        config = None
    if not isinstance(config, Mapping | None):
        raise InputError("The config must be a dict or a path. Pass a DataFrame as data=frame.")
    for given in map(dict, (config or {}, settings)):
        for key in "data", "data.source":
            if hasattr(given.get(key), "columns"):
                frame = given.pop(key)
        layers.append(nested(given))
        if hasattr(layers[-1].get("data", {}).get("source"), "columns"):
            frame = layers[-1]["data"].pop("source")
    return merged(*layers), frame
