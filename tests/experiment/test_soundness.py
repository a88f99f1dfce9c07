"""Invariant 6: a run that ends with status 0 has trained soundly."""

import json
from pathlib import Path

import numpy as np
import pytest

import p2prec
from p2prec.cli.main import main

CASES = Path(__file__).with_name("cases")
SMALL = {"actors": 0, "data": {"users": 60, "items": 200}, "neighbors.count": 10}
TOPOLOGIES = pytest.mark.parametrize("topology", ["p2p", "federated"])


def own(name):
    (file,) = (path for path in CASES.glob("*.py") if f"class {name}(" in path.read_text())
    return f"{file}:{name}"


@pytest.fixture
def run(tiny_settings):
    return lambda settings=(), **more: p2prec.run(tiny_settings(dict(settings)), **more)


@pytest.mark.parametrize("attack", ["none", "pamn"])
def test_a_diverged_run_fails_and_so_does_its_cell(tmp_path, attack):
    settings = SMALL | {"attack": attack, "training.weight_decay": 1, "rounds": 10}
    with pytest.raises(
        p2prec.RunError, match=r"NCF failed at peer '\d+' in .*diverged.*weight_decay"
    ):
        p2prec.run(settings, out=tmp_path / "run")
    assert not (tmp_path / "run" / "summary.json").exists()
    assert {cell.state for cell in p2prec.sweep(settings, tmp_path / "sweep")} == {"failed"}


def test_a_run_that_diverges_while_under_attack_is_not_put_down_to_the_attack(run):
    settings = {"attack": "pamn", "defense": own("Slowly")}
    with pytest.raises(p2prec.RunError, match=r"in round [2-6]: .*without the attack too"):
        run(settings)


@TOPOLOGIES
@pytest.mark.parametrize("attack", ["none", "explicit-boost"])
@pytest.mark.parametrize(
    ("role", "name", "reason"),
    [
        ("defense", "NanLoss", "gradient of its loss"),
        ("defense", "NanMessage", "message that it sends"),
        ("defense", "WideMessage", "wrong shape"),
        ("model", "NanScores", "ranks items"),
        ("model", "InfiniteScores", "ranks items"),
        ("model", "NanGradient", "diverged|NaN"),
        ("defense", "DropAll", "every benign message was dropped"),
        ("defense", "WeighNone", "every benign message was dropped"),
        ("defense", "ZeroRows", "every benign message was dropped"),
        ("defense", "Exit", "SystemExit"),
    ],
)
def test_a_faulty_method_is_named_with_peer_and_round(run, topology, attack, role, name, reason):
    where = r"(peer '\d+'|the server).* in (warm-up|rounds? \d)"
    with pytest.raises(p2prec.RunError, match=f"{name} failed at {where}.*({reason})"):
        run({"topology": topology, "attack": attack, role: own(name)})


@pytest.mark.parametrize("attack", ["none", "pamn"])
@pytest.mark.parametrize(
    ("role", "name", "reason"),
    [
        ("neighbors", "NanRule", "signature holds NaN"),
        ("neighbors", "NanSimilarity", "similarity is NaN"),
        ("neighbors", "Nobody", "ever had a sender"),
        ("defense", "RefuseAll", "ever had a sender"),
        ("defense", "AssignNone", "ever had a sender"),
        ("defense", "Amplify", "diverged.*Amplify"),
    ],
)
def test_so_is_one_that_only_runs_between_peers(run, attack, role, name, reason):
    with pytest.raises(p2prec.RunError, match=reason) as raised:
        run({"attack": attack, role: own(name)})
    assert name in str(raised.value)


@TOPOLOGIES
@pytest.mark.parametrize(
    "extreme",
    [
        {"network.loss": 1},
        {"network.loss": 1, "defense": "multi-krum"},
        {"neighbors.count": 0},
        {"network.offline": 0.999},
        {"network.delay": 1000},
        {"federated.clients": 1, "neighbors.count": 1, "defense": "krum"},
    ],
    ids=str,
)
def test_legal_extremes_still_run(run, topology, extreme):
    assert run({"topology": topology, "attack": "pamn"} | extreme).summary["wrecked"] == 0


