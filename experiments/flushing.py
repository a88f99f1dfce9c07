"""What an attacker gains by flushing its victims' rows out of their budget.

    python experiments/flushing.py --data PATH

PATH is the 2,000-user community of Amazon Music. Writes results/flushing.csv.
"""

from reproduce import command_line, given, renew

import p2prec
from p2prec.attacks.base import fake_history
from p2prec.attacks.hub import Hub
from p2prec.attacks.shaping import ENOUGH, Poison
from p2prec.config.grid import Grid


class Flush(Hub):
    """hub, which also pushes many random items down, so that their rows displace the others."""

    rows: int = 1024

    def craft(self, peer: p2prec.Adversary) -> p2prec.Gradient:
        message, junk = super().craft(peer), fake_history(peer, self.rows)
        down = ENOUGH * Poison.of(peer, 0).lift
        return message + p2prec.Gradient(junk, down.expand(len(junk), -1))


def main() -> None:
    arguments = command_line(__doc__).parse_args()
    axes = {
        "attack": [f"{__file__}:Flush"],
        "defense": ["none", "bounded"],
        "storage.rows": [0, 1024],
    }
    grid = {"clean_runs": "none", "grid": axes, "evaluation.every": 0, "data.min_interactions": 1}
    renew("flushing", Grid.read(grid, given(arguments)).cells(), arguments)


if __name__ == "__main__":
    main()
