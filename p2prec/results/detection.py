"""How well the defenses tell who is hostile, in figures that mean the same for every defense.

All is measured on the links into benign receivers. Senders outside a receiver's list are kept
apart: only adversaries push messages, so refusing those takes no skill.
"""

from dataclasses import dataclass, field

import numpy as np

from p2prec.receipts import Links

ALARM_SHARE = 0.05
"""Of each round's benign links, the most suspicious so many are flagged."""


@dataclass
class Detection:
    """Running totals. In a pair of them, the benign one comes first."""

    peers: int
    judged: bool = False
    """Whether a defense has scored or dropped anyone."""

    links: np.ndarray = field(default_factory=lambda: np.zeros((2, 2), np.int64))
    """[listed][hostile]."""

    dropped: np.ndarray = field(default_factory=lambda: np.zeros((2, 2), np.int64))
    aucs: dict[str, list[float]] = field(default_factory=dict)
    """By figure: its sum over the hostile links, and their number."""

    senders: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """(4, 2 * peers): links, flags, the first round, and the round since which most are flagged."""

    def observe(
        self, round: int, links: Links, hostile: np.ndarray, suspicions: dict[str, np.ndarray]
    ) -> None:
        """`suspicions` has each scoring defense's score for every link, or NaN."""
        kind = 2 * links.listed + hostile
        self.links += np.bincount(kind, links.copies, 4).astype(int).reshape(2, 2)
        self.dropped += np.bincount(kind, links.copies * links.dropped, 4).astype(int).reshape(2, 2)
        self.judged |= bool(suspicions) or bool(links.dropped.any())
        hostile, scores = hostile[links.listed], {n: s[links.listed] for n, s in suspicions.items()}
        links = links.where(links.listed)
        benign = links.copies * ~hostile
        above, width = _places(verdicts(links.dropped, list(scores.values())), benign)
        self._add_auc("auc", above, width, benign)
        for name, own in scores.items() if len(scores) > 1 else ():
            known = ~np.isnan(own)
            self._add_auc(f"auc.{name}", *_places(own[known], benign[known]), benign[known])
        flags = ((ALARM_SHARE * (benign.sum() + hostile) - above) / width).clip(0, 1)
        self._add_flags(round, links.senders + self.peers * hostile, flags, links.copies)

    def _add_auc(self, name: str, above: np.ndarray, width: np.ndarray, benign: np.ndarray) -> None:
        if count := int(benign.sum()):
            totals = self.aucs.setdefault(name, [0.0, 0])
            totals[0] += float((count - above - (width - 1) / 2)[benign == 0].sum()) / count
            totals[1] += int((benign == 0).sum())

    def _add_flags(
        self, round: int, senders: np.ndarray, flags: np.ndarray, copies: np.ndarray
    ) -> None:
        if not self.senders.size:
            self.senders = np.zeros((4, 2 * self.peers))
        count, flagged, first, since = self.senders
        heard = np.flatnonzero(links := np.bincount(senders, copies, len(count)))
        count[heard] += links[heard]
        # In whole millionths, so that the order of the links cannot change a sum.
        flagged[heard] += np.bincount(senders, np.rint(1e6 * flags) * copies, len(count))[heard]
        first[heard] = np.where(first[heard], first[heard], round)
        mostly = flagged[heard] > 5e5 * count[heard]
        since[heard] = np.where(since[heard], since[heard], round) * mostly

    def summary(self) -> dict[str, float | None] | None:
        """None if the defenses neither scored nor dropped anyone."""
        if not self.judged:
            return None
        figures = {"auc": None} | {name: _ratio(*totals) for name, totals in self.aucs.items()}
        for listed, prefix in (1, ""), (0, "unlisted_"):
            for hostile, name in (1, "true_positive_rate"), (0, "false_positive_rate"):
                figures[prefix + name] = _ratio(
                    self.dropped[listed, hostile], self.links[listed, hostile]
                )
        figures["unlisted_share"] = _ratio(self.links[0, 1], self.links[:, 1].sum())
        names = (
            ("falsely_detected", "rounds_to_false_detection"),
            ("detected", "rounds_to_detection"),
        )
        for (share, delay), (count, _, first, since) in zip(
            names, np.split(self.senders, 2, axis=1), strict=True
        ):
            caught = since > 0
            figures[share] = _ratio(caught.sum(), (count > 0).sum())
            figures[delay] = _ratio((since - first + 1)[caught].sum(), caught.sum())
        return figures


def verdicts(dropped: np.ndarray, suspicions: list[np.ndarray]) -> np.ndarray:
    """One score for a whole chain. Dropped links come above kept ones, and each kind goes by the
    highest rank that any defense gave it. An unscored link is the worst of the dropped, or the
    best of the kept."""
    rank = np.full(len(dropped), np.nan)
    for scores in suspicions:
        known = ~np.isnan(scores)
        above, width = _places(scores[known], np.ones(known.sum(), np.int32))
        rank[known] = np.fmax(rank[known], 1 - (above + width / 2) / known.sum())
    return 2.0 * dropped + np.where(np.isnan(rank), dropped, rank)


def _places(scores: np.ndarray, benign: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many benign links score above each link, and how many equal it, itself included.

    `benign` is how many an entry stands for: 0 for a hostile link, which is always single.
    """
    levels, level = np.unique(scores, return_inverse=True)
    equal = np.bincount(level, benign, len(levels))
    return (equal.sum() - equal.cumsum())[level], equal[level] + (benign == 0)


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