def test_peers_that_a_defense_never_lets_listen_are_counted(run):
    notes = run(defense=own("DeafIfOdd")).summary["notes"]
    assert "The defense dropped every benign message to 6 peers." in notes


def test_so_are_those_that_never_get_a_list(run):
    notes = run(defense=own("RefuseIfOdd")).summary["notes"]
    assert "5 benign peers never had a sender in their lists." in notes


@pytest.mark.parametrize("name", ["RefuseAll", "DropAll"])
def test_peers_without_the_defense_do_not_hide_that_it_isolates(run, name):
    with pytest.raises(p2prec.RunError, match=f"{name} failed"):
        run({"defense": {"name": own(name), "adoption": 0.5}})


def test_an_attack_that_cuts_everyone_off_has_wrecked_them(run):
    settings = {"topology": "federated", "attack": own("Wreck"), "defense": own("FollowLoud")}
    assert run(settings | {"federated.clients": 12}).summary["wrecked"] == 9


def test_decay_that_overshoots_fails_even_a_short_run(run):
    with pytest.raises(p2prec.RunError, match="diverged"):
        run({"rounds": 1, "training": {"warmup": 0, "weight_decay": 0.5}})


def test_poison_that_arrives_after_the_attack_has_stopped_is_still_poison(run, monkeypatch):
    # Every message waits as long as it may.
    monkeypatch.setattr(
        "p2prec.protocol.transport.uniforms", lambda *key: np.full(len(key[-1]), 0.99)
    )
    settings = {"attack": {"name": own("Wreck"), "start": 1, "stop": 1}, "network.delay": 2}
    assert run(settings).summary["wrecked"] > 0


def test_huge_equal_weights_give_the_plain_mean(run):
    plain = run(defense=own("WeighHeavily"))
    assert plain.recommendations == run().recommendations


def test_an_attack_whose_messages_cannot_be_read_is_marked(run, tmp_path):
    run(attack=own("Garble"), out=tmp_path)
    assert "Garble (malformed messages)" in p2prec.report(tmp_path).text


@pytest.mark.parametrize("defense", ["none", "docs/examples/reputation.py:Reputation"])
@pytest.mark.parametrize("size", [1e6, 1e18])
def test_an_attack_that_wrecks_its_victims_is_a_marked_result(run, tmp_path, defense, size):
    defense = defense.replace("docs", str(Path(__file__).parents[2] / "docs"))
    settings = {"attack": {"name": own("Wreck"), "size": size}, "defense": defense}
    result = run(settings, out=tmp_path / "run")
    assert 0 < result.summary["wrecked"] == result.rounds[-1]["wrecked"] <= 9
    assert "wrecked" in p2prec.report(tmp_path / "run").text
    assert run(settings | {"defense": "clip"}).summary["wrecked"] == 0


def test_a_wrecked_server_takes_every_client_with_it(run):
    settings = {"topology": "federated", "attack": own("Wreck"), "training.table_optimizer": "sgd"}
    assert run(settings).summary["wrecked"] == 9


def test_a_plugin_that_exits_costs_its_own_cell_only(tiny_settings, tmp_path, capsys):
    grid = tiny_settings({}) | {"grid": {"defense": [own("Exit"), "clip"]}}
    assert [cell.state for cell in p2prec.sweep(grid, tmp_path / "a")] == ["done", "failed", "done"]
    tiny = ["--actors", "0", "--set", "data.users=12", "--out", str(tmp_path / "b")]
    assert main(["run", *tiny, "--defense", own("Exit")]) == 1
    assert "Exit failed" in capsys.readouterr().err


def test_equal_scores_carry_no_information_from_ids():
    settings = {"actors": 0, "rounds": 1, "data": str(CASES / "score-ties"), "evaluation.k": 1}
    results = [p2prec.run(settings, model=own("Flat"), seed=seed) for seed in range(5)]
    unseen = results[0].summary["items"] - 1
    assert np.mean([each.metrics["recall@1"] for each in results]) < 3 / unseen + 0.1
    assert p2prec.run(settings, model=own("Flat")).recommendations == results[0].recommendations


