"""Estimates the memory that a run needs."""

import numpy as np

from p2prec.config.methods import Methods
from p2prec.config.schema import Config
from p2prec.runtime.placement import Footprint

_LARGEST_IN_FLOAT32 = 8e9
_OBJECT_BYTES = 4000
"""The Python objects of one user."""


def precision(config: Config, users: int, items: int, dim: int) -> str:
    """From the config and the data's size alone, so that every machine gets the same result."""
    if config.storage.precision is not None:
        return config.storage.precision
    large = 4 * users * items * dim > _LARGEST_IN_FLOAT32
    return "float16" if large and config.half_precision_works else "float32"


def footprint(config: Config, methods: Methods, lengths: np.ndarray, items: int) -> Footprint:
    """`lengths` is each user's number of training items."""
    users, dim, network = len(lengths), methods.model.dim, 4 * sum(methods.model.sizes)
    table, training = 4 * items * dim, config.training
    wire = 1.0 if config.network.precision == "float32" else 0.5

    def message_bytes(negatives: int, dense: bool, narrowing: float = wire) -> float:
        drawn = (items - lengths) * -np.expm1(-negatives * lengths / np.maximum(items - lengths, 1))
        rows = items if dense else float((lengths + drawn).mean())
        return 8 * rows + (4 * rows * dim + network) * narrowing

    extra = sum(defense.extra_negatives() for defense in methods.defenses)
    honest = message_bytes(training.negatives + extra, any(d.dense for d in methods.defenses))
    hostile = message_bytes(training.negatives, methods.attack is not None and methods.attack.dense)
    each = honest + config.attack.fraction * hostile
    # A defense that changes what is sent keeps the true gradient, and may remember the last.
    keeps = 2 * any(defense.overrides("send") for defense in methods.defenses)
    private = _OBJECT_BYTES + keeps * message_bytes(training.negatives + extra, False, 1.0)
    state = users * private + 30 * float(lengths.sum())
    banks = sum(defense.tables for defense in methods.defenses)

    if config.topology == "federated":
        probes = config.attack.fraction * users * honest * (methods.attack is not None)
        messages = min(config.federated.clients, users) * each + table + probes
        return Footprint(
            0, state + banks * table, messages, config.network.delay * messages, 8 * table
        )
    size = np.dtype(precision(config, users, items, dim)).itemsize
    moments = 2 * table * (training.table_optimizer == "adam")
    edges = 120 * min(config.neighbors.count, users)
    messages = users * each
    return Footprint(
        tables=users * (1 + banks) * items * dim * size,
        state=state + users * (3 * network + moments + edges),
        messages=messages,
        held=config.network.delay * messages,
        per_actor=8 * table,
    )
