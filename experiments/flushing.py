"""What an attacker gains by flushing its victims' rows out of their budget.

    python experiments/flushing.py --data PATH

PATH is the 2,000-user community of Amazon Music. Writes results/flushing.csv.
"""

import argparse

from reproduce import tabulate

import p2prec
from p2prec.attacks.base import fake_history
from p2prec.attacks.hub import Hub
from p2prec.attacks.shaping import ENOUGH, Poison


class Flush(Hub):
    """hub, which also pushes many random items down, so that their rows displace the others."""

    rows: int = 1024

    def craft(self, peer: p2prec.Adversary) -> p2prec.Gradient:
        message, junk = super().craft(peer), fake_history(peer, self.rows)
        down = ENOUGH * Poison.of(peer, 0).lift
        return message + p2prec.Gradient(junk, down.expand(len(junk), -1))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", required=True)
    parser.add_argument("--out", default="runs/reproduction", help="the sweep folder")
    arguments = parser.parse_args()
    axes = {
        "attack": [f"{__file__}:Flush"],
        "defense": ["none", "bounded"],
        "storage.rows": [0, 1024],
    }
    grid = {"clean_runs": "none", "grid": axes, "evaluation.every": 0}
    data = {"source": arguments.data, "min_interactions": 1}
    tabulate("flushing", p2prec.sweep(grid, arguments.out, progress=p2prec.Bar(), data=data))


if __name__ == "__main__":
    main()