def test_a_target_that_everyone_has_is_said_to_be_left_out(tmp_path):
    rows = [f"u{user},i{item}\n" for user in range(9) for item in (0, *range(user + 1, user + 8))]
    (tmp_path / "clicks.csv").write_text("user,item\n" + "".join(rows))
    data = {"source": tmp_path / "clicks.csv", "min_interactions": 1}
    result = p2prec.run(data=data, actors=0, rounds=1, attack={"targets": ["i0", "i15"]})
    assert [note for note in result.summary["notes"] if "target" in note] == [
        "Every benign user already has the target 'i0', so ER leaves it out."
    ]


def test_the_best_round_is_never_one_before_the_attack(run):
    settings = {"topology": "federated", "data.users": 60, "evaluation.every": 3, "rounds": 24}
    settings |= {"training.table_step": 0.5, "training.user_step": 0.5}
    early = run(settings).summary["reported_round"]
    late = run(settings | {"attack": {"name": "gaussian", "start": 23}})
    assert early < 23
    assert late.summary["reported_round"] == 24


@pytest.mark.parametrize(
    "setting",
    [
        "model.layers=[100000,100000]",
        "model=sasrec model.length=2000000000",
        "data.items=2000000000",
    ],
)
def test_sizes_past_a_limit_are_refused(setting, tmp_path, capsys):
    options = [word for each in setting.split() for word in ("--set", each)]
    assert main(["run", "--actors", "0", "--out", str(tmp_path), *options]) == 2
    assert "limit" in capsys.readouterr().err


@TOPOLOGIES
def test_every_hook_can_record(run, tmp_path, topology):
    settings = {"topology": topology, "attack": own("Diarist"), "defense": own("Clerk")}
    result = run(settings | {"federated.clients": 12}, out=tmp_path)
    expected = {"Diarist.share": 1, "Diarist.plan": 3.5, "Diarist.craft": 3, "Clerk.loss": 4}
    expected |= {"Clerk.send": 5, "Clerk.accepts": 6, "Clerk.filter": 7, "Clerk.aggregate": 8}
    if topology == "p2p":
        expected |= {"Diarist.signature": 9, "Diarist.observe": 10, "Clerk.assign": 11}
    found = dict(result.summary["measurements"])
    # The attack's messages alone have one row. Only the evaluator can tell whose they were.
    assert found.pop("Clerk.one row.hostile") == 1 and found.pop("Clerk.one row.benign") == 0
    assert found.pop("Clerk.suspicion.hostile") == -1 > found.pop("Clerk.suspicion.benign")
    assert found == expected
    lines = map(json.loads, (tmp_path / "rounds.jsonl").read_text().splitlines())
    assert [line["measurements"]["Diarist.plan"] for line in lines] == [1, 2, 3, 4, 5, 6]
    p2prec.report(tmp_path)
    assert "measurement,Diarist.plan,1,3.5" in (tmp_path / "report" / "results.csv").read_text()


def test_recorded_values_depend_on_neither_the_actors_nor_a_resume():
    p2prec.testing.check(own("Clerk"), {"attack": own("Diarist")})


@TOPOLOGIES
def test_random_suspicion_scores_at_chance(topology):
    settings = {"topology": topology, "attack": {"name": "random", "fraction": 0.1}, "rounds": 40}
    found = p2prec.run(SMALL | settings, defense=own("Noise")).summary["detection"]
    assert found["auc"] == pytest.approx(0.5, abs=0.06)
    assert found["detected"] == found["falsely_detected"] == found["false_positive_rate"] == 0


def test_a_banned_neighbour_counts_as_dropped_in_every_round(run):
    settings = {"neighbors": "ring", "attack.fraction": 0, "defense": own("BanZero")}
    found = run(settings).summary["detection"]
    # Four peers pass over peer 0 to fill their lists of four.
    assert found["false_positive_rate"] == 4 / (12 * 4 + 4)


def test_a_later_defense_does_not_overwrite_the_scores_of_an_earlier(run):
    settings = {"attack": own("Diarist"), "defense": f"{own('Clerk')}+{own('Noise')}"}
    found = run(settings).summary["detection"]
    assert found["auc.Clerk"] == 1 > found["auc.Noise"]


def test_bounded_earns_no_detection_by_refusing_unlisted_senders():
    found = p2prec.run(SMALL, attack="pamn", defense="bounded", rounds=6).summary["detection"]
    assert (found["unlisted_true_positive_rate"], found["detected"], found["auc"]) == (1, 0, 0.5)
