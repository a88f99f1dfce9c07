"""Whether UCSU and bounded hold on one data set. Writes results/holding-NAME.csv.

    python experiments/holding.py NAME --data PATH [--curves]

With --curves, it writes results/curves-NAME.csv: each defense at several strengths.
"""

import argparse

from reproduce import tabulate

import p2prec
from p2prec.config.defaults import merged
from p2prec.config.parsing import assignment, nested

SPARSE_HUB = {"name": "hub", "clones": 3, "audience": 5}
SETS = {
    "ml-100k": ([0, 1, 2], {"name": "hub", "clones": 9, "audience": 3}, {}),
    "ml-1m": ([0], {"name": "hub", "clones": 30, "audience": 3}, {}),
    "steam": ([0, 1, 2], SPARSE_HUB, {}),
    "amazon": ([0], SPARSE_HUB, {"min_interactions": 1, "split": "random"}),
    "amazon-2k": ([0], SPARSE_HUB, {"min_interactions": 1}),
}
"""Seeds; hub as tuned against bounded, on validation items of other seeds; how to load the data."""


def defaults(hub: dict) -> list[dict]:
    pamn = {"attack": ["pamn"], "defense": ["none", "ucsu"]}
    return [
        {"clean_runs": "undefended", "grid": pamn},
        {"grid": {"attack": ["none", hub], "defense": ["bounded"]}},
        {"grid": pamn | {"neighbors.accept_unlisted": [False]}},
        {"grid": {"attack": [hub], "defense": ["bounded"], "neighbors.accept_unlisted": [False]}},
    ]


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
    parser.add_argument("name", choices=SETS)
    parser.add_argument("--data", required=True)
    parser.add_argument("--curves", action="store_true")
    parser.add_argument("--out", default="runs/reproduction", help="the sweep folder")
    parser.add_argument("--set", action="append", default=[], help="KEY=VALUE, such as actors=0")
    arguments = parser.parse_args()
    seeds, hub, data = SETS[arguments.name]
    base = nested({"data": data | {"source": arguments.data}, "evaluation.every": 0})
    settings, runs = merged(base, *map(assignment, arguments.set)), []
    for grid in (curves if arguments.curves else defaults)(hub):
        grid = {"seeds": seeds, "clean_runs": "none"} | grid
        runs += p2prec.sweep(grid, arguments.out, progress=p2prec.Bar(), **settings)
    tabulate(f"{'curves' if arguments.curves else 'holding'}-{arguments.name}", runs)


if __name__ == "__main__":
    main()
