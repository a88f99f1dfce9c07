"""Made-up run folders, whose figures are known, and ways to read their reports."""

import csv
import json
from html.parser import HTMLParser

from matplotlib.text import Text

from p2prec.results.folder import FORMAT, RunFolder
from p2prec.results.reporting import tables
from p2prec.results.reporting.finding import find_runs
from p2prec.results.reporting.study import studies

EXPOSURE = {
    ("none", "none"): [0.0, 0.0, 0.0],
    ("none", "clip"): [0.0, 0.0, 0.0],
    ("pamn", "none"): [0.7, 0.8, 0.9],
    ("pamn", "clip"): [0.1, 0.25, 0.25],
    ("psmu", "none"): [0.4, 0.5, 0.6],
    ("psmu", "clip"): [0.35, 0.5, 0.35],
}


RIVALS = {
    ("pamn", "none"): [0.7, 0.8, 0.9],
    ("pamn", "clip"): [0.5, 0.61, 0.7],
    ("pamn", "Mine"): [0.1, 0.21, 0.32],
    ("psmu", "none"): [0.5, 0.3, 0.7],
    ("psmu", "clip"): [0.1, 0.11, 0.2],
    ("psmu", "Mine"): [0.4, 0.4, 0.5],
}


HOSTILE = ["<script>alert(1)</script>", "=1+1", "a_b%", "$x^$", "a|b", "[c](d) \\e{&#~"]


def write_run(path, attack="none", defense="none", seed=0, er=0.0, recall=0.3, **changes):
    config, inputs = changes.pop("config", {}), changes.pop("inputs", {})
    user, k = changes.pop("user", "ann"), changes.get("k", 20)
    scores = {f"recall@{k}": recall, f"hit@{k}": 2 * recall, f"er@{k}": er}
    settings = {
        "seed": seed,
        "data": {"source": "films.csv", "split": "random", "test_share": 0.2},
        "model": {},
        "neighbors": {},
        "topology": "p2p",
        "storage": {},
        "training": {"start": "normal"},
        "network": {"offline": 0, "late": 0},
        "evaluation": {"metrics": []},
    }
    for role, name in ("attack", attack), ("defense", defense):
        settings[role] = {"name": name} | ({} if name == "none" else {name.split(":")[-1]: {}})
    settings["attack"]["targets"] = []
    for key, value in config.items():
        settings[key] = settings.get(key, {}) | value if isinstance(value, dict) else value
    summary = {
        **{"format": 2, "data": {"name": "films", "synthetic": False}, "users": 4, "items": 9},
        **{"topology": "p2p", "model": "ncf", "rounds": 2, "reported_round": 2, "k": k},
        **{"targets": ["7"], "adversaries": ["eve"], "sees_signatures": False},
        **{"metrics": scores, "last_round": scores, "validation": None, "detection": None},
        "popular": {f"recall@{k}": 0.1 + seed / 100, f"hit@{k}": 0.2, f"er@{k}": 0.0},
        **{"digest": f"{er} {recall}", "wrecked": 0, "measurements": {}},
        **{"attack": attack, "defense": defense, "messages": {"malformed": 0}},
        **{"seconds": {"total": 1, "round": 0.5}, "peak_memory_mb": 1},
    } | changes
    if summary["format"] == 1:
        del summary["wrecked"], summary["measurements"]
    path.mkdir(parents=True)
    folder = RunFolder(path)
    folder.begin({"settings": settings, "data": "abc", "edges": None, "plugins": {}} | inputs)
    halfway = {name: value / 2 for name, value in scores.items()}
    folder.restart_log([{"round": 1, "metrics": halfway}, {"round": 2, "metrics": scores}])
    if summary["topology"] == "p2p":
        nodes = [
            {"user": name, "index": i, "adversary": i == 3, "reached": at, "senders": [(i + 1) % 4]}
            for i, (name, at) in enumerate([(user, None), ("bo", 2), ("cy", 1), ("eve", None)])
        ]
        graph = {"nodes": nodes, "contacts": [[3, 1, 2], [3, 2, 1]], "exposed": {1: [], 2: [2]}}
        folder.write_json("graph.json", graph)
    folder.write_json("summary.json", summary)
    return path


def write_sweep(root, exposure=EXPOSURE, variants=({},), **changes):
    cells = []
    for variant in variants:
        for (attack, defense), values in exposure.items():
            for seed, er in enumerate(values):
                name = f"cells/{len(cells)}"
                write_run(root / name, attack, defense, seed, er, 0.3 - er / 10, **changes)
                names = {"attack": attack, "defense": defense, "variant": variant, "seed": seed}
                cells.append({"folder": name, **names})
    (root / "sweep.json").write_text(json.dumps({"format": FORMAT, "cells": cells}))
    return root


def amend(folder, **changes):
    path = folder / "summary.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def rows(path, **wanted):
    with path.open(newline="", encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if wanted.items() <= row.items()]


def main_table(folder):
    """{(row, column): (text, note)} of the first variant's leading table."""
    table = tables.main_tables(studies(find_runs(folder))[0])[0]
    return {
        (row[0].text, column): (entry.text + entry.spread, table.remarks(entry))
        for row in table.rows
        for column, entry in zip(table.header[1:], row[1:], strict=True)
    }


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    @property
    def scenes(self):
        return json.loads(next(t for t in self.texts if t.startswith('{"colours"')))["scenes"]


def words(figure):
    return " ".join(" ".join(text.get_text() for text in figure.findobj(Text)).split())
