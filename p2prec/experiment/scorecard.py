"""From an audit's runs to its scorecard."""

import hashlib
from typing import Any, NamedTuple

from p2prec.config.grid import Cell
from p2prec.config.identity import leaves
from p2prec.config.parsing import parse
from p2prec.config.spec import Spec
from p2prec.data.dataset import Dataset
from p2prec.experiment import battery
from p2prec.results import leaderboard
from p2prec.results.folder import FORMAT

RECALL, ER = f"recall@{battery.K}", f"er@{battery.K}"


class Case(NamedTuple):
    cell: Cell
    summary: dict[str, Any]

    @property
    def scores(self) -> dict[str, float]:
        return self.summary["metrics"] or self.summary["validation"]

    @property
    def recall(self) -> float:
        """0 if the attack has wrecked peers, so that a broken run never reads as a good defense."""
        return 0.0 if self.summary["wrecked"] else self.scores[RECALL]

    @property
    def exposure(self) -> float:
        return self.scores.get(ER, 0.0)

    @property
    def score(self) -> float:
        return self.recall * (1 - self.exposure)

    def shown(self) -> dict[str, Any]:
        summary, own = self.summary, f"{self.summary['attack']}."
        return {
            "attack": self.cell.attack,
            "fraction": self.cell.variant["attack.fraction"],
            "target_band": self.cell.variant["attack.target_band"],
            "targets": summary["targets"],
            "seed": summary["seed"],
            RECALL: self.recall,
            ER: self.exposure,
            "wrecked": summary["wrecked"],
            "chose": {
                name.removeprefix(own): value
                for name, value in summary["measurements"].items()
                if name.startswith(own)
            },
            "digest": summary["digest"],
        }


def compile(
    spec: Spec,
    data: Dataset,
    undefended: Case,
    clean: Case,
    attacked: list[Case],
    searched: list[Case],
) -> dict[str, Any]:
    exposed = max(attacked, key=lambda case: case.exposure).shown()
    spoilt = min(attacked, key=lambda case: case.recall).shown()
    own, plain = clean.summary, undefended.summary
    card = {
        "format": FORMAT,
        "battery": battery.VERSION,
        "version": own["versions"]["p2prec"],
        "data": own["data"] | {"split": _split_hash(data)},
        "defense": _label(spec),
        "changed": _changed(spec),
        "score": min(case.score for case in (clean, *attacked)),
        "undefended": {RECALL: undefended.recall, ER: undefended.exposure},
        "clean": {
            RECALL: clean.recall,
            ER: clean.exposure,
            "kept": _ratio(clean.recall, undefended.recall),
        },
        "worst": {key: exposed[key] for key in (ER, "attack", "fraction", "target_band")}
        | {RECALL: spoilt[RECALL], "recall_attack": spoilt["attack"]},
        "cost": {
            "time": _ratio(own["seconds"]["round"], plain["seconds"]["round"]),
            "bytes": _ratio(own["bytes_per_peer_round"], plain["bytes_per_peer_round"]),
        },
        "cases": [case.shown() for case in attacked],
        "search": [case.shown() for case in searched],
    }
    return card | {"standing": leaderboard.standing(card)}


def _ratio(value: float, of: float) -> float | None:
    return value / of if of else None


def _label(spec: Spec) -> str:
    """Such as `clip(limit=0.5)+median`: with the settings that are not the defaults."""
    links = []
    for name, method in spec.defense.methods.items():
        own = method.model_dump(mode="json", exclude_defaults=True)
        words = ", ".join(f"{key}={value}" for key, value in own.items())
        links.append(f"{name}({words})" if words else name)
    return "+".join(links) or "none"


def _changed(spec: Spec) -> list[str]:
    """The settings, but for the data's and the defense's own, that are not the standard ones."""
    standard = {key: value for key, value, _ in leaves(parse(battery.FIXED).to_dict())}
    return [
        key
        for key, value, counts in leaves(spec.to_dict())
        if counts
        and value != standard.get(key)
        and (
            key == "defense.adoption" or key.partition(".")[0] not in ("data", "defense", "device")
        )
    ]


def _split_hash(data: Dataset) -> str:
    """The data's own hash covers its pairs, but not which of them are held out."""
    parts = [(part.lengths.tolist(), part.items.tolist()) for part in (data.train, data.test)]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
