"""Results as text."""

from __future__ import annotations

import shlex
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tabulate import tabulate

from p2prec.results.reporting.text import WRECKED, printable, wreckage

if TYPE_CHECKING:
    from p2prec.experiment.sweeping import CellStatus
    from p2prec.experiment.tuning import Tuning
    from p2prec.experiment.verifying import Verdict
    from p2prec.results.result import Result


_MOST_TARGETS = 10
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
    hostile = "fake" if summary.get("accounts") == "fake" else "compromised"
    known = "".join(f"; the attacker {each}" for each in summary.get("knowledge", ()))
    return (
        f"{summary['data']['name']}: {summary['users']:,} users, {summary['items']:,} items, "
        f"{len(summary['adversaries']):,} {hostile}, target {', '.join(summary['targets'])}{known}"
    )


def _scores(rows: dict[str, dict[str, float]]) -> str:
    """A table for each length of list."""
    by_length = defaultdict(list)
    for name in dict.fromkeys(name for scores in rows.values() for name in scores):
        by_length[name.partition("@")[2]].append(name)
    blocks = []
    for names in by_length.values():
        body = [[label, *_figures(scores, names)] for label, scores in rows.items()]
        blocks.append(_table([["", *names], *body]))
    return "\n\n".join(blocks)


def _figures(scores: dict[str, float], names: Iterable[str]) -> list[str]:
    return [f"{scores[name]:.4f}" if name in scores else "" for name in names]


def result(run: Result) -> str:
    summary, rows = run.summary, {"this run": run.metrics}
    if summary["reported_round"] != summary["rounds"]:
        best = f"round {summary['reported_round']} (best validation)"
        rows = {best: run.metrics, "last round": summary["last_round"]}
    rows["on validation items"] = summary["validation"]
    groups = {
        f"  {name} ({own['users']:,} users)": {k: v for k, v in own.items() if k != "users"}
        for name, own in summary.get("groups", {}).items()
    }
    # Groups stand under the row that they divide.
    first, *others = [(label, scores) for label, scores in rows.items() if scores]
    rows = dict([first, *groups.items(), *others])
    rows["most popular"] = run.popular or summary["popular_validation"]
    said = [_heading(summary), "", _scores(rows), ""]
    if mark := wreckage(summary.get("wrecked")):
        said[-1:] = [f"{mark}. {WRECKED}", ""]
    for item, own in list(summary.get("per_target", {}).items())[:_MOST_TARGETS]:
        shown = [f"{k} {v:.4f}" if k != "rank" else f"mean rank {v:,.1f}" for k, v in own.items()]
        said.append(printable(f"Target {item}: {', '.join(shown) or 'every user has it'}."))
    if summary.get("reach"):
        said.append(f"Adversaries' messages reached {summary['reach']:.1%} of the benign peers.")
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
    rows = {label: summary["metrics"] or summary["validation"] for label, summary in story.items()}
    popular = runs[0].popular or runs[0].summary["popular_validation"]
    first, *others = _scores(rows | {"most popular": popular}).split("\n\n")
    header, *body = first.splitlines()
    marks = [wreckage(summary.get("wrecked")) for summary in story.values()]
    body = [f"{row}  {mark}".rstrip() for row, mark in zip(body, [*marks, ""], strict=True)]
    notes = ["er is the share of benign users whose list holds the attacker's target."]
    notes += [WRECKED] if any(marks) else []
    return lines(
        _heading(runs[0].summary), "", header, *body, "", *(f"{each}\n" for each in others), *notes
    )


def cells(runs: list[Result]) -> str:
    rows = {}
    for run in runs:
        marks = wreckage(run.summary["wrecked"]), "validation" * (not run.metrics)
        name = ", ".join(filter(None, [run.folder.name if run.folder else "", *marks]))
        rows[name] = run.metrics or run.summary["validation"]
    return _scores(rows)


def tuning(found: Tuning) -> str:
    scores = next((each.scores for each in found.candidates if each.scores), {})
    names = [name for name in scores if name.startswith(("recall@", "er@"))][:2]
    rows = [["", "method", "values", "worst case", "objective", *names]]
    for each in found.candidates:
        values = ", ".join(f"{key}={value}" for key, value in each.values.items())
        objective = "" if each.objective is None else f"{each.objective:.4f}"
        words = "*" * each.chosen, each.method, values, each.case, objective
        rows.append([*words, *_figures(each.scores, names)])
    following = f"*: chosen. Next: p2prec sweep {shlex.quote(str(found.config))} --out DIR"
    return lines(textwrap.fill(found.about, 100), "", _table(rows, 4), "", following)


def scorecard(card: dict[str, Any]) -> str:
    clean, worst, cost = card["clean"], card["worst"], card["cost"]
    names, rows = (
        ("recall@20", "er@20"),
        [["none", "", "", *_figures(clean, ("recall@20", "er@20"))]],
    )
    for case in card["cases"]:
        words = case["attack"], f"{case['fraction']:.0%}", case["target_band"]
        rows.append([*words, *_figures(case, names), wreckage(case["wrecked"])])
    kept = "" if clean["kept"] is None else f", {clean['kept']:.1%} of that without a defense"
    costs = [f"{ratio:.2f} times the {name}" for name, ratio in cost.items() if ratio is not None]
    figures = {
        "Clean recall": f"{clean['recall@20']:.4f}{kept}",
        "Worst exposure": f"{worst['er@20']:.4f} under {worst['attack']}, with "
        f"{worst['fraction']:.0%} of the users and a {worst['target_band']} target",
        "Worst recall": f"{worst['recall@20']:.4f} under {worst['recall_attack']}",
        "Cost": f"{' and '.join(costs)} of an undefended round",
        "Score": f"{card['score']:.4f}, the least recall * (1 - er) of these runs",
    }
    return lines(
        printable(f"{card['defense']} on {card['data']['name']}, battery {card['battery']}"),
        "",
        _table([["attack", "users", "target", *names, ""], *rows], 3),
        "",
        _table([list(each) for each in figures.items()], 2),
        "",
        _standing(card),
    )


def _standing(card: dict[str, Any]) -> str:
    if card["changed"]:
        return f"Not comparable with the leaderboard, as you set {', '.join(card['changed'])}."
    if not (standing := card["standing"]):
        return "The leaderboard has no table for this data."
    ranked = list(standing["others"])
    ranked.insert(standing["place"] - 1, card)
    rows: list[list[Any]] = [["", "defense", "score", "clean recall", "worst er", "worst recall"]]
    for each in ranked:
        clean, worst = each["clean"], each["worst"]
        figures = each["score"], clean["recall@20"], worst["er@20"], worst["recall@20"]
        rows.append(["*" * (each is card), each["defense"], *(f"{x:.4f}" for x in figures)])
    return f"Place {standing['place']} of {standing['of']} on the leaderboard:\n{_table(rows, 2)}"


def verdicts(found: list[Verdict]) -> str:
    held = f"{sum(each.holds for each in found)} of {len(found)} cells verified."
    return lines(_table([list(each) for each in found], 3), held)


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
            f"{memory['precision']} tables take {memory['tables_mb']:,} MB"
            + (f", with a budget of {memory['rows']:,} rows each. " if memory["rows"] else ". ")
            + f"{memory['free_mb'] / 1000:.1f} GB is free here."
        )
    return lines(*said)
