"""The specification of a run: every setting, validated, with the methods that it names."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, InstanceOf, PositiveInt, model_validator

from p2prec.config.plugins import Plugin
from p2prec.data.settings import DataSettings
from p2prec.interfaces import Attack, Defense, Model
from p2prec.interfaces.metric import Metric
from p2prec.protocol.exchange import Exchange, NeighborChoice
from p2prec.protocol.federated import Federated, FederatedSettings
from p2prec.protocol.settings import Training, TransportSettings
from p2prec.protocol.topology import Topology
from p2prec.settings import Choice, File, Incidental, Layer, OnlyIf, Settings

PROTOCOLS: dict[str, type[Topology]] = {"p2p": Exchange, "federated": Federated}
"""By the value of `topology`."""

_ATTACKED = OnlyIf(lambda attack: attack["name"] != "none")
_UNNAMED = OnlyIf(lambda attack: not attack.get("adversaries"))
_DRAWN = OnlyIf(lambda attack: not attack["targets"])


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _count_or_word(value: Any) -> Any:
    if value in ("auto", "per-user"):
        return value
    if isinstance(value, bool) or not str(value).isdecimal():
        raise ValueError("should be auto, per-user or a whole number from 0 up")
    return int(value)


def _lengths(value: Any) -> Any:
    texts = list(dict.fromkeys(map(str, _listed(value))))
    if not (texts and all(text.isdecimal() and 1 <= int(text) <= 10_000 for text in texts)):
        raise ValueError("should be a whole number from 1 to 10000, or a list such as [20,5]")
    return tuple(map(int, texts)) if len(texts) > 1 else int(texts[0])


def kept_length(k: int | Sequence[int]) -> int:
    """Of the lists that a run keeps, under this `evaluation.k`."""
    return max(100, *_listed(k))


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class ModelChoice(Choice[Model]):
    name: str = "ncf"
    """A model from `p2prec list`, or `file.py:Class`."""


class AttackChoice(Choice[Attack]):
    name: str = "none"
    """An attack from `p2prec list`, or `file.py:Class`."""

    fraction: Annotated[float, _UNNAMED] = Field(0.01, ge=0, lt=1)
    """Adversaries as a share of the real users; at least one, unless this is 0 with no attack."""

    accounts: Literal["compromised", "fake"] = "compromised"
    """Whether the adversaries are real users, or accounts that the attacker adds."""

    adversaries: Names = ()
    """Ids of the compromised users, in place of a drawn `fraction`."""

    targets: Names = ()
    """Ids of the items to promote. If empty, they are drawn from `target_band`."""

    target_band: Annotated[Literal["cold", "middle", "popular"], _DRAWN] = "cold"
    """The least popular tenth of the items, the tenth around the median, or the most popular."""

    spared: Annotated[Names, _DRAWN] = ()
    """Ids of items that are never drawn as targets. `p2prec tune` spares the reported ones."""

    target_count: Annotated[int, _DRAWN] = Field(1, ge=1)
    """How many targets to draw."""

    target_seed: Annotated[int | None, _DRAWN] = None
    """The seed of that draw. Unset: the run's."""

    start: Annotated[int, _ATTACKED] = Field(1, ge=1)
    """The first round of the attack."""

    stop: Annotated[int | None, _ATTACKED] = Field(None, ge=1)
    """Its last round. Unset: the run's last."""

    sees_signatures: Annotated[bool, _ATTACKED] = False
    """Give the adversaries every benign signature, which real ones would not have."""

    sees_popularity: Annotated[bool | None, _ATTACKED] = None
    """Tell them how many users have trained on each item. Unset: if the attack assumes it."""

    public_share: Annotated[float | None, _ATTACKED] = Field(None, ge=0, le=1)
    """The share of training interactions that they know. Unset: what the attack assumes."""


class DefenseChoice(Choice[Defense]):
    name: str = "none"
    """A defense from `p2prec list`, or `file.py:Class`. `a+b` chains two."""

    adoption: Annotated[float, OnlyIf(lambda own: own["name"] != "none")] = Field(1.0, ge=0, le=1)
    """The share of benign peers that run it. A server always does."""


class Evaluation(Choice[Metric]):
    k: Annotated[int | tuple[int, ...], BeforeValidator(_lengths), Incidental()] = 20
    """Length of the recommended lists, or several. The first leads: progress is measured by it."""

    test: bool = True
    """If false, no test score is computed or stored, and all are on validation items."""

    sampled: Annotated[bool, Incidental()] = False
    """Add `sampled_hit@10`: HR@10 of one held-out item among 99 seeded negatives."""

    groups: Annotated[dict[str, Names], Incidental()] = Field(default_factory=dict)
    """Ids of users who get results of their own, as in `evaluation.groups.NAME=[7,12]`."""

    every: int = Field(1, ge=0)
    """Rounds between two measurements of progress; 0 for none."""

    sample: int = Field(256, ge=0)
    """Users measured for progress; 0 for all. The final figures always cover all benign users."""

    report: Literal["last", "best"] = "last"
    """Report the test score after the last round, or at the round of best validation recall."""

    metrics: Annotated[Names, Incidental()] = ()
    """Further metrics, each as `file.py:Class`."""

    keep_state: bool = False
    """Keep every peer's final state, for `p2prec.peer`. It takes as much disk as a checkpoint."""

    keep_messages: Names = ()
    """Ids of peers, or `server`, whose received messages are kept with the final state."""

    message_rounds: Annotated[tuple[PositiveInt, ...], BeforeValidator(_listed)] = ()
    """The rounds of those messages. If empty, all; for a server they must be named."""

    @property
    def lengths(self) -> tuple[int, ...]:
        return tuple(_listed(self.k))


