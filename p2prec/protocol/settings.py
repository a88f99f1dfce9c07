"""Settings of local training and of the emulated network."""

from typing import Annotated, Literal

from pydantic import Field

from p2prec.settings import OnlyIf, Settings

_NORMAL_START = OnlyIf(lambda training: training["start"] == "normal")


class Training(Settings):
    negatives: int = Field(4, ge=1, le=1000)
    """Negatives for each positive."""

    fresh_negatives: bool = True
    """Whether they are drawn anew for each pass, or once for the whole run."""

    warmup: int = Field(5, ge=0)
    """Steps that a peer takes on its own gradient before the first round."""

    table_optimizer: Literal["sgd", "adam"] = "sgd"
    """Adam gives every touched row the same step, which hides how many neighbours agree."""

    table_step: float = Field(5.0, gt=0)
    """Step size of the item table."""

    network_step: float = Field(0.001, ge=0)
    """Adam's step size for the network."""

    user_step: float = Field(0.001, ge=0)
    """Adam's step size for the user vector."""

    step_decay: float = Field(0.96, gt=0, le=1)
    """The three step sizes are multiplied by this after each round."""

    weight_decay: float = Field(0.0, ge=0)
    """L2 penalty. The owner of a parameter adds it, so that messages stay sparse."""

    own_gradient: bool = True
    """Whether a peer adds its own gradient to its senders'. Equation 1 as printed does not."""

    start: Literal["normal", "xavier"] = "normal"
    """Vectors start normal with the deviations below, or Xavier-uniform."""

    table_deviation: Annotated[float | None, _NORMAL_START] = Field(None, ge=0)
    """Of the starting item table, which is the same for every peer. Unset: 0.01; but 0.001 where
    users have under 40 training items and under 2% of all, since their few votes drown in more."""

    user_deviation: Annotated[float, _NORMAL_START] = Field(0.3, ge=0)
    """Of the starting user vector."""

    same_user_start: bool = True
    """Whether all users start from one vector, so that their gradients point the same way."""


class TransportSettings(Settings):
    precision: Literal["bfloat16", "float32"] = "bfloat16"
    """Of the values in a message. bfloat16 halves the bytes, and rounds by at most 0.4%."""

    rows: Literal["touched", "own"] = "touched"
    """Send every row of the gradient, or only those of the sender's own items."""

    loss: float = Field(0.0, ge=0, le=1)
    """The chance that a message is lost, for each recipient apart."""

    delay: int = Field(0, ge=0, le=1000)
    """Each message arrives from 0 to this many rounds late, uniformly."""

    offline: float = Field(0.0, ge=0, lt=1)
    """The share of the time that a peer neither sends, receives nor trains."""

    offline_rounds: Annotated[int, OnlyIf(lambda own: own["offline"])] = Field(3, ge=1)
    """Length of one spell offline or online."""

    late: float = Field(0.0, ge=0, lt=1)
    """The chance that a peer is absent until `join_round`."""

    join_round: Annotated[int, OnlyIf(lambda own: own["late"])] = Field(11, ge=1)
    """The round in which the late peers join. Neighbours are refreshed then."""
