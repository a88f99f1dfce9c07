"""Whether a defense holds on one data set. Writes results/holding-PART-NAME.csv.

    python experiments/holding.py PART NAME --data PATH

PART is ucsu, bounded, or curves: those two and the trimmed mean, each at several strengths.
The part unlisted has PAMN against peers whose only defense is to refuse unlisted senders.
The part tuning only prints how hub's settings do against bounded, on validation items.
"""

import argparse

from reproduce import tabulate

import p2prec
from p2prec.cli import display
from p2prec.config.defaults import merged
from p2prec.config.parsing import assignment, nested

SPARSE_HUB = {"name": "hub", "clones": 3}
SETS = {
    "ml-100k": ([0, 1, 2], {"name": "hub", "clones": 9, "audience": 3}, {}),
    "ml-1m": ([0], {"name": "hub", "clones": 30, "audience": 3}, {}),
    "steam": ([0, 1, 2], SPARSE_HUB, {}),
    "amazon": ([0], SPARSE_HUB, {"min_interactions": 1, "split": "random"}),
    "amazon-2k": ([0], SPARSE_HUB, {"min_interactions": 1}),
}
"""Seeds; hub as tuned on ml-100k (scaled up for ml-1m) or amazon-2k; how to load the data."""

TRIED = {"attack.clones": [1, 3, 9], "attack.audience": [0, 3]}


def ucsu(hub: dict) -> list[dict]:
    pamn = {"attack": ["pamn"], "defense": ["none", "ucsu"]}
    return [
        {"clean_runs": "undefended", "grid": pamn},
        {"grid": pamn | {"defense": ["ucsu"], "neighbors.accept_unlisted": [False]}},
    ]


def unlisted(hub: dict) -> list[dict]:
    return [{"grid": {"attack": ["pamn"], "neighbors.accept_unlisted": [False]}}]


def bounded(hub: dict) -> list[dict]:
    """It ignores unlisted senders itself, so `neighbors.accept_unlisted` changes nothing."""
    return [{"grid": {"attack": ["none", hub], "defense": ["bounded"]}}]


def curves(hub: dict) -> list[dict]:
    strengths = {
        "bounded": ("lists", [1.0, 1.25, 2.0]),
        "ucsu": ("most_rows", [20, 70, 0]),
        "trimmed-mean": ("share", [0.02, 0.06, 0.1]),
    }
    defenses = [{"name": name, key: v} for name, (key, values) in strengths.items() for v in values]
    return [{"grid": {"attack": ["none", hub], "defense": ["none", *defenses]}}]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parts = {part.__name__: part for part in (ucsu, unlisted, bounded, curves)}
    parser.add_argument("part", choices=[*parts, "tuning"])
    parser.add_argument("name", choices=SETS)
    parser.add_argument("--data", required=True)
    parser.add_argument("--out", default="runs/reproduction", help="the sweep folder")
    parser.add_argument("--set", action="append", default=[], help="KEY=VALUE, such as actors=0")
    arguments = parser.parse_args()
    seeds, hub, data = SETS[arguments.name]
    base = nested({"data": data | {"source": arguments.data}, "evaluation.every": 0})
    settings, runs = merged(base, *map(assignment, arguments.set)), []
    if arguments.part == "tuning":
        grid = {"seeds": seeds, "attack": "hub", "defense": "bounded", "grid": TRIED}
        found = p2prec.tune(grid, arguments.out, objective="er@20", repeats=1, **settings)
        return print(display.tuning(found))
    for grid in parts[arguments.part](hub):
        grid = {"seeds": seeds, "clean_runs": "none"} | grid
        runs += p2prec.sweep(grid, arguments.out, progress=p2prec.Bar(), **settings)
    tabulate(f"holding-{arguments.part}-{arguments.name}", runs)


if __name__ == "__main__":
    main()
