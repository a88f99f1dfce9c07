"""Rounds on a GPU against the same rounds on the CPU."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from p2prec import Defense, Model, RunError
from p2prec.protocol.ranking import Question

# Rounding a message to bfloat16 would turn the last bit of a sum into 0.4% of a value.
# And Adam would turn the last bit of a slope of zero, which BPR gives some biases, into a step.
EXACT = {"network.precision": "float32", "rounds": 3, "model.loss_type": "cross-entropy"}
SASREC = {"model": {"name": "sasrec", "sasrec": {"dim": 8, "length": 6, "heads": 2}}}
LONG = {"data": {"items": 200, "mean_interactions": 50}}
# After one step, user vectors can be equal but for rounding, whose direction PAMN would follow.
PAMN = {"attack": "pamn", "training.warmup": 4}
CASES = [
    {},
    LONG,
    {
        "model.loss_type": "bpr",
        "training": {"fresh_negatives": False, "network_step": 0, "user_step": 0},
    },
    {"model.name": "mf", "model.loss_type": "bpr"},
    {"model.name": "lightgcn"},
    SASREC,
    PAMN | {"defense": "ucsu"},
    LONG | {"attack": "hub", "defense": {"name": "ucsu", "ucsu": {"most_rows": 5}}},
    {"defense": {"name": "ucsu", "adoption": 0.5, "ucsu": {"clipping": "row", "limit": 0.01}}},
    {"defense": {"name": "ucsu", "ucsu": {"share_of": "items", "adaptive_on": "applied"}}},
    {"defense": {"name": "ucsu+clip", "clip": {"limit": 0.02, "network": True}}},
    {"defense": {"name": "ucsu", "ucsu": {"keep_rest": True}}},
    {"attack": "membership", "defense": "bounded"},
    {"attack": "lie", "defense": "clip+fl-wbc"},
    PAMN | {"storage.rows": 7, "defense": "ucsu"},
    LONG | {"storage.rows": 20, "training.weight_decay": 0.01},
    {"training": {"table_optimizer": "adam", "table_step": 0.01, "weight_decay": 0.01}},
    {"training.own_gradient": False, "network.loss": 0.7},
    {"network": {"loss": 0.6, "delay": 1, "offline": 0.2, "late": 0.3, "join_round": 2}},
    {"network.rows": "own"},
    {"neighbors": "sign", "attack": {"name": "pamn", "accounts": "fake"}},
    {"topology": "federated", "model.name": "ncf", "attack": "cluster", "defense": "union+clip"},
    {"topology": "federated"} | SASREC,
]


def both(stage, settings, **methods):
    return [stage(settings | {"device": device}, **methods) for device in ("cpu", "cuda")]


def trained(seated):
    """Each learner's scores of all items, and its vectors."""
    everyone, items = np.arange(len(seated.plan.population)), seated.plan.data.items
    question = Question(5, scored=np.tile(np.arange(items), (len(everyone), 1)))
    found = [seated.topology.recommend(seated.round, everyone, question)[0].scores]
    for learner in map(seated.learner, everyone.tolist()):
        found += [learner.user.values, learner.parameters.table.read().numpy()]
    return found


@pytest.mark.parametrize("settings", CASES, ids=str)
def test_it_trains_as_the_cpu_does(stage, settings):
    runs = both(stage, EXACT | settings)
    for cpu, gpu in zip(*(seated.play(3) for seated in runs), strict=True):
        assert gpu.counts == cpu.counts and not gpu.breakdowns
        assert np.array_equal(gpu.links, cpu.links)
    for cpu, gpu in zip(*map(trained, runs), strict=True):
        assert_allclose(gpu, cpu, rtol=2e-3, atol=2e-4)


@pytest.mark.parametrize("rows", [0, 30])
def test_half_precision_is_rounded_as_on_the_cpu(stage, rows):
    runs = both(stage, {"storage": {"precision": "float16", "rows": rows}})
    cpu, gpu = (seated.play(1) and seated.learner(0).parameters.table.read() for seated in runs)
    assert (gpu == gpu.half()).all() and (gpu == cpu).float().mean() > 0.9


@pytest.mark.parametrize(
    "settings",
    [
        LONG | {"attack": "pamn", "defense": "ucsu"},
        LONG | {"storage.rows": 20, "defense": "clip"},
        {"attack": "pamn", "defense": "median", "network.delay": 1},
        # A CPU rounds a tensor's last few values in another way, unless they fill its vectors.
        {
            "topology": "federated",
            "federated.clients": 8,
            "model.name": "sasrec",
            "model.length": 8,
        },
    ],
    ids=str,
)
def test_one_digest_however_the_work_is_cut(stage, monkeypatch, settings):
    settings = settings | {"device": "cuda"}
    expected = stage(settings).finish()
    assert stage(settings, nodes=(0, 0, 1)).finish() == expected
    monkeypatch.setattr("p2prec.protocol.gpu.block.STEP_BYTES", 1)
    monkeypatch.setattr("p2prec.protocol.gpu.peers._LENT_BYTES", 1)
    assert stage(settings).finish() == expected


@pytest.mark.parametrize("settings", [{}, {"defense": "ucsu", "storage.rows": 9}], ids=str)
def test_a_default_round_takes_no_peer_off_the_gpu(stage, monkeypatch, settings):
    seated = stage(settings | {"device": "cuda"})
    monkeypatch.delattr("p2prec.gpu.tables.Adams.state")
    monkeypatch.delattr("p2prec.protocol.gpu.block.GpuBlock._bundle")
    seated.play(3)
    seated.topology.recommend(3, np.arange(12), Question(5))


class Plain(Model):
    def initial_network(self, rng):
        return {"weights": rng.uniform(0.5, 1, self.dim)}

    def score(self, user, network, items):
        return (items * network) @ (user * torch.linspace(1, 2, self.dim))


def test_a_model_in_plain_torch_trains_there_and_a_plain_defense_sees_cpu_tensors(stage):
    class Looking(Defense):
        def filter(self, peer, inbox):
            return inbox.weigh(torch.from_numpy(1 + inbox.dot(peer.gradient).numpy() ** 2))

    runs = both(stage, EXACT, model=Plain(), defenses=[Looking()])
    assert runs[1].party(0).block._trains.all()
    for cpu, gpu in zip(*(seated.play(3) and trained(seated) for seated in runs), strict=True):
        assert_allclose(gpu, cpu, rtol=2e-3, atol=2e-4)


def test_a_model_that_fails_there_is_named(stage):
    class Branching(Plain):
        def score(self, user, network, items):
            return items @ user if user.sum() > 0 else -items @ user

    with pytest.raises(RunError, match="Branching failed at a block of peers on the GPU in warm"):
        stage({"device": "cuda"}, model=Branching())


@pytest.mark.parametrize(
    "settings",
    [
        {"training.table_step": 1e9},
        {"training.table_step": 1e9, "storage.rows": 5},
        {"training.user_step": 1e4},
        {"training.network_step": 1e4},
    ],
    ids=str,
)
def test_the_same_peers_diverge(stage, settings):
    runs = both(stage, settings | {"training.warmup": 0})
    cpu, gpu = (seated.play(1)[0].breakdowns for seated in runs)
    assert gpu == cpu != {}


def test_a_message_that_is_not_finite_reaches_nobody(stage):
    runs = both(stage, EXACT)
    for seated in runs:
        seated.learner(3).user.values[0] = np.nan
    cpu, gpu = (seated.play(1)[0] for seated in runs)
    assert gpu.counts == cpu.counts and gpu.counts["malformed"] > 0 and [*gpu.breakdowns] == [3]
