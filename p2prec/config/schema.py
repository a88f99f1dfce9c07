"""Every setting of a run, with the defaults of the peer-to-peer recipe."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from p2prec.data.settings import DataSettings
from p2prec.protocol.settings import Network, Training
from p2prec.settings import Settings


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _count_or_word(value: Any) -> Any:
    if value in ("auto", "per-user"):
        return value
    if isinstance(value, bool) or not str(value).isdecimal():
        raise ValueError("should be auto, per-user or a whole number from 0 up")
    return int(value)


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class Choice(Settings):
    """A section that names methods. Its other keys in a config are their settings."""

    methods: dict[str, dict[str, Any]] = Field(default_factory=dict, exclude=True)
    """The settings of each method chosen, by its label."""


class ModelChoice(Choice):
    name: str = "ncf"
    """A model from `p2prec list`, or `file.py:Class`."""


class AttackChoice(Choice):
    name: str = "none"
    """An attack from `p2prec list`, or `file.py:Class`."""

    fraction: float = Field(0.01, ge=0, lt=1)
    """The share of users compromised; at least one, unless this is 0 and there is no attack."""

    targets: Names = ()
    """Ids of the items to promote. If empty, they are drawn from the least popular tenth."""

    target_count: int = Field(1, ge=1)
    """How many targets to draw."""

    target_seed: int | None = None
    """The seed of that draw. Unset: the run's."""

    start: int = Field(1, ge=1)
    """The first round of the attack."""

    stop: int | None = Field(None, ge=1)
    """Its last round. Unset: the run's last."""

    sees_signatures: bool = False
    """Give the adversaries every benign signature, which real ones would not have."""


class DefenseChoice(Choice):
    name: str = "none"
    """A defense from `p2prec list`, or `file.py:Class`. `a+b` chains two."""


class NeighborChoice(Choice):
    name: str = "history"
    """A neighbour rule from `p2prec list`, or `file.py:Class`."""

    count: int = Field(50, ge=0)
    """Senders in each peer's list."""

    refresh_every: int = Field(5, ge=1)
    """Rounds between two assignments."""

    spares: int = Field(50, ge=0)
    """Further candidates, which replace the neighbours that a defense refuses."""

    accept_unlisted: bool = True
    """Whether a peer also takes messages from senders outside its list."""


class Federated(Settings):
    clients: int = Field(50, ge=1)
    """Clients drawn each round."""

    weigh_by_examples: bool = True
    """Whether the server's mean weighs an upload by its client's number of training items."""


class Evaluation(Choice):
    k: int = Field(20, ge=1, le=10_000)
    """Length of the recommended lists."""

    every: int = Field(1, ge=0)
    """Rounds between two measurements of progress; 0 for none."""

    sample: int = Field(256, ge=0)
    """Users measured for progress; 0 for all. The final figures always cover all benign users."""

    report: Literal["last", "best"] = "last"
    """Report the test score after the last round, or at the round of best validation recall."""

    metrics: Names = ()
    """Further metrics, each as `file.py:Class`."""


class Checkpoint(Settings):
    every: int | None = Field(None, ge=0)
    """Rounds between checkpoints; 0 for none. Unset: by the clock, at under 10% of the time."""


class StorageSettings(Settings):
    precision: Literal["float32", "float16"] | None = None
    """Of the peers' stored tables. Unset: float16 if they exceed 8 GB in float32."""

    memory_gb: float | None = Field(None, gt=0)
    """The most memory to use on each node. Unset: what is free."""

    folder: str | None = None
    """Where tables go that memory cannot hold. Unset: /var/tmp."""


class Config(Settings):
    topology: Literal["p2p", "federated"] = "p2p"
    """Peers that talk to each other, or clients and a server."""

    preset: Literal["recipe", "paper"] = "recipe"
    """Whose defaults to use: ours, or the PAMN paper's read literally."""

    rounds: int = Field(30, ge=1)
    """Rounds of exchange, warm-up not counted."""

    seed: int = Field(0, ge=0, lt=2**63)
    """Decides every random draw."""

    actors: Annotated[int | Literal["auto", "per-user"], BeforeValidator(_count_or_word)] = "auto"
    """Ray actors that host users: auto (one per core), per-user, a number, or 0 for no Ray."""

    address: str | None = None
    """HOST:PORT of a Ray cluster to join. Unset: a private one starts on this machine."""

    device: Literal["cpu", "cuda"] = "cpu"
    """Only cpu is implemented."""

    data: DataSettings
    model: ModelChoice
    training: Training
    neighbors: NeighborChoice
    federated: Federated
    attack: AttackChoice
    defense: DefenseChoice
    network: Network
    evaluation: Evaluation
    checkpoint: Checkpoint
    storage: StorageSettings

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        attack, data, evaluation = self.attack, self.data, self.evaluation
        problems = {
            "device=cuda is not available: this version runs on the CPU only. Use --device cpu.": (
                self.device == "cuda"
            ),
            f"attack.start is {attack.start}, but the attack ends with round "
            f"{min(attack.stop or self.rounds, self.rounds)}. Lower it.": (
                attack.start > min(attack.stop or self.rounds, self.rounds)
            ),
            f"network.join_round is {self.network.join_round}, after the last round. Lower it.": (
                self.network.late > 0 and self.network.join_round > self.rounds
            ),
            "--address needs Ray actors, so actors cannot be 0. Remove one of the two.": (
                self.address is not None and self.actors == 0
            ),
            "evaluation.report=best chooses a round by validation items, and there are none. "
            "Set data.validation_items, or evaluation.report=last.": (
                evaluation.report == "best" and not (data.validation_items or data.validation_share)
            ),
            "storage.precision=float16 is for peers' tables that take plain steps; it does not "
            "work with Adam or a server. Use float32.": (
                self.storage.precision == "float16" and not self.half_precision_works
            ),
        }
        for message, found in problems.items():
            if found:
                raise ValueError(message)
        return self

    @property
    def half_precision_works(self) -> bool:
        return self.topology == "p2p" and self.training.table_optimizer == "sgd"

    def to_dict(self) -> dict[str, Any]:
        """As it is written to config.toml: every value, with a table for each method."""
        values = self.model_dump(mode="json", exclude_none=True)
        for name, section in self:
            if isinstance(section, Choice):
                values[name] |= section.methods
        return values

    def with_values(self, section: str, **values: Any) -> Self:
        """A copy with some values of one section replaced."""
        return self.model_copy(update={section: getattr(self, section).model_copy(update=values)})
