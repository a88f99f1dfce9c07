"""Results as text."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

from tabulate import tabulate

from p2prec.results.reporting.text import WRECKED, printable, wreckage

if TYPE_CHECKING:
    from p2prec.experiment.sweeping import CellStatus
    from p2prec.results.result import Result


_STORY = {
    ("none", "none"): "clean",
    ("pamn", "none"): "attacked (pamn)",
    ("pamn", "ucsu"): "attacked, defended (ucsu)",
    ("none", "ucsu"): "clean, defended (ucsu)",
}


def lines(*texts: str) -> str:
    """With control characters spelt out, so that an id cannot drive the terminal."""
    return "\n".join(map(printable, "\n".join(texts).split("\n")))


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _table(rows: list[list[Any]], left: int = 1) -> str:
    """The first `left` columns are flush left. An id such as 007 is not read as a number."""
    texts = [[printable(str(cell)) for cell in row] for row in rows]
    sides = ["left"] * left
    return tabulate(
        texts, tablefmt="plain", disable_numparse=True, colglobalalign="right", colalign=sides
    )


def _heading(summary: dict[str, Any]) -> str:
    return (
        f"{summary['data']['name']}: {summary['users']:,} users, {summary['items']:,} items, "
        f"{len(summary['adversaries']):,} compromised, target {', '.join(summary['targets'])}"
    )


def _scores(rows: dict[str, dict[str, float]]) -> str:
    names = list(next(iter(rows.values())))
    body = [
        [label, *(f"{scores[name]:.4f}" if name in scores else "" for name in names)]
        for label, scores in rows.items()
    ]
    return _table([["", *names], *body])


def result(run: Result) -> str:
    summary, rows = run.summary, {"this run": run.metrics}
    if summary["reported_round"] != summary["rounds"]:
        best = f"round {summary['reported_round']} (best validation)"
        rows = {best: run.metrics, "last round": summary["last_round"]}
    if summary["validation"]:
        rows["on validation items"] = summary["validation"]
    said = [_heading(summary), "", _scores(rows | {"most popular": run.popular}), ""]
    if mark := wreckage(summary.get("wrecked")):
        said[-1:] = [f"{mark}. {WRECKED}", ""]
    detection = "Detection (format 1)" if summary["format"] == 1 else "Detection"
    for title, key in (detection, "detection"), ("Measurements", "measurements"):
        found = summary.get(key) or {}
        if figures := [f"{name} {value:.3g}" for name, value in found.items() if value is not None]:
            said.append(printable(f"{title}: {', '.join(figures)}."))
    if malformed := summary["messages"]["malformed"]:
        said.append(f"Receivers dropped {malformed:,} malformed messages.")
    seconds = summary["seconds"]
    said.append(
        f"{duration(seconds['total'])} in all, {seconds['round']:.3g} s a round, "
        f"{summary['peak_memory_mb']:,} MB. Results: {run.folder}"
    )
    return lines(*said)


def side_by_side(runs: list[Result]) -> str:
    found = {(run.summary["attack"], run.summary["defense"]): run.summary for run in runs}
    story = {label: found[pairing] for pairing, label in _STORY.items()}
    rows = {label: summary["metrics"] for label, summary in story.items()}
    header, *body = _scores(rows | {"most popular": runs[0].popular}).splitlines()
    marks = [wreckage(summary.get("wrecked")) for summary in story.values()]
    body = [f"{row}  {mark}".rstrip() for row, mark in zip(body, [*marks, ""], strict=True)]
    notes = ["er is the share of benign users whose list holds the attacker's target."]
    notes += [WRECKED] if any(marks) else []
    return lines(_heading(runs[0].summary), "", header, *body, "", *notes)


def tally(runs: list[CellStatus]) -> str:
    counts = Counter(run.state for run in runs)
    words = {
        "other shard": "left to other shards",
        "waiting": "to run",
        "busy": "busy in another process",
    }
    return ", ".join(f"{count} {words.get(state, state)}" for state, count in counts.items())


def estimates(runs: list[CellStatus]) -> str:
    rows: list[list[object]] = [["attack", "defense", "settings", "seed", "time", "memory"]]
    waiting = [run for run in runs if run.seconds is not None]
    for run in waiting:
        cell, memory = run.cell, f"{(run.memory_mb or 0) / 1000:.1f} GB"
        variant = " ".join(f"{key}={value}" for key, value in cell.variant.items())
        rows.append(
            [cell.attack, cell.defense, variant, cell.seed, duration(run.seconds or 0), memory]
        )
    notes = []
    if spilt := [run.disk_mb for run in waiting if run.disk_mb]:
        notes.append(
            f"In {len(spilt)} of these, up to {max(spilt) / 1000:.1f} GB of tables would go to "
            "disk, which is slower than estimated."
        )
    notes += dict.fromkeys(f"Will fail: {run.error}" for run in runs if run.state == "failed")
    total = duration(sum(run.seconds or 0 for run in waiting))
    return lines(_table(rows, 3), *notes, f"{tally(runs)}: about {total} on this machine.")


def recommendations(run: Result, user: str) -> str:
    rows = [
        [each.rank, each.item, each.title or "", "<- target" if each.is_target else ""]
        for each in run.recommend(user)
    ]
    return lines(f"User {user} in {run.summary['data']['name']}", _table(rows, 4))


def inspection(found: dict[str, Any]) -> str:
    names = "users", "items", "interactions"
    stages = ("as read", found), ("after filtering", found["filtered"])
    rows = [[stage, *(f"{counts[name]:,}" for name in names)] for stage, counts in stages]
    said = [found["name"], "", _table([["", *names], *rows]), "", *found["notes"]]
    if memory := found["memory"]:
        said.append(
            f"A run needs about {memory['total_mb'] / 1000:.1f} GB, of which the peers' "
            f"{memory['precision']} tables take {memory['tables_mb']:,} MB. "
            f"{memory['free_mb'] / 1000:.1f} GB is free here."
        )
    return lines(*said)
