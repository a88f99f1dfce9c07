"""Accuracy and exposure of top-K lists, by full ranking."""

import numpy as np

from p2prec.data.dataset import ItemLists


def accuracy(lists: np.ndarray, held_out: ItemLists) -> dict[str, float]:
    """Means over the users who have held-out items. Empty if there are none."""
    k, wanted = lists.shape[1], held_out.lengths
    if not wanted.any():
        return {}
    span = max(lists.max(), held_out.items.max()).item() + 2
    pairs = np.arange(len(lists))[:, None] * span + lists
    hits = np.isin(pairs, held_out.owners * span + held_out.items)[wanted > 0]
    wanted, found = wanted[wanted > 0], hits.sum(axis=1)
    discounts = 1 / np.log2(np.arange(k) + 2)
    ideal = discounts.cumsum()[np.minimum(wanted, k) - 1]
    per_user = {
        "recall": found / wanted,
        "precision": found / k,
        "hit": found > 0,
        "ndcg": (hits * discounts).sum(axis=1) / ideal,
    }
    return {f"{name}@{k}": float(values.mean()) for name, values in per_user.items()}


def shown(lists: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(users, targets): whether the target is in the user's list."""
    return (lists[:, :, None] == targets).any(axis=1)


def exposure(lists: np.ndarray, targets: np.ndarray, unexposed: np.ndarray) -> dict[str, float]:
    """ER@K, Equation 2 of the PAMN paper. A target that every user already has is left out."""
    eligible = unexposed.sum(axis=0)
    if not eligible.any():
        return {}
    reached = (shown(lists, targets) & unexposed).sum(axis=0)
    return {f"er@{lists.shape[1]}": float((reached[eligible > 0] / eligible[eligible > 0]).mean())}


def most_popular(
    counts: np.ndarray, seen: list[ItemLists], k: int, rng: np.random.Generator
) -> np.ndarray:
    """(users, k): the unseen items with the highest counts. Equal ones go by lot."""
    ranking = np.lexsort((rng.random(len(counts)), -counts))
    lists = np.full((len(seen[0]), k), -1, np.int32)
    fresh = np.ones(len(counts), np.bool_)
    for user, row in enumerate(lists):
        hidden = np.concatenate([part[user] for part in seen])
        fresh[hidden] = False
        head = ranking[: k + len(hidden)]
        chosen = head[fresh[head]][:k]
        row[: len(chosen)], fresh[hidden] = chosen, True
    return lists
