"""What the files of a run folder must hold. They may be damaged, or a stranger's."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt

Scores = dict[str, FiniteFloat]


class _Attack(BaseModel):
    name: str
    targets: list[str]


class _Training(BaseModel):
    start: str


class _Transport(BaseModel):
    offline: float
    late: float


class _Evaluation(BaseModel):
    metrics: list[str]
    k: int | Annotated[list[int], Field(min_length=1)] = 20
    report: str = "last"


class StoredSettings(BaseModel):
    """Those that a run's identity depends on to make sense of the others."""

    topology: Literal["p2p", "federated"]
    seed: int
    attack: _Attack
    training: _Training
    network: _Transport
    evaluation: _Evaluation
    data: dict[str, Any]
    defense: dict[str, Any]
    model: dict[str, Any]
    neighbors: dict[str, Any]
    storage: dict[str, Any]


class RunRecord(BaseModel):
    """run.json."""

    settings: StoredSettings
    data: str
    edges: str | None
    plugins: dict[str, str]
    code: dict[str, str] = {}
    engine: str = ""


class Source(BaseModel):
    name: str
    synthetic: bool


class _Messages(BaseModel):
    malformed: int


class _Seconds(BaseModel):
    total: float
    round: float


class Summary(BaseModel):
    """summary.json, as far as p2prec reads it."""

    data: Source
    users: int
    items: int
    topology: str
    model: str
    attack: str
    defense: str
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
    messages: _Messages
    seconds: _Seconds
    peak_memory_mb: int
    measurements: dict[str, FiniteFloat | None] | None = None
    wrecked: NonNegativeInt | None = None
    """None in format 1, which did not count them, nor the rows of recommendations.csv."""

    recommendations: int | None = None
    accounts: str = "compromised"
    knowledge: list[str] = []
    reach: FiniteFloat | None = None
    bytes_per_peer_round: FiniteFloat | None = None
    popular_validation: Scores = {}
    groups: dict[str, Scores] = {}
    per_target: dict[str, Scores] = {}
