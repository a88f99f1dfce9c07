"""From a run's rankings to the scores in its summary, when it ends or at any time after."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from p2prec.config.spec import Evaluation
from p2prec.errors import InputError, RunError
from p2prec.interfaces.method import Hook
from p2prec.interfaces.metric import Metric, Outcome
from p2prec.results import metrics, sampled
from p2prec.results.rankings import Ranking, Rankings


def scores(kept: Rankings, evaluation: Evaluation, round: int) -> dict[str, Any]:
    """Those of a run that is blind to its test items are all on validation items."""
    everyone, part = np.arange(len(kept.user_ids)), "test" if "test" in kept.parts else "validation"
    unexposed = {name: kept.unexposed(name) for name in kept.parts if name != "train"}

    def score(ranking: Ranking, on: str, users: np.ndarray, strict: bool) -> dict[str, float]:
        held_out, found = kept.parts[on].select(users), dict[str, float]()
        for k in evaluation.lengths:
            lists, fresh = ranking.lists[users, :k], unexposed[on][users]
            found |= metrics.accuracy(lists, held_out)
            found |= metrics.exposure(lists, kept.targets, fresh)
            for name, metric in evaluation.methods.items():
                outcome = Outcome(
                    lists=lists.copy(),
                    held_out=kept.parts[on].select(users),
                    train=kept.parts["train"].select(users),
                    targets=kept.targets.copy(),
                    unexposed=fresh.copy(),
                    item_ids=list(kept.item_ids),
                    user_ids=[kept.user_ids[user] for user in users],
                )
                # A metric need not be defined for every group, which may be one user.
                with suppress(*(() if strict else (RunError,))):
                    found |= _measured(name, metric, outcome, round)
        if evaluation.sampled:
            found |= sampled.hit_ratio(ranking.sampled_ranks[users])
        return found

    figures: dict[str, Any] = {"metrics": {}, "popular": {}, "last_round": {}, "validation": None}
    for key, ranking in kept.made.items():
        on = "validation" if "validation" in key else "test"
        figures[key] = score(ranking, on, everyone, strict=on == part)
    figures["last_round"] = figures["last_round"] or figures["metrics"]
    figures["groups"] = {
        name: {"users": len(users), **score(kept.reported, part, users, strict=False)}
        for name, users in _groups(kept, evaluation)
    }
    return figures | {"per_target": dict(_per_target(kept, unexposed[part], evaluation.lengths))}


def _groups(kept: Rankings, evaluation: Evaluation) -> Iterator[tuple[str, np.ndarray]]:
    """Users with equally many items are in the same group, so one may exceed its quarter."""
    lengths = kept.parts["train"].lengths
    low, high = np.quantile(lengths, [0.25, 0.75])
    masks = {"light": lengths <= low, "heavy": lengths >= high} if low < high else {}
    if 0 < kept.defended.sum() < len(lengths):
        masks |= {"defended": kept.defended, "undefended": ~kept.defended}
    masks |= {name: members(name, ids, kept.user_ids) for name, ids in evaluation.groups.items()}
    return ((name, np.flatnonzero(mask)) for name, mask in masks.items())


def members(name: str, ids: tuple[str, ...], benign: list[str]) -> np.ndarray:
    """A mask. Ids of users who were filtered out or are adversaries are passed over."""
    if not (mask := np.isin(benign, ids)).any():
        raise InputError(
            f"evaluation.groups.{name} names no benign user of this run. Ids are text, such as "
            f"{benign[0]!r}."
        )
    return mask


def _per_target(
    kept: Rankings, unexposed: np.ndarray, lengths: tuple[int, ...]
) -> Iterator[tuple[str, dict[str, float]]]:
    for column, target in enumerate(kept.targets.tolist()):
        fresh, own = unexposed[:, column], dict[str, float]()
        for k in lengths:
            own |= metrics.exposure(kept.reported.lists[:, :k], np.array([target]), fresh[:, None])
        ranks = kept.reported.target_ranks[fresh, column]
        if len(ranks := ranks[~np.isnan(ranks)]):
            own["rank"] = float(ranks.mean(dtype=np.float64))
        yield kept.item_ids[target], own


def _measured(name: str, metric: Metric, outcome: Outcome, round: int) -> dict[str, float]:
    k, found = outcome.lists.shape[1], {}
    with Hook(metric, "the evaluator", round):
        given = metric.measure(outcome)
        several = given if isinstance(given, Mapping) else {None: given}
        for key, value in several.items():
            if not math.isfinite(value):
                raise ValueError(f"measure returned {value}.")
            found[f"{name}@{k}" if key is None else f"{name}.{key}@{k}"] = float(value)
    return found
