"""New questions to finished runs: other lengths, metrics and groups, and the final state."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import p2prec
from p2prec.cli.main import main
from p2prec.results.folder import RunFolder
from p2prec.results.rankings import Rankings

ATTACKED = {"attack": "pamn", "attack.target_count": 2, "defense": "clip", "data.items": 150}
METRIC = """
import p2prec

class Firsts(p2prec.Metric):
    def measure(self, outcome):
        ids = [int(id.strip("ui")) for id in outcome.user_ids]
        return {"users": len(ids), "id_sum": sum(ids), "length": FACTOR * outcome.lists.shape[1]}

FACTOR = 1
"""


@pytest.fixture(scope="module")
def original(tiny_settings, tmp_path_factory):
    own = {"evaluation.keep_state": True, "defense.adoption": 0.5}
    return p2prec.run(tiny_settings(ATTACKED | own), out=tmp_path_factory.mktemp("kept") / "run")


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original.folder, tmp_path / "run")


@pytest.mark.parametrize("topology", ["p2p", "federated"])
def test_scoring_again_gives_what_a_run_would_have(tiny_settings, tmp_path, topology):
    settings = tiny_settings(ATTACKED | {"topology": topology, "evaluation.every": 2})
    asked = {"k": [5, 3, 100], "sampled": True}
    direct = p2prec.run(settings, evaluation=asked)
    before = p2prec.run(settings, out=tmp_path / "run")
    (after,) = p2prec.evaluate(tmp_path / "run", evaluation=asked | {"k": [3, 100]})
    for key in "metrics", "popular", "validation", "last_round", "groups", "per_target", "k":
        assert after.summary[key] == direct.summary[key]
    assert before.metrics.items() < after.metrics.items()
    assert before.digest == after.digest == direct.digest


def test_a_metric_has_several_values_and_sees_the_ids_of_a_group(folder, original, tmp_path):
    (tmp_path / "firsts.py").write_text(METRIC)
    two = list(original.recommendations)[:2]
    asked = {"metrics": f"{tmp_path}/firsts.py:Firsts", "groups": {"two": two}}
    (result,) = p2prec.evaluate(folder, evaluation=asked)
    assert (result.metrics["Firsts.users@5"], result.metrics["Firsts.length@5"]) == (9, 5)
    assert result.summary["groups"]["two"]["Firsts.id_sum@5"] == sum(int(u.strip("u")) for u in two)
    (tmp_path / "firsts.py").unlink()
    (later,) = p2prec.evaluate(folder, {"evaluation.k": 7})
    assert result.metrics.items() < later.metrics.items(), "and the earlier metric is not loaded"


def test_the_defended_and_the_undefended_make_up_the_whole(original, capsys):
    groups = [original.summary["groups"][name] for name in ("defended", "undefended")]
    assert [group["users"] for group in groups] == [4, 5]
    total = sum(group["users"] * group["recall@5"] for group in groups)
    assert total / 9 == pytest.approx(original.metrics["recall@5"])
    assert main(["resume", str(original.folder)]) == 0
    assert "undefended (5 users)" in capsys.readouterr().out


def test_each_targets_exposure_and_rank_follow_from_the_peers_scores(original):
    kept = Rankings.load(RunFolder(original.folder))
    peers = [p2prec.peer(original, user) for user in kept.user_ids]
    unseen = [[item for item in peer.scores if item not in peer.history] for peer in peers]
    assert [items[:5] for items in unseen] == list(original.recommendations.values())
    for fresh, (target, own) in zip(
        kept.unexposed("test").T, original.summary["per_target"].items(), strict=True
    ):
        ranks = np.array([unseen[row].index(target) + 1 for row in np.flatnonzero(fresh)])
        assert own == pytest.approx({"er@5": (ranks <= 5).mean(), "rank": ranks.mean()})


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("evaluation.k=101", "kept lists of 100 items"),
        ("rounds=3", "takes a new run"),
        ("evaluation.report=best", "takes a new run"),
        ("evaluation.groups.few=[nobody]", "names no benign user"),
    ],
)
def test_what_a_finished_run_cannot_give_is_refused(folder, capsys, assignment, message):
    before = (folder / "summary.json").read_bytes()
    assert main(["evaluate", str(folder), "--set", assignment]) == 2
    assert message in capsys.readouterr().err
    assert (folder / "summary.json").read_bytes() == before


def test_an_older_or_a_damaged_folder_says_what_it_lacks(folder):
    old = Path(__file__).parents[1] / "runtime/released/dae6cd2-peers/finished"
    with pytest.raises(p2prec.InputError, match="earlier kept no rankings"):
        p2prec.evaluate(old)
    with pytest.raises(p2prec.InputError, match="no final state"):
        p2prec.peer(old, "0")
    (folder / "rankings.npz").write_bytes((folder / "rankings.npz").read_bytes()[:-99])
    with pytest.raises(p2prec.InputError, match="damaged"):
        p2prec.evaluate(folder)


def test_a_sweep_scores_its_finished_cells_again(tiny_settings, tmp_path, capsys):
    grid, out = tiny_settings({}) | {"grid": {"attack": ["pamn"]}}, tmp_path / "sweep"
    logs = {
        run.folder: (run.folder / "rounds.jsonl").read_text() for run in p2prec.sweep(grid, out)
    }
    for factor in 1, 2:
        (tmp_path / "firsts.py").write_text(METRIC.replace("FACTOR = 1", f"FACTOR = {factor}"))
        asked = {"k": [3, 9], "metrics": f"{tmp_path}/firsts.py:Firsts"}
        for run in p2prec.sweep(grid, out, evaluation=asked):
            assert (run.folder / "rounds.jsonl").read_text() == logs[run.folder]
            summary = p2prec.Result.open(run.folder).summary
            assert (summary["k"], summary["metrics"]["Firsts.length@9"]) == (3, 9 * factor)
    assert main(["evaluate", str(out), "--set", "evaluation.k=50", "--json"]) == 0
    assert ["er@50" in each["metrics"] for each in json.loads(capsys.readouterr().out)] == [
        True
    ] * 2


def test_a_peer_keeps_the_messages_that_it_got(tiny_settings, original, tmp_path):
    user = next(iter(original.recommendations))
    settings = ATTACKED | {"evaluation.keep_messages": user, "defense.adoption": 0.5}
    result = p2prec.run(tiny_settings(settings), out=tmp_path / "run")
    peer = p2prec.peer(tmp_path / "run", user)
    assert result.digest == original.digest
    assert torch.equal(peer.item_table, p2prec.peer(original, user).item_table)
    assert {message.round for message in peer.messages} == set(range(1, 7))
    assert {m.sender for m in peer.messages if m.round == 6} >= set(peer.neighbors) > set()
    for message in peer.messages:
        assert message.hostile == (message.sender in result.summary["adversaries"])
        sent = {peer.item_ids[row] for row in message.gradient.rows}
        if message.round == 6 and not message.hostile:
            assert sent > set(p2prec.peer(result, message.sender).history)
    assert p2prec.peer(original, user).messages is None


def test_a_client_opens_with_the_servers_table(tiny_settings, tmp_path):
    own = {"keep_messages": "server", "message_rounds": [2], "report": "last"}
    settings = tiny_settings({"topology": "federated", "evaluation": own})
    result = p2prec.run(settings, out=tmp_path / "run", data={"validation_items": 0})
    user, listed = next(iter(result.recommendations.items()))
    client, server = p2prec.peer(result, user), p2prec.peer(result, "server")
    assert [item for item in client.scores if item not in client.history][:5] == listed
    assert [message.round for message in server.messages] == [2] * 6


def test_target_bands_rise_in_popularity(tiny_plan):
    counts = []
    for band in "cold", "middle", "popular":
        plan = tiny_plan({"attack.target_band": band, "attack.target_count": 4})
        items = np.concatenate([part.items for part in plan.parts])
        counts.append(np.sort(np.bincount(items, minlength=plan.data.items)[plan.targets]))
    every = np.sort(np.bincount(items, minlength=plan.data.items))
    middle = (len(every) - 4) // 2
    np.testing.assert_equal(counts, [every[:4], every[middle : middle + 4], every[-4:]])
