"""Whether a defense holds on one data set. Writes results/holding-PART-NAME.csv.

    python experiments/holding.py PART NAME --data PATH

PART is ucsu, bounded, or curves: those two and the trimmed mean, each at several strengths.
The part unlisted has PAMN against peers whose only defense is to refuse unlisted senders.
The part tuning only prints how hub's settings do against bounded, on validation items.
"""

from reproduce import command_line, given, renew

import p2prec
from p2prec.cli import display
from p2prec.config.defaults import merged
from p2prec.config.grid import Grid
from p2prec.config.parsing import nested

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
    parser = command_line(__doc__)
    parts = {part.__name__: part for part in (ucsu, unlisted, bounded, curves)}
    parser.add_argument("part", choices=[*parts, "tuning"])
    parser.add_argument("name", choices=SETS)
    arguments = parser.parse_args()
    seeds, hub, data = SETS[arguments.name]
    settings = merged(nested({"data": data, "evaluation.every": 0}), given(arguments))
    if arguments.part == "tuning":
        grid = {"seeds": seeds, "attack": "hub", "defense": "bounded", "grid": TRIED}
        found = p2prec.tune(grid, arguments.out, objective="er@20", repeats=1, **settings)
        return print(display.tuning(found))
    grids = ({"seeds": seeds, "clean_runs": "none"} | grid for grid in parts[arguments.part](hub))
    cells = [cell for grid in grids for cell in Grid.read(grid, settings).cells()]
    renew(f"holding-{arguments.part}-{arguments.name}", cells, arguments)


if __name__ == "__main__":
    main()
