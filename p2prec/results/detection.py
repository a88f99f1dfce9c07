"""Joins what defenses made of each message with the truth, which only the evaluator knows."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

_ALARM_QUANTILE = 0.95


def auc(hostile: np.ndarray, benign: np.ndarray) -> float:
    """The chance that a hostile score is above a benign one, ties counting half."""
    benign = np.sort(benign)
    below, not_above = (np.searchsorted(benign, hostile, side) for side in ("left", "right"))
    return float((below + not_above).mean() / (2 * len(benign)))


@dataclass
class Detection:
    """Running totals over the messages that benign receivers got while the attack was on."""

    messages: list[int] = field(default_factory=lambda: [0, 0])
    """Benign, then hostile."""

    dropped: list[int] = field(default_factory=lambda: [0, 0])
    scored: bool = False
    auc_sum: float = 0.0
    auc_weight: int = 0
    first_heard: dict[int, int] = field(default_factory=dict)
    caught: dict[int, int] = field(default_factory=dict)

    def observe(
        self,
        round: int,
        senders: np.ndarray,
        hostile: np.ndarray,
        dropped: np.ndarray,
        suspicion: np.ndarray,
    ) -> None:
        for kind, mask in enumerate((~hostile, hostile)):
            self.messages[kind] += int(mask.sum())
            self.dropped[kind] += int((dropped & mask).sum())
        known = ~np.isnan(suspicion)
        self.scored |= bool(known.any())
        # Without scores, the verdict itself is the score.
        scores = suspicion if known.any() else dropped.astype(np.float32)
        known = ~np.isnan(scores)
        bad, good = scores[known & hostile], scores[known & ~hostile]
        flagged = dropped[hostile]
        if len(bad) and len(good):
            self.auc_sum += auc(bad, good) * len(bad)
            self.auc_weight += len(bad)
            if not any(self.dropped):
                flagged = scores[hostile] > np.quantile(good, _ALARM_QUANTILE, method="higher")
        adversaries, which = np.unique(senders[hostile], return_inverse=True)
        shares = np.bincount(which, flagged) / np.bincount(which)
        for adversary, share in zip(adversaries.tolist(), shares, strict=True):
            self.first_heard.setdefault(adversary, round)
            if share >= 0.5:
                self.caught.setdefault(adversary, round)

    def summary(self) -> dict[str, float | None] | None:
        """None if the defense neither scored nor dropped anyone."""
        if not (self.scored or any(self.dropped)):
            return None
        delays = [round - self.first_heard[who] + 1 for who, round in self.caught.items()]
        return {
            "auc": _ratio(self.auc_sum, self.auc_weight),
            "false_positive_rate": _ratio(self.dropped[0], self.messages[0]),
            "true_positive_rate": _ratio(self.dropped[1], self.messages[1]),
            "detected": _ratio(len(self.caught), len(self.first_heard)),
            "rounds_to_detection": _ratio(sum(delays), len(delays)),
        }


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
