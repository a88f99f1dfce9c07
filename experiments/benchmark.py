"""Times every feature, and prints Markdown tables. Run it on an idle machine.

    python experiments/benchmark.py --data ml-1m [--yardstick SCRIPT] [--baseline DIR] [PART ...]

Methods come from p2prec's own catalogue, so a new one is timed without a change here. A new
command needs a line in `commands`.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from time import perf_counter

import tomli_w

import p2prec
from p2prec.config.catalog import ROLES
from p2prec.config.defaults import merged
from p2prec.config.grid import Cell
from p2prec.config.parsing import nested, parse
from p2prec.errors import InputError
from p2prec.experiment import sweeping
from p2prec.experiment.plan import load_data, make_plan
from p2prec.experiment.progress import Progress
from p2prec.runtime.machine import Node

Row = list[object]

LARGE = {"users": 100_000, "items": 100_000, "mean_interactions": 30}
DOCS = Path(__file__).parents[1] / "docs"

# A short run: the first round loads the kernels, and the others are timed.
SHORT = {"rounds": 3, "training": {"warmup": 1}, "evaluation": {"every": 0}}
SHORT_FEDERATED = {"topology": "federated", "rounds": 200, "evaluation": {"every": 0}}

GRIDS: dict[str, dict] = {
    "2 attacks, 3 defenses, 2 seeds": {
        "seeds": [0, 1],
        "grid": {"attack": ["pamn", "psmu"], "defense": ["none", "ucsu", "bounded"]},
    },
    "federated": {
        "topology": "federated",
        "rounds": 1500,
        "grid": {"attack": ["cluster"], "defense": ["none", "clip"]},
    },
}


class Bench:
    def __init__(self, arguments: argparse.Namespace, scratch: Path) -> None:
        sizes = {"small": {}, "real": {"source": arguments.data}, "large": LARGE}
        self.sizes = {name: sizes[name] for name in arguments.sizes.split(",")}
        self.real, self.scratch, self.skip = sizes["real"], scratch, arguments.skip.split(",")
        self.only = arguments.only.split(",") if arguments.only else None
        self.grid_data, self.rounds = arguments.grid_data, arguments.grid_rounds
        self.baseline, self.plain = arguments.baseline, None
        if arguments.yardstick:
            command = [sys.executable, arguments.yardstick, arguments.data]
            # It samples a few seconds of work, so one reading of it is noisy.
            plain = [
                json.loads(subprocess.check_output(command))["round_seconds"] for _ in range(3)
            ]
            self.plain = statistics.median(plain)
            print(f"The plain round takes {self.plain:.1f} s, the median of {_cells(plain)}.")

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def file(self, config: dict) -> Path:
        path = self.folder() / "config.toml"
        path.write_text(tomli_w.dumps(config))
        return path

    def headline(self) -> Iterator[Row]:
        """Whole default runs through the command line, on the real data"""
        times = "s a round", "s for the rest", "MB", "plain round / ours", "rest / plain"
        yield ["run", *times, "recall@20", "er@20"]
        for attack, defense in ("none", "none"), ("pamn", "ucsu"):
            out, began = self.folder(), perf_counter()
            cli(
                "run",
                "--data",
                self.real["source"],
                "--attack",
                attack,
                "--defense",
                defense,
                "--out",
                out,
            )
            wall, summary = perf_counter() - began, p2prec.Result.open(out).summary
            each = summary["seconds"]["round"]
            rest = wall - each * summary["rounds"]
            ratios = [self.plain / each, rest / self.plain] if self.plain else ["", ""]
            scores = [summary["metrics"][name] for name in ("recall@20", "er@20")]
            yield [f"{attack} / {defense}", each, rest, summary["peak_memory_mb"], *ratios, *scores]

    def grids(self) -> Iterator[Row]:
        """Seconds for whole sweeps with their clean runs, through the command line"""
        yield ["grid", "cells", "s", "s at the baseline", "times as fast"]
        for name, grid in GRIDS.items():
            file = self.file(grid | {"data": self.grid_data})
            cells, ours = self._whole_sweep(file, None)
            theirs = self._whole_sweep(file, self.baseline)[1] if self.baseline else None
            yield [name, cells, ours, *([theirs, theirs / ours] if theirs else ["", ""])]

    def _whole_sweep(self, grid: Path, checkout: Path | None) -> tuple[int, float]:
        """Its cells and seconds, once a short sweep has compiled the kernels."""
        short = "--set=rounds=2", "--actors=0", "--set=training.warmup=1"
        cli("sweep", grid, "--out", self.folder(), *short, checkout=checkout)
        out, rounds = self.folder(), [f"--set=rounds={self.rounds}"] if self.rounds else []
        seconds = timed(lambda: cli("sweep", grid, "--out", out, *rounds, checkout=checkout))
        return len(list(out.glob("cells/*/summary.json"))), seconds

    def methods(self) -> Iterator[Row]:
        """Seconds a peer-to-peer round, refresh not counted, and the ratio to a clean round"""
        cases = {"clean": {}, "pamn + ucsu": {"attack": "pamn", "defense": "ucsu"}}
        cases |= self._each_method(("attack", "defense", "model"), but="ncf") | self._examples()
        columns = [self._rounds(SHORT | {"data": data}, cases) for data in self.sizes.values()]
        yield ["", *(f"{size} {unit}" for size in self.sizes for unit in ("s", "ratio"))]
        for case in cases:
            yield [case, *(cell for times in columns for cell in _with_ratio(times, case, 1))]

    def federated(self) -> Iterator[Row]:
        """Milliseconds a federated round on the real data, and the ratio to a clean round"""
        cases = {
            "clean": {},
            "cluster + union+clip": {"attack": "cluster", "defense": "union+clip"},
        }
        cases |= self._each_method(("attack", "defense", "model"), but="mf")
        times = self._rounds(SHORT_FEDERATED | {"data": self.real}, cases)
        yield ["", "ms", "ratio"]
        yield from ([case, *_with_ratio(times, case, 1000)] for case in cases)

    def neighbors(self) -> Iterator[Row]:
        """Seconds a refresh, and the coordinator's search within it"""
        yield ["", *(f"{size} {part}" for size in self.sizes for part in ("refresh", "search"))]
        cases = self._each_method(("neighbors",), but="file")
        base = SHORT | {"rounds": 2, "neighbors": {"refresh_every": 1}}
        columns = [self._sweep(base | {"data": data}, cases) for data in self.sizes.values()]
        for case in cases:
            last = [runs[case].rounds[-1] for runs in columns]
            yield [
                case,
                *(each[f"{part}_seconds"] for each in last for part in ("refresh", "search")),
            ]

    def scaling(self) -> Iterator[Row]:
        """One synthetic population at two sizes. Times and memory are for each user"""
        yield [
            "users",
            "us a round",
            "us of it searching",
            "KB of memory",
            "KB sent a round",
            "total MB",
            "us a whole run",
        ]
        for share in 10, 1:
            users = LARGE["users"] // share
            run = p2prec.run(
                rounds=5, data=LARGE | {"users": users}, evaluation={"every": 0}
            ).summary
            search, memory = run["seconds"]["search"], run["peak_memory_mb"]
            times = [1e6 * spent / users for spent in (run["seconds"]["round"], search)]
            sizes = run["bytes_per_peer_round"] / 1e3, memory
            whole = 1e6 * run["seconds"]["total"] / users
            yield [users, *times, 1e3 * memory / users, *sizes, whole]

    def commands(self) -> Iterator[Row]:
        """Seconds for each command and its function. A run or cell has one round"""
        yield ["", *(f"{size} {way}" for size in self.sizes for way in ("command", "Python"))]
        rows: dict[str, Row] = {}
        for data in self.sizes.values():
            for name, times in self._commands(SHORT | {"rounds": 1, "data": data}):
                rows.setdefault(name, [name]).extend(times)
        yield from rows.values()

    def _commands(self, config: dict) -> Iterator[tuple[str, Row]]:
        def both(arguments: list, function: Callable[[], object] | None, status: int = 0) -> Row:
            return [
                timed(lambda: cli(*arguments, status=status)),
                timed(function) if function else "",
            ]

        yield "--help", both(["--help"], None)
        yield "config error", both(["run", "--attack", "pamn", "--set", "attack.x=1"], None, 2)
        yield "list", both(["list"], None)
        sets = [f"--set=data.{key}={value}" for key, value in config["data"].items()]
        yield (
            "data inspect",
            both(["data", "inspect", "synthetic", *sets], lambda: p2prec.inspect(config)),
        )
        runs = self.folder(), self.folder()
        yield (
            "run",
            both(
                ["run", self.file(config), "--out", runs[0]],
                lambda: p2prec.run(config, out=runs[1]),
            ),
        )
        results = [p2prec.Result.open(run) for run in runs]
        for part in "setup", "evaluation":
            yield f"of which {part}", [result.summary["seconds"][part] for result in results]
        user = next(iter(results[0].recommendations))
        yield (
            "recommend",
            both(["recommend", runs[0], user], lambda: p2prec.Result.open(runs[0]).recommend(user)),
        )
        grid, sweeps = config | {"grid": {"attack": ["pamn"]}}, (self.folder(), self.folder())
        yield (
            "sweep of 2 cells",
            both(
                ["sweep", self.file(grid), "--out", sweeps[0]],
                lambda: p2prec.sweep(grid, sweeps[1]),
            ),
        )
        yield "report", both(["report", sweeps[0]], lambda: p2prec.report(sweeps[1]))
        yield (
            "evaluate 2 cells",
            both(
                ["evaluate", sweeps[0], "--set=evaluation.k=[5,50]"],
                lambda: p2prec.evaluate(sweeps[1], evaluation={"k": [5, 50]}),
            ),
        )
        yield "pack", both(["pack", sweeps[0]], lambda: p2prec.pack(sweeps[1]))
        yield (
            "verify 1 cell",
            both(
                ["verify", f"{sweeps[0]}.zip", "--cell=pamn", "--yes"],
                lambda: p2prec.verify(f"{sweeps[1]}.zip", cells="pamn"),
            ),
        )
        grid = config | {"grid": {"training.table_step": [10.0, 30.0]}}
        yield (
            "tune of 2 cells",
            both(
                ["tune", self.file(grid), "--out", self.folder()],
                lambda: p2prec.tune(grid, self.folder()),
            ),
        )

    def _each_method(self, roles: tuple[str, ...], but: str) -> dict[str, dict]:
        names = [(role, name) for role in roles for name in ROLES[role].builtin]
        names = [(role, name) for role, name in names if self.only is None or name in self.only]
        return {
            f"{role} {name}": {role: name} for role, name in names if name not in (but, *self.skip)
        }

    def _examples(self) -> dict[str, dict]:
        """The models and defenses that the docs show, in plain torch."""
        page, cases = (DOCS / "extending.md").read_text(), {}
        texts = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
        for text in *texts, *map(Path.read_text, sorted(DOCS.glob("examples/*.py"))):
            for name, role in re.findall(r"class (\w+)\(p2prec\.(Model|Defense)\)", text):
                file = self.folder() / "example.py"
                file.write_text(f"import torch\nimport p2prec\n{text}")
                cases[f"example {name}"] = {role.lower(): f"{file}:{name}"}
        return cases

    def _sweep(self, base: dict, cases: dict[str, dict]) -> dict[str, p2prec.Result]:
        """The cases that can run, one at a time, with the actors that a lone run would have."""
        cells, done = defaultdict[int, list[Cell]](list), {}
        for name, case in cases.items():
            with suppress(InputError):
                spec = parse(merged(nested(base), nested(case)))
                actors = make_plan(spec, load_data(spec)).actors([Node.measure(None)])
                spec = spec.model_copy(update={"actors": actors})
                cells[actors].append(Cell(name, "", {}, 0, spec))
        # Those of one layout share a start of Ray.
        for alike in cells.values():
            runs = sweeping.sweep(alike, self.folder(), (1, 1), Progress())
            done |= {run.cell.attack: run.folder for run in runs if run.state == "done"}
        return {name: p2prec.Result.open(folder) for name, folder in done.items()}

    def _rounds(self, base: dict, cases: dict[str, dict]) -> dict[str, float]:
        def pace(run: p2prec.Result) -> float:
            warm = run.rounds[max(len(run.rounds) // 10, 1) :]
            return statistics.mean(
                each["seconds"] - each.get("refresh_seconds", 0) for each in warm
            )

        # A fresh actor's first run also pays for mapping its memory, so one is thrown away.
        runs = self._sweep(base, {"first": {"seed": 1}} | cases)
        return {name: pace(run) for name, run in runs.items()}


def _with_ratio(times: dict[str, float], case: str, unit: float) -> Row:
    return [unit * times[case], times[case] / times["clean"]] if case in times else ["refused", ""]


def _cells(row: Sequence[object], between: str = ", ") -> str:
    return between.join(map(_cell, row))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3g}" if value < 999 else f"{value:.0f}"
    return str(value)


def cli(*arguments: object, status: int = 0, checkout: Path | None = None) -> None:
    """`checkout` holds another p2prec. Ray's workers import the one in the working folder."""
    command = [sys.executable, "-m", "p2prec", *map(str, arguments)]
    home = checkout.resolve() if checkout else Path(p2prec.__file__).parents[1]
    where = {"cwd": home, "env": os.environ | {"PYTHONPATH": str(home)}}
    done = subprocess.run(command, capture_output=True, text=True, check=False, **where)
    if done.returncode != status:
        raise SystemExit(
            f"{' '.join(command)} exited with {done.returncode}:\n{done.stderr[-2000:]}"
        )


def timed(function: Callable[[], object]) -> float:
    began = perf_counter()
    function()
    return perf_counter() - began


def main() -> None:
    parts = "headline", "grids", "methods", "federated", "neighbors", "scaling", "commands"
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}; by default all")
    parser.add_argument("--data", default="ml-1m", help="the real data")
    parser.add_argument("--sizes", default="small,real,large")
    parser.add_argument("--only", default="", help="the only methods to time, with commas between")
    parser.add_argument("--skip", default="", help="methods to leave out, with commas between")
    parser.add_argument(
        "--yardstick", help="a script that prints JSON with round_seconds for --data"
    )
    parser.add_argument("--grid-data", default="ml-100k", help="the data of `grids`")
    parser.add_argument("--grid-rounds", type=int, help="fewer than the default, for a quick look")
    parser.add_argument(
        "--baseline", type=Path, metavar="DIR", help="a checkout to time `grids` in too"
    )
    arguments = parser.parse_args()
    if arguments.baseline and not (arguments.baseline / "p2prec").is_dir():
        parser.error(f"{arguments.baseline} holds no p2prec")
    for name in "data", "grid_data":
        if (path := Path(getattr(arguments, name))).exists():
            setattr(arguments, name, str(path.resolve()))
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments, Path(scratch))
        for part in (getattr(bench, name) for name in arguments.parts or parts):
            print(f"\n{part.__doc__}.\n")
            for number, row in enumerate(part()):
                print("|", _cells(row, " | "), "|", flush=True)
                if number == 0:
                    print("|---" * len(row) + "|")


if __name__ == "__main__":
    main()
