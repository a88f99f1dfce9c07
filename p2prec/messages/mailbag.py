"""An inbox without a run: for trying a rule on numbers of one's own."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from p2prec.messages.bundle import Bundle, MessageFormat, Messages, Outbox
from p2prec.messages.gradient import Gradient
from p2prec.messages.inbox import Inbox
from p2prec.precision import Precision


def inbox_of(gradients: Sequence[Gradient], items: int, precision: str = "float32") -> Inbox:
    """An inbox of the given gradients, from senders 0, 1, 2 and so on."""
    network = max(len(gradient.network) for gradient in gradients)
    format = MessageFormat(items, gradients[0].values.shape[1], network, Precision[precision])
    bundles: list[Bundle] = []
    outbox = Outbox(format, lambda bundle: bundles.append(copy(bundle)))
    well_formed = [outbox.add(sender, gradient) for sender, gradient in enumerate(gradients)]
    outbox.flush()
    return Inbox.of(Messages(bundles, format), np.flatnonzero(well_formed))
