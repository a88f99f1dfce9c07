"""NCF's kernels pass over the units that are zero for a whole block of rows."""

import numpy as np
import pytest
import torch

from p2prec.kernels import ncf

WIDTHS = np.array([16, 48, 32, 16])
PAIRS = torch.arange(250), torch.arange(500).reshape(250, 2) * 7 % 250


def parameters(idle):
    """A share of each layer's units is switched off by its bias; others by the drifting items."""
    rng = np.random.default_rng(0)
    parts = []
    for inputs, outputs in (32, 48), (48, 32), (32, 16):
        parts += [rng.normal(0, 0.3, inputs * outputs), -50.0 * (rng.random(outputs) < idle)]
    items = rng.normal(0, 0.05, (250, 16)) + np.linspace(-1, 1, 250)[:, None]
    local = rng.normal(0, 0.3, 16), np.concatenate([*parts, rng.normal(0, 0.3, 16)]), items
    return [torch.tensor(part, dtype=torch.float32) for part in local]


@pytest.mark.parametrize("idle", [0, 0.4, 0.9, 1])
@pytest.mark.parametrize("pointwise", [False, True])
def test_passing_over_idle_units_changes_no_bit(idle, pointwise):
    def results(user, network, items):
        scores = ncf.scores(WIDTHS, user.numpy(), network.numpy(), items.numpy())
        gradient = ncf.gradient(WIDTHS, (user, network, items), *PAIRS, pointwise)
        return [part.numpy().tobytes() for part in (scores, *gradient)]

    user, network, items = parameters(idle)
    bias = 32 * 48
    network[bias] = -50
    skipping = results(user, network, items)
    # A huge bias on a unit that is off anyway makes the kernel compute every unit.
    network[bias] = -ncf._TAME
    assert results(user, network, items) == skipping


@pytest.mark.parametrize("part", [0, 1, 2], ids=["user", "network", "items"])
@pytest.mark.parametrize("pointwise", [False, True])
def test_a_diverged_model_shows_in_its_gradient_though_every_unit_is_idle(part, pointwise):
    local = parameters(1)
    local[part].view(-1)[700 % local[part].numel()] = torch.nan
    assert any(slope.isnan().any() for slope in ncf.gradient(WIDTHS, local, *PAIRS, pointwise))
