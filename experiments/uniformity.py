"""Records UNION's uniformity score of every upload under ClusterAttack, in results/uniformity.csv.

    python experiments/uniformity.py --data PATH

The server is not told who is hostile. The scores are joined with the truth after the run.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np

import p2prec
from p2prec.config.parsing import nested, parse
from p2prec.defenses.union import Union
from p2prec.experiment.plan import load_data, make_plan
from p2prec.results.cells import csv_text

ROUNDS = 600


class Recording(Union):
    """UNION, which also appends its scores to a file."""

    log: str = ""

    def scores(self, peer: p2prec.Peer, inbox: p2prec.Inbox) -> np.ndarray:
        scores = super().scores(peer, inbox)
        with Path(self.log).open("a") as file:
            np.savetxt(file, np.c_[np.full(len(inbox), peer.round), inbox.senders.numpy(), scores])
        return scores


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", required=True, help="MovieLens-1M")
    settings = {"data": parser.parse_args().data, "topology": "federated", "attack": "cluster"}
    config = parse(nested(settings))
    adversaries = make_plan(config, load_data(config)).population.adversaries

    with tempfile.NamedTemporaryFile() as log:
        defense = {"name": f"{__file__}:Recording+clip", "log": log.name, "dropout": 0.2}
        p2prec.run(settings, defense=defense, rounds=ROUNDS, actors=0, evaluation={"every": 0})
        rounds, senders, scores = np.loadtxt(log.name).T
    hostile = np.isin(senders, adversaries)
    # The first round with an adversary in each hundred keeps the file small.
    attacked = rounds[hostile]
    kept = np.isin(rounds, attacked[np.unique(attacked // 100, return_index=True)[1]])
    rows = zip(rounds.astype(int), hostile.astype(int), scores.round(6), strict=True)
    table = [("round", "hostile", "score"), *itertools.compress(rows, kept)]
    (Path(__file__).parent / "results" / "uniformity.csv").write_text(csv_text(table))


if __name__ == "__main__":
    main()
