"""One run as the report sees it. The folder may be a stranger's, so all of it is validated."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, FiniteFloat, ValidationError

from p2prec.errors import InputError
from p2prec.results.folder import RunFolder

NONE = "none"
"""The attack of a clean run, and the defense of an undefended one."""

Model = TypeVar("Model", bound=BaseModel)
Scores = dict[str, FiniteFloat]
State = Literal["done", "failed", "not run"]


class Measure(NamedTuple):
    kind: str
    """test, validation, last round, popular or detection."""

    name: str


class Source(BaseModel):
    name: str
    synthetic: bool


class Summary(BaseModel):
    data: Source
    users: int
    items: int
    topology: str
    model: str
    rounds: int
    reported_round: int
    k: int
    targets: list[str]
    adversaries: list[str]
    sees_signatures: bool
    metrics: Scores
    popular: Scores
    last_round: Scores
    validation: Scores | None
    detection: dict[str, FiniteFloat | None] | None
    digest: str


class Progress(BaseModel):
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
    summary: Summary | None = None
    values: dict[Measure, float] = field(default_factory=dict)
    progress: list[Progress] = field(default_factory=list)


def variant_name(values: dict[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in values.items())


def read_run(folder: Path, attack: str, defense: str, variant: str, seed: int) -> Run:
    """A run that cannot be read counts as failed, so that it hides no other."""
    names, failure = (folder, attack, defense, variant, seed), folder / "failure.txt"
    try:
        if RunFolder(folder).finished:
            summary = checked(Summary, RunFolder(folder).summary(), folder / "summary.json")
            return Run(*names, "done", "", summary, _values(summary), _progress(folder))
        if failure.is_file():
            return Run(*names, "failed", failure.read_text("utf-8", "replace").strip())
    except (InputError, OSError) as error:
        return Run(*names, "failed", str(error))
    return Run(*names)


def checked(kind: type[Model], content: Any, path: Path) -> Model:
    """`content` is what was read from `path`: parsed, or still as bytes of JSON."""
    try:
        read = kind.model_validate_json if isinstance(content, bytes) else kind.model_validate
        return read(content)
    except ValidationError as error:
        first = error.errors()[0]
    place = ".".join(map(str, first["loc"])) or "its content"
    raise InputError(f"{path} is damaged ({place}: {first['msg']}). Restore it, or run it again.")


def _values(summary: Summary) -> dict[Measure, float]:
    kinds = {
        "test": summary.metrics,
        "validation": summary.validation,
        "last round": summary.last_round,
        "popular": summary.popular,
        "detection": summary.detection,
    }
    return {
        Measure(kind, name): value
        for kind, scores in kinds.items()
        for name, value in (scores or {}).items()
        if value is not None
    }


def _progress(folder: Path) -> list[Progress]:
    path = folder / "rounds.jsonl"
    lines = path.read_bytes().splitlines() if path.is_file() else []
    # Few of a federated run's thousands of rounds are measured, and only those hold a `name@k`.
    return [checked(Progress, line, path) for line in lines if b"@" in line]
