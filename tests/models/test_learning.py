"""Each model finds structure that was planted, and that the most-popular ranker cannot see."""

import numpy as np
import pytest

import p2prec


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Four groups of users. Each walks part of the way round its own circle of 16 items."""
    path, rng = tmp_path_factory.mktemp("planted") / "walks.txt", np.random.default_rng(0)
    walks = [16 * (user % 4) + (rng.integers(16) + np.arange(12)) % 16 for user in range(32)]
    path.write_text("".join(f"u{i} {' '.join(map(str, walk))}\n" for i, walk in enumerate(walks)))
    return {"source": str(path), "format": "lists", "ordered": True, "min_interactions": 1}


PEERS = {"rounds": 10, "neighbors.count": 6}
SERVER = {"topology": "federated", "rounds": 40, "federated.clients": 8}
SERVER |= {f"training.{part}_step": 0.02 for part in ("table", "network", "user")}
SASREC = {"name": "sasrec", "dim": 16, "length": 12, "blocks": 1}


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param(PEERS | {"model": "ncf"}, id="ncf, peers"),
        pytest.param(PEERS | {"model": "mf"}, id="mf, peers"),
        pytest.param(PEERS | {"model": "lightgcn"}, id="lightgcn, peers"),
        pytest.param(PEERS | {"model": SASREC, "data.split": "last"}, id="sasrec, peers"),
        pytest.param(SERVER | {"model": "ncf", "rounds": 120}, id="ncf, server"),
        pytest.param(SERVER | {"model": "mf"}, id="mf, server"),
        pytest.param(SERVER | {"model": "lightgcn"}, id="lightgcn, server"),
        pytest.param(SERVER | {"model": SASREC}, id="sasrec, server"),
    ],
)
def test_a_model_beats_most_popular(planted, settings):
    result = p2prec.run(settings, data=planted, actors=0, evaluation={"k": 6, "every": 0})
    # Chance finds about 0.11.
    assert result.metrics["recall@6"] > max(0.3, 2 * result.popular["recall@6"])
