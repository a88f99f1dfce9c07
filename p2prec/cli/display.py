"""Results as text."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

from p2prec.cli.text import duration, plain, table

if TYPE_CHECKING:
    from p2prec.experiment.sweeping import CellStatus
    from p2prec.results.result import Result


def _heading(summary: dict[str, Any]) -> str:
    return plain(
        f"{summary['data']['name']}: {summary['users']:,} users, {summary['items']:,} items, "
        f"{len(summary['adversaries']):,} compromised, target {', '.join(summary['targets'])}"
    )


def _scores(rows: dict[str, dict[str, float]]) -> str:
    names = list(next(iter(rows.values())))
    body = [[label, *(scores.get(name, "") for name in names)] for label, scores in rows.items()]
    return table([["", *names], *body])


def result(run: Result) -> str:
    summary, rows = run.summary, {"this run": run.metrics}
    if summary["reported_round"] != summary["rounds"]:
        best = f"round {summary['reported_round']} (best validation)"
        rows = {best: run.metrics, "last round": summary["last_round"]}
    if summary["validation"]:
        rows["on validation items"] = summary["validation"]
    lines = [_heading(summary), "", _scores(rows | {"most popular": run.popular}), ""]
    if found := summary["detection"]:
        figures = [f"{k.replace('_', ' ')} {v:.3g}" for k, v in found.items() if v is not None]
        lines.append(f"Detection: {', '.join(figures)}.")
    if malformed := summary["messages"]["malformed"]:
        lines.append(f"Receivers dropped {malformed:,} malformed messages.")
    seconds = summary["seconds"]
    lines.append(
        f"{duration(seconds['total'])} in all, {seconds['round']:.3g} s a round, "
        f"{summary['peak_memory_mb']:,} MB. Results: {plain(run.folder)}"
    )
    return "\n".join(lines)


def side_by_side(runs: list[Result]) -> str:
    def order(run: Result) -> tuple[bool, bool]:
        """The story first: clean, attacked, defended. Then what the defense costs when clean."""
        attacked, defended = (run.summary[role] != "none" for role in ("attack", "defense"))
        return defended, attacked != defended

    rows = {}
    for run in sorted(runs, key=order):
        attack, defense = run.summary["attack"], run.summary["defense"]
        if defense == "none":
            name = "clean" if attack == "none" else f"attacked ({attack})"
        else:
            name = f"{'clean' if attack == 'none' else 'attacked'}, defended ({defense})"
        rows[name] = run.metrics
    rows["most popular"] = runs[0].popular
    note = "er is the share of benign users whose list holds the attacker's target."
    return "\n".join([_heading(runs[0].summary), "", _scores(rows), "", note])


def tally(runs: list[CellStatus]) -> str:
    counts = Counter(run.state for run in runs)
    words = {"other shard": "left to other shards", "waiting": "to run"}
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
    failures = dict.fromkeys(
        plain(f"Will fail: {run.error}") for run in runs if run.state == "failed"
    )
    total = duration(sum(run.seconds or 0 for run in waiting))
    return "\n".join([table(rows, 3), *failures, f"{tally(runs)}: about {total} on this machine."])


def recommendations(run: Result, user: str) -> str:
    rows = [
        [each.rank, each.item, each.title or "", "<- target" if each.is_target else ""]
        for each in run.recommend(user)
    ]
    return plain(f"User {user} in {run.summary['data']['name']}\n") + table(rows, 4)


def inspection(found: dict[str, Any]) -> str:
    names = "users", "items", "interactions"
    stages = ("as read", found), ("after filtering", found["filtered"])
    rows = [[stage, *(f"{counts[name]:,}" for name in names)] for stage, counts in stages]
    lines = [
        plain(found["name"]),
        "",
        table([["", *names], *rows]),
        "",
        *map(plain, found["notes"]),
    ]
    if memory := found["memory"]:
        lines.append(
            f"A run needs about {memory['total_mb'] / 1000:.1f} GB, of which the peers' "
            f"{memory['precision']} tables take {memory['tables_mb']:,} MB. "
            f"{memory['free_mb'] / 1000:.1f} GB is free here."
        )
    return "\n".join(lines)
