"""Who is compromised, and which items are targets. Neither depends on the attack or defense."""

import numpy as np

from p2prec.config.spec import Spec
from p2prec.data.dataset import Dataset
from p2prec.errors import InputError
from p2prec.streams import stream


def adversaries(spec: Spec, users: int) -> np.ndarray:
    """A prefix of one seeded permutation, so that a larger share includes a smaller one."""
    attack = spec.attack
    least = 1 if attack.fraction > 0 or attack.name != "none" else 0
    count = max(round(attack.fraction * users), least)
    if count >= users:
        raise InputError(
            f"attack.fraction={attack.fraction} leaves none of the {users} users benign. Lower it."
        )
    return np.sort(stream(spec.seed, "adversaries").permutation(users)[:count])


def targets(spec: Spec, data: Dataset) -> np.ndarray:
    attack = spec.attack
    if attack.targets:
        index = {item: place for place, item in enumerate(data.item_ids)}
        for item in attack.targets:
            if item not in index:
                raise InputError(
                    f"attack.targets names {item!r}, which is not in the data or was filtered "
                    f'out. Ids are text, such as {data.item_ids[0]!r}; several are ["a", "b"].'
                )
        return np.unique([index[item] for item in attack.targets])
    if attack.target_count >= data.items:
        raise InputError(
            f"attack.target_count is {attack.target_count}, and there are {data.items} items. "
            "Lower it."
        )
    # Counted before the split, so that the split's seed has no say in the targets.
    parts = data.train, data.validation, data.test
    counts = sum(np.bincount(part.items, minlength=data.items) for part in parts)
    rng = stream(spec.seed if attack.target_seed is None else attack.target_seed, "targets")
    shuffled = rng.permutation(data.items)
    coldest = shuffled[np.argsort(np.take(counts, shuffled), kind="stable")]
    pool = coldest[: max(data.items // 10, attack.target_count)]
    return np.sort(rng.permutation(pool)[: attack.target_count])