SCORING = "k", "sampled", "groups", "metrics"
"""The settings of `evaluation` that only score a run, and so can be applied once it is done."""


class CheckpointSettings(Settings):
    every: Annotated[int | None, Incidental()] = Field(None, ge=0)
    """Rounds between checkpoints; 0 for none. Unset: by the clock, at under 10% of the time."""


class StorageSettings(Settings):
    precision: Literal["float32", "float16"] | None = None
    """Of the peers' stored tables. Unset: float16 if they exceed 8 GB in float32."""

    rows: int | None = Field(None, ge=0)
    """Item rows that a peer keeps beside its own; 0 for all. Unset: 1,024 where whole tables would
    exceed 8 GB in float32, and 512 above 60,000 users."""

    memory_gb: Annotated[float | None, Incidental()] = Field(None, gt=0)
    """The most memory to use on each node. Unset: what is free."""

    folder: Annotated[str | None, File()] = None
    """Where tables go that memory cannot hold. Unset: /var/tmp."""


class Spec(Settings):
    topology: Literal["p2p", "federated"] = "p2p"
    """Peers that talk to each other, or clients and a server."""

    preset: Literal["recipe", "paper"] = "recipe"
    """Whose defaults to use: ours, or the PAMN paper's read literally."""

    rounds: int = Field(30, ge=1)
    """Rounds of exchange, warm-up not counted."""

    seed: int = Field(0, ge=0, lt=2**63)
    """Decides every random draw."""

    actors: Annotated[
        int | Literal["auto", "per-user"], BeforeValidator(_count_or_word), Incidental()
    ] = "auto"
    """Ray actors that host users: per-user, a number, or 0 for no Ray. auto is one per core, but
    runs a sweep's cells side by side, and a light federated run in one process."""

    address: Annotated[str | None, Incidental()] = None
    """HOST:PORT of a Ray cluster to join. Unset: a private one starts on this machine."""

    device: Literal["cpu", "cuda"] = "cpu"
    """Only cpu is implemented."""

    data: DataSettings
    model: ModelChoice
    training: Training
    neighbors: NeighborChoice
    federated: FederatedSettings
    attack: AttackChoice
    defense: DefenseChoice
    network: TransportSettings
    evaluation: Evaluation
    checkpoint: CheckpointSettings
    storage: StorageSettings
    plugins: tuple[InstanceOf[Plugin], ...] = Field((), exclude=True)

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        attack, data, evaluation = self.attack, self.data, self.evaluation
        problems = {
            "storage.rows needs plain steps on the table, since Adam keeps moments for every row. "
            "Set storage.rows=0, or training.table_optimizer=sgd.": (
                bool(self.storage.rows)
                and self.protocol.peers_own_tables
                and not self.half_precision_works
            ),
            "attack.adversaries names real users, so attack.accounts cannot be fake. Remove one.": (
                bool(attack.adversaries) and attack.accounts == "fake"
            ),
            "A server gets too many messages to keep all. Set evaluation.message_rounds.": (
                bool(evaluation.keep_messages and not evaluation.message_rounds)
                and not self.protocol.peers_own_tables
            ),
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
    def protocol(self) -> type[Topology]:
        return PROTOCOLS[self.topology]

    @property
    def half_precision_works(self) -> bool:
        return self.protocol.peers_own_tables and self.training.table_optimizer == "sgd"

    def to_dict(self) -> Layer:
        """As it is written to config.toml: every value, with a table for each method."""
        values = self.model_dump(mode="json", exclude_none=True)
        for name, section in self:
            if isinstance(section, Choice):
                for label, method in section.methods.items():
                    values[name][label] = method.model_dump(mode="json", exclude_none=True)
        return values

    def with_values(self, section: str, **values: Any) -> Self:
        """A copy with some values of one section replaced."""
        return self.model_copy(update={section: getattr(self, section).model_copy(update=values)})


SECTIONS: dict[str, type[Settings]] = {
    name: field.annotation
    for name, field in Spec.model_fields.items()
    if isinstance(field.annotation, type) and issubclass(field.annotation, Settings)
}


def ignored(topology: str, key: str) -> bool:
    """Whether the dotted `key` has no effect under this topology, being another protocol's."""
    own = PROTOCOLS[topology]
    others = (other.section for other in PROTOCOLS.values() if other is not own)
    return any(f"{key}.".startswith(f"{name}.") for name in (*own.ignores, *others))
