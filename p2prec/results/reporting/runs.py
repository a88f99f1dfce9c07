"""One run as the report sees it. The folder may be a stranger's, so all of it is validated."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, FiniteFloat

from p2prec.errors import InputError
from p2prec.results.folder import RunFolder, checked
from p2prec.results.reporting.statistics import UNBOUNDED, Bounds
from p2prec.results.schemas import Scores, Summary

NONE = "none"
"""The attack of a clean run, and the defense of an undefended one."""

DRAW = "attack.target_seed"
"""Runs that differ in this alone are averaged."""

KINDS = {
    "test": "metrics",
    "validation": "validation",
    "last round": "last_round",
    "popular": "popular",
    "popular validation": "popular_validation",
    "detection": "detection",
    "detection (format 1)": "old_detection",
    "measurement": "measurements",
    "run": "overall",
}
"""Each kind of measure, with its attribute of `ReportedSummary`."""

GROUP = "group "
"""Before a group's name, in the kind of its measures."""

_SHARE = re.compile(r"(recall|precision|hit|sampled_hit|ndcg|er)@\d+|reach")

State = Literal["done", "failed", "not run"]


class Measure(NamedTuple):
    kind: str
    name: str

    @property
    def bounds(self) -> Bounds:
        """0 and 1 for a share. Of a user's own metric or measurement nothing is known."""
        if self.kind.startswith("detection"):
            share = not self.name.startswith("rounds")
        else:
            share = self.kind != "measurement" and bool(_SHARE.fullmatch(self.name))
        return (0.0, 1.0) if share else UNBOUNDED


class ReportedSummary(Summary):
    format: int
    old_detection: dict[str, FiniteFloat | None] | None = None

    def model_post_init(self, _: Any) -> None:
        # Format 1 has other definitions under the same names, so the two must never be averaged.
        if self.format == 1:
            self.old_detection, self.detection = self.detection, None

    @property
    def overall(self) -> dict[str, float | None]:
        ranks = [own["rank"] for own in self.per_target.values() if "rank" in own]
        return {
            "reach": self.reach,
            "target_rank": fmean(ranks) if ranks else None,
            "seconds": self.seconds.total,
            "seconds_per_round": self.seconds.round,
            "kb_per_peer_round": self.bytes_per_peer_round and self.bytes_per_peer_round / 1000,
        }

    @property
    def advantages(self) -> list[str]:
        """What its attacker has beyond compromised users' own view."""
        given = ["fake accounts"] * (self.accounts == "fake") + self.knowledge
        return list(dict.fromkeys(given + ["sees signatures"] * self.sees_signatures))

    @property
    def misfired(self) -> bool:
        """Whether adversaries sent what no peer can read. From a benign peer, that is a wreck."""
        return self.messages.malformed > 0 and not self.wrecked


class Preparation(BaseModel):
    """The `data` settings that filter and split."""

    sample_users: int | None = None
    min_rating: float | None = None
    min_interactions: int = 0
    split: Literal["random", "given", "last"]
    test_share: float | None = None
    validation_share: float = 0
    validation_items: int = 0
    seed: int | None = None


class ReportedConfig(BaseModel):
    data: Preparation
    model: dict[str, Any]
    attack: dict[str, Any]
    defense: dict[str, Any]
    training: dict[str, Any] = {}
    neighbors: dict[str, Any] = {}
    federated: dict[str, Any] = {}
    network: dict[str, Any] = {}


class MeasuredRound(BaseModel):
    round: int
    metrics: Scores | None = None
    validation: Scores | None = None


@dataclass(frozen=True)
class Run:
    folder: Path
    attack: str
    defense: str
    variant: str
    """Its values on the other axes, in words."""

    seed: int
    state: State = "not run"
    error: str = ""
    summary: ReportedSummary | None = None
    values: dict[Measure, float] = field(default_factory=dict)
    rounds: list[MeasuredRound] = field(default_factory=list)
    config: ReportedConfig | None = None
    draw: str = ""
    """Its value of `DRAW`, if it has one."""


def most_wrecked(runs: Iterable[Run]) -> int | None:
    """The most benign peers wrecked in one of them. None if none of them counted."""
    counts = [run.summary.wrecked for run in runs if run.summary]
    return max((count for count in counts if count is not None), default=None)


def variant_name(values: dict[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in values.items())


def variant_values(name: str) -> dict[str, str]:
    """Undoes `variant_name`. A value may be a method with settings of its own, in brackets."""
    parts = re.split(r", (?=[\w.-]+=)(?![^(]*\))", name) if name else []
    return {key: value for key, _, value in (part.partition("=") for part in parts)}


def read_run(
    folder: Path, attack: str, defense: str, variant: str, seed: int, draw: str = ""
) -> Run:
    """A run that cannot be read counts as failed, so that it hides no other."""
    run, failure = Run(folder, attack, defense, variant, seed, draw=draw), folder / "failure.txt"
    try:
        if RunFolder(folder).finished:
            summary = checked(ReportedSummary, RunFolder(folder).summary(), folder / "summary.json")
            config = checked(ReportedConfig, RunFolder(folder).config(), folder / "config.toml")
            run = replace(run, summary=summary, config=config, rounds=_rounds(folder))
            return replace(run, state="done", values=_values(summary))
        if failure.is_file():
            return replace(run, state="failed", error=failure.read_text("utf-8", "replace").strip())
    except (InputError, OSError) as error:
        return replace(run, state="failed", error=str(error))
    return run


def _values(summary: ReportedSummary) -> dict[Measure, float]:
    kinds = {kind: getattr(summary, key) or {} for kind, key in KINDS.items()}
    kinds |= {GROUP + name: scores for name, scores in summary.groups.items()}
    return {
        Measure(kind, name): value
        for kind, scores in kinds.items()
        for name, value in scores.items()
        if value is not None
    }


def _rounds(folder: Path) -> list[MeasuredRound]:
    path = folder / "rounds.jsonl"
    lines = path.read_bytes().splitlines() if path.is_file() else []
    # Few of a federated run's thousands of rounds are measured, and only those hold a `name@k`.
    return [checked(MeasuredRound, line, path) for line in lines if b"@" in line]
