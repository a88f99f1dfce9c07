"""Runs one grid of this folder, and writes each run's figures to results/GRID.csv.

    python experiments/reproduce.py GRID --data PATH

All grids share one sweep folder, so a run that two of them need is made once.
"""

import argparse
import platform
import statistics
from collections import defaultdict
from pathlib import Path

from llvmlite.binding import get_host_cpu_name

import p2prec
from p2prec.config.defaults import merged
from p2prec.config.parsing import assignment
from p2prec.experiment.sweeping import CellStatus
from p2prec.results.cells import csv_text
from p2prec.runtime.machine import cores

HERE = Path(__file__).parent
METRICS = "recall", "precision", "hit", "ndcg", "er"


def processor() -> str:
    """As LLVM names it, since the digests follow the kind that the kernels are compiled for."""
    return f"{platform.machine()} {get_host_cpu_name()}, {cores()} cores"


def tabulate(grid: str, runs: list[CellStatus]) -> None:
    """Writes the finished runs, and prints their means over seeds."""
    rows, groups = [], defaultdict(list)
    for run in (run for run in runs if run.state == "done"):
        summary = p2prec.Result.open(run.folder).summary
        variant = " ".join(f"{key}={value}" for key, value in run.cell.variant.items())
        k, names = summary["k"], (variant, run.cell.attack, run.cell.defense)
        figures = [summary["metrics"][f"{metric}@{k}"] for metric in METRICS]
        figures += [summary["popular"][f"{metric}@{k}"] for metric in ("recall", "hit")]
        groups[names].append(figures)
        facts = summary["reach"], summary["reported_round"], summary["peak_memory_mb"]
        rounded = (round(x, 5) if isinstance(x, float) else x for x in (*figures, *facts))
        origin = summary["digest"][:12], processor()
        rows.append((*names, run.cell.seed, k, *rounded, *origin))
    header = "variant", "attack", "defense", "seed", "k", *METRICS, "popular_recall", "popular_hit"
    header += "reach", "round", "peak_memory_mb", "digest", "processor"
    (HERE / "results" / f"{grid}.csv").write_text(csv_text([header, *rows]), encoding="utf-8")

    print(f"{grid}: {len(rows)} of {len(runs)} runs; seeds, then {', '.join(METRICS)}")
    for names, figures in groups.items():
        means = [f"{statistics.mean(column):.4f}" for column in zip(*figures, strict=True)]
        print(*filter(None, names), len(figures), *means[: len(METRICS)], sep="  ")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("grid", choices=sorted(path.stem for path in HERE.glob("grids/*.toml")))
    parser.add_argument("--data", required=True, help="the data that the grid's first line names")
    parser.add_argument("--out", default="runs/reproduction", help="the sweep folder")
    parser.add_argument("--set", action="append", default=[], help="KEY=VALUE, such as actors=0")
    arguments = parser.parse_args()
    settings = merged(*map(assignment, [f"data.source={arguments.data}", *arguments.set]))
    grid = HERE / "grids" / f"{arguments.grid}.toml"
    tabulate(arguments.grid, p2prec.sweep(grid, arguments.out, progress=p2prec.Bar(), **settings))


if __name__ == "__main__":
    main()
