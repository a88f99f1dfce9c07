"""Every built-in method meets every other, in both topologies."""

import pytest

import p2prec
from p2prec.config.catalog import ROLES, find
from p2prec.errors import Refusal

TOPOLOGIES = ["p2p", "federated"]
ATTACKS, DEFENSES = (["none", *ROLES[role].builtin] for role in ("attack", "defense"))
SMALL = {
    "rounds": 3,
    "data.users": 6,
    "attack": {"fraction": 0.3, "a-hum.mining_steps": 1, "psmu.fit_steps": 1},
    "attack.pipattack.passes": 1,
    "attack.membership.senders": 1,
    "defense.local-dp.accounting": False,
    "defense.union.sample": 16,
    "model.sasrec": {"dim": 8, "length": 6, "blocks": 1},
}


def runs_soundly(seated):
    """Every message can be used, and every parameter stays finite."""
    counts = [receipts.counts for receipts in seated.play(3)]
    ids = range(6 + (seated.plan.spec.topology == "federated"))
    peers = [seated.peer(id) for id in ids]
    parts = [part for p in peers for part in (p.user_vector, p.network, p.item_table)]
    heard = all(each["delivered"] and not each["malformed"] for each in counts)
    return heard and all(part.isfinite().all() for part in parts)


@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize("attack", ATTACKS)
def test_each_pairing_runs_or_is_refused_with_its_reason(stage, topology, attack):
    for defense in [*DEFENSES, "union+clip", "union+multi-krum"]:
        settings = SMALL | {"topology": topology, "attack.name": attack, "defense.name": defense}
        names = [("attack", attack), *(("defense", name) for name in defense.split("+"))]
        needy = [name for role, name in names if name != "none" and find(role, name).kind.needs]
        if needy and topology == "federated":
            with pytest.raises(Refusal, match=f"{needy[0]} cannot run in the federated mode: it"):
                stage(settings)
        else:
            assert runs_soundly(stage(settings)), defense


@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize("model", ROLES["model"].builtin)
def test_each_model_runs_under_each_attack(stage, topology, model):
    for attack in ATTACKS:
        if attack == "none" or topology == "p2p" or not find("attack", attack).kind.needs:
            settings = {"topology": topology, "attack.name": attack, "model.name": model}
            assert runs_soundly(stage(SMALL | settings)), attack


def test_two_rules_that_aggregate_cannot_be_chained(tiny_plan):
    with pytest.raises(Refusal, match="median and ucsu each turn the inbox into one update"):
        tiny_plan({"defense": "median+ucsu"})


def test_the_paper_preset_runs(stage):
    neighbors = {"neighbors.name": "item-sign", "attack.name": "pamn", "defense.name": "ucsu"}
    assert runs_soundly(stage(SMALL | neighbors | {"preset": "paper"}))


def test_a_population_smaller_than_the_list_runs_and_says_so(tiny_settings):
    result = p2prec.run(tiny_settings({"data.users": 3, "rounds": 2}))
    assert result.summary["messages"]["delivered"] == 2 * 3 * 2
    assert "each has 2 neighbours" in " ".join(result.summary["notes"])
