"""The progress bar, on standard error."""

import sys
from time import monotonic
from typing import Any

from rich import progress as widgets
from rich.console import Console

from p2prec.cli.display import duration, lines
from p2prec.experiment.progress import Progress

_LINE_SECONDS = 20
"""Between two lines, where there is no terminal to draw a bar on."""


class Bar(Progress):
    def __init__(self) -> None:
        self._said: set[str] = set()
        self._runs = self._started_runs = 0
        self._bar: widgets.Progress | None = None

    def sweep_started(self, runs: int) -> None:
        self._runs = runs

    def run_started(self, label: str, rounds: int, notes: list[str]) -> None:
        self._started_runs += 1
        count = f"[{self._started_runs}/{self._runs}] " if self._runs else ""
        fresh = [note for note in notes if note not in self._said]
        print(lines(*fresh, count + label), file=sys.stderr)
        self._said.update(notes)
        self._rounds, self._scores, self._printed = rounds, "", monotonic()
        self._first: tuple[int, float] | None = None
        if sys.stderr.isatty():
            self._bar = widgets.Progress(
                widgets.BarColumn(24),
                widgets.TextColumn("{task.description}", markup=False),
                console=Console(stderr=True),
                transient=True,
                refresh_per_second=4,
            )
            self._task = self._bar.add_task("", total=rounds)
            self._bar.start()

    def stage(self, name: str) -> None:
        if self._bar is not None and name:
            self._bar.update(self._task, description=name)

    def round_done(self, record: dict[str, Any]) -> None:
        round, now = record["round"], monotonic()
        if scores := record.get("metrics") or record.get("validation"):
            shown = (f"{k} {v:.3f}" for k, v in scores.items() if k.startswith(("recall", "er@")))
            self._scores = ("validation " if "validation" in record else "") + "  ".join(shown)
        if self._first is None or round <= self._first[0]:
            # The first round may compile kernels, so its time says nothing about the others.
            self._first, self._played, left = (round, now), 0.0, ""
        else:
            self._played += record["seconds"]
            pace = (now - self._first[1]) / (round - self._first[0])
            # Rounds that ran beside another cell are told of all at once.
            pace = max(pace, self._played / (round - self._first[0]))
            left = f"{duration(pace * (self._rounds - round))} left  "
        line = f"round {round}/{self._rounds}  {left}{self._scores}"
        if self._bar is not None:
            self._bar.update(self._task, completed=round, description=line)
        elif now - self._printed > _LINE_SECONDS or round == self._rounds:
            print(f"  {line}", file=sys.stderr)
            self._printed = now

    def run_ended(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None
