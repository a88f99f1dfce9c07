"""Scores what an attack says about its senders' items against their training items."""

from collections.abc import Sequence

import numpy as np

from p2prec.attacks.membership import GUESS
from p2prec.receipts import NOBODY, Records


def with_guesses_scored(
    recorded: dict[tuple[str, str], Records], histories: Sequence[np.ndarray], items: int
) -> dict[tuple[str, str], Records]:
    """`recorded`, with each `guess.NAME` replaced by `NAME.f1` and `NAME.chance`.

    There is one value for each observer and sender. Chance is the expected F1 of as many items
    drawn at random from the catalogue.
    """
    scored = {}
    for (label, name), records in recorded.items():
        if not name.startswith(GUESS):
            scored[label, name] = records
            continue
        peers, f1, chance = _score(records, histories, items)
        for end, values in ("f1", f1), ("chance", chance):
            key = label, f"{name.removeprefix(GUESS)}.{end}"
            scored[key] = Records(peers, np.full(len(peers), NOBODY), values)
    return scored


def _score(
    records: Records, histories: Sequence[np.ndarray], items: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    known = np.flatnonzero((records.senders >= 0) & (records.senders < len(histories)))
    edges = records.peers[known].astype(np.int64) * len(histories) + records.senders[known]
    order = np.argsort(edges, kind="stable")
    edges, starts = np.unique(edges[order], return_index=True)
    peers, senders = np.divmod(edges, len(histories))
    f1, chance = np.zeros((2, len(edges)))
    for place, said in enumerate(np.split(records.values[known][order], starts)[1:]):
        guessed, true = np.unique(said[said >= 0]), np.unique(histories[senders[place]])
        mean_size = max(len(guessed) + len(true), 1) / 2
        f1[place] = np.isin(guessed, true).sum() / mean_size
        chance[place] = len(guessed) * len(true) / items / mean_size
    return peers, f1, chance
