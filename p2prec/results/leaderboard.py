"""The published audits, and where a scorecard stands among them."""

import json
from pathlib import Path
from typing import Any

PATH = Path(__file__).with_name("leaderboard.json")
"""Scorecards without their search. `experiments/leaderboard.py` writes it."""

Card = dict[str, Any]


def published() -> list[Card]:
    """Best first."""
    return sorted(json.loads(PATH.read_text(encoding="utf-8")), key=lambda card: -card["score"])


def comparable(one: Card, other: Card) -> bool:
    """Whether both met one battery, on one split of the same data, with the standard settings."""
    first, second = ((c["battery"], c["data"]["hash"], c["data"]["split"]) for c in (one, other))
    return first == second and not (one["changed"] or other["changed"])


def standing(card: Card) -> dict[str, Any] | None:
    """Its place from 1, and the published rows. None if no row can be compared with it."""
    rows = [row for row in published() if comparable(card, row)]
    if not rows:
        return None
    others = [row for row in rows if row["defense"] != card["defense"]]
    shown = "defense", "score", "clean", "worst"
    return {
        "place": 1 + sum(row["score"] > card["score"] for row in others),
        "of": 1 + len(others),
        "others": [{key: row[key] for key in shown} for row in others],
    }
