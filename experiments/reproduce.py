"""Runs one grid of this folder, and writes each run's figures to results/GRID.csv.

    python experiments/reproduce.py GRID --data PATH

The grid's first line names its data. All grids share one sweep folder, so a run that two of them
need is made once. After a change to one method, `--only NAME` runs just the cells that have it, and
renews their rows.
"""

import argparse
import csv
import platform
import re
import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from llvmlite.binding import get_host_cpu_name

import p2prec
from p2prec.config.defaults import merged
from p2prec.config.grid import Cell, Grid
from p2prec.config.parsing import assignment
from p2prec.experiment.sweeping import CellStatus, sweep
from p2prec.results.cells import csv_text, unguarded
from p2prec.runtime.machine import cores

HERE = Path(__file__).parent
METRICS = "recall", "precision", "hit", "ndcg", "er"


def processor() -> str:
    """As LLVM names it, since the digests follow the kind that the kernels are compiled for."""
    return f"{platform.machine()} {get_host_cpu_name()}, {cores()} cores"


def key(cell: Cell) -> tuple[str, ...]:
    """The first four columns of its row."""
    variant = " ".join(f"{axis}={value}" for axis, value in cell.variant.items())
    return variant, cell.attack, cell.defense, str(cell.seed)


def methods(cell: Cell) -> set[str]:
    return set(re.sub(r"\(.*?\)", "", f"{cell.attack}+{cell.defense}").split("+"))


def tabulate(grid: str, runs: list[CellStatus], among: Sequence[Cell] = ()) -> None:
    """Writes the finished runs, and prints their means over seeds.

    If they are only some `among` a grid's cells, the others keep the rows that they have.
    """
    path, rows, groups = HERE / "results" / f"{grid}.csv", {}, defaultdict(list)
    for run in (run for run in runs if run.state == "done"):
        summary = p2prec.Result.open(run.folder).summary
        k, names = summary["k"], key(run.cell)
        figures = [summary["metrics"][f"{metric}@{k}"] for metric in METRICS]
        figures += [summary["popular"][f"{metric}@{k}"] for metric in ("recall", "hit")]
        groups[names[:3]].append(figures)
        facts = summary["reach"], summary["reported_round"], summary["peak_memory_mb"]
        rounded = (round(x, 5) if isinstance(x, float) else x for x in (*figures, *facts))
        rows[names] = *names, k, *rounded, summary["digest"][:12], processor()
    table = list(rows.values())
    if among:
        before = csv.reader(path.read_text(encoding="utf-8").splitlines())
        kept = {row[:4]: row for row in (tuple(map(unguarded, row)) for row in before)}
        for run in runs:
            kept.pop(key(run.cell), None)
        table = list(filter(None, map((kept | rows).get, map(key, among))))
    header = "variant", "attack", "defense", "seed", "k", *METRICS, "popular_recall", "popular_hit"
    header += "reach", "round", "peak_memory_mb", "digest", "processor"
    path.write_text(csv_text([header, *table]), encoding="utf-8")

    print(f"{grid}: {len(rows)} of {len(runs)} runs; seeds, then {', '.join(METRICS)}")
    for names, figures in groups.items():
        means = [f"{statistics.mean(column):.4f}" for column in zip(*figures, strict=True)]
        print(*filter(None, names), len(figures), *means[: len(METRICS)], sep="  ")


def command_line(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", required=True)
    parser.add_argument("--out", type=Path, default="runs/reproduction", help="the sweep folder")
    parser.add_argument("--set", action="append", default=[], help="KEY=VALUE, such as actors=0")
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help="attacks or defenses")
    return parser


def given(arguments: argparse.Namespace) -> dict:
    return merged(*map(assignment, [f"data.source={arguments.data}", *arguments.set]))


def renew(grid: str, cells: list[Cell], arguments: argparse.Namespace) -> None:
    only = set(arguments.only)
    if absent := only.difference(*map(methods, cells)):
        raise SystemExit(f"{grid} has no cell with {', '.join(sorted(absent))}.")
    chosen = [cell for cell in cells if not only or only & methods(cell)]
    tabulate(grid, sweep(chosen, arguments.out, (1, 1), p2prec.Bar()), cells if only else ())


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("grid", choices=sorted(path.stem for path in HERE.glob("grids/*.toml")))
    arguments = parser.parse_args()
    grid = Grid.read(HERE / "grids" / f"{arguments.grid}.toml", given(arguments))
    renew(arguments.grid, grid.cells(), arguments)


if __name__ == "__main__":
    main()
