"""Time the default rule's search on one core, and hold its lists against the exact ones.

python experiments/search.py --data gowalla --compared 7200
python experiments/search.py --users 100000 --items 100000
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable

import numpy as np
import torch

from p2prec.data.loading import load
from p2prec.data.settings import DataSettings
from p2prec.interfaces import Profile, Roster
from p2prec.interfaces.search import Search
from p2prec.neighbors.history import HistoryHash

LISTED, SPARES, SAMPLE = 50, 50, 1000


def timed(name: str, users: int, work: Callable[[], object]) -> None:
    started = time.process_time()
    work()
    seconds = time.process_time() - started
    print(f"{name}: {seconds:.2f} core-seconds, {seconds / users * 1e3:.3f} ms a user", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="without it, a synthetic population with 30 items a user")
    parser.add_argument("--users", type=int, default=6040)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--compared", type=int, help="as neighbors.compared")
    options = parser.parse_args()
    made_up = DataSettings(users=options.users, items=options.items, mean_interactions=30)
    data = load(DataSettings(source=options.data) if options.data else made_up, 0)
    rule, start, users = HistoryHash(), torch.zeros(data.items, 1), data.users
    histories = torch.tensor(data.train.items).split(data.train.lengths.tolist())
    signatures = np.stack([rule.signature(Profile(None, start, None, 0, h)) for h in histories])
    rng, search = np.random.default_rng(0), Search(options.compared)

    def assign(signatures: np.ndarray, search: Search) -> None:
        roster = Roster(np.arange(len(signatures)), signatures, rng, listed=LISTED, search=search)
        rule.candidates(roster, LISTED + SPARES)

    assign(signatures[:1000], Search(500))  # Loads the kernels.
    print(f"{users:,} users, each compared with {search.compared(users):,}")
    tracemalloc.start()
    timed("First search", users, lambda: assign(signatures, search))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(
        f"Peak memory: {peak / 1e6:.0f} MB, beside {signatures.nbytes / 1e6:.0f} MB of signatures"
    )
    timed("Nothing changed", users, lambda: assign(signatures, search))
    if search.compared(users) == users:
        signatures[1::100] = signatures[0]
        timed("1% changed", users, lambda: assign(signatures, search))
        return

    common = rule.common(signatures)
    found = search.nearest(rule, signatures, round(rule.pool * LISTED), common)
    sample = rng.choice(users, min(SAMPLE, users), replace=False)
    exact = rule.similarity(signatures[sample], signatures) - common[sample, None] * common
    exact[np.arange(len(sample)), sample] = -np.inf
    best = np.partition(exact, -LISTED, axis=1)[:, -LISTED:]
    listed = np.take_along_axis(exact, found.senders[sample, :LISTED], axis=1)
    print(
        f"Best {LISTED} of {len(sample):,} users: recall {(listed >= best[:, :1]).mean():.2f}, "
        f"with {listed.mean() / best.mean():.0%} of the exact lists' mean similarity"
    )


if __name__ == "__main__":
    main()
