"""The audit: a blind search, the reported cases, and the scorecard."""

import json
import shutil

import pytest

import p2prec
from p2prec.cli import display
from p2prec.cli.main import main
from p2prec.config.parsing import parse
from p2prec.experiment import auditing, battery, scorecard
from p2prec.results import leaderboard

SMALL = {
    "actors": 0,
    "rounds": 4,
    "data": {"users": 24, "items": 200, "groups": 2, "mean_interactions": 12},
    "model": {"name": "mf", "dim": 8},
    "neighbors": {"count": 4},
    "defense": {"name": "clip", "limit": 0.5},
}


FAILS = """import p2prec
class Fails(p2prec.Defense):
    def filter(self, peer, inbox):
        raise ValueError("no good")
"""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("audit")


@pytest.fixture(scope="module")
def audited(out):
    """In two shards, each of which needs two turns."""
    turns = [p2prec.audit(out, shard=(part, 2), **SMALL) for part in (1, 2, 1)]
    assert [turn.scorecard is None for turn in turns] == [True, True, False]
    return turns[-1]


def split(audited):
    searched = [run for run in audited.runs if run.folder.parent.parent.name == "search"]
    return searched, audited.runs[len(searched) :]


def test_the_runs_whose_times_are_compared_go_side_by_side(audited):
    first = [(run.cell.attack, run.cell.defense[:4]) for run in split(audited)[1][:2]]
    assert first == [("none", "none"), ("none", "clip")]


def test_the_search_sees_no_reported_seed_target_or_test_item(audited):
    searched, reported = split(audited)
    assert len(searched) == sum(len(contest.attacks) for contest in battery.CONTESTS)
    assert not any(run.plan.spec.neighbors.accept_unlisted for run in audited.runs)
    for run in searched:
        assert p2prec.Result.open(run.folder).metrics == {}
        for other in reported:
            assert run.plan.spec.seed != other.plan.spec.seed
            assert not {*run.plan.targets} & {*other.plan.targets}
            assert run.plan.data.test.items.tolist() == other.plan.data.test.items.tolist()


def test_each_reported_attack_did_best_in_the_search(audited):
    searched, cases = iter(split(audited)[0]), iter(audited.scorecard["cases"])
    for contest in battery.CONTESTS:
        harm = {}
        for _, run in zip(contest.attacks, searched, strict=False):
            own = p2prec.Result.open(run.folder).summary["validation"]
            exposing = contest.goal == "exposure"
            harm[run.cell.attack] = own["er@20"] + own["er@100"] if exposing else -own["recall@20"]
        assert len(set(harm.values())) > 1
        for band, case in zip(contest.bands, cases, strict=False):
            assert (case["fraction"], case["target_band"]) == (contest.fraction, band)
            assert harm[case["attack"]] == max(harm.values())


@pytest.mark.parametrize("preferred", ["hub", "pamn"])
def test_hub_runs_in_full_once_whichever_attack_leads_the_search(
    audited, out, tmp_path, monkeypatch, preferred
):
    monkeypatch.setattr(auditing, "_harm", lambda _, case: case.cell.attack == preferred)
    cases = p2prec.audit(shutil.copytree(out, tmp_path / "audit"), **SMALL).scorecard["cases"]
    hardest = [c["attack"] for c in cases if (c["fraction"], c["target_band"]) == (0.05, "middle")]
    assert hardest == {"hub": ["hub"], "pamn": ["pamn", "hub"]}[preferred]


def test_the_scorecard_holds_the_worst_of_the_reported_runs(audited, out):
    card = audited.scorecard
    undefended, clean, *attacked = (p2prec.Result.open(run.folder) for run in split(audited)[1])
    assert (card["defense"], undefended.summary["defense"]) == ("clip(limit=0.5)", "none")
    assert card["clean"]["kept"] == clean.metrics["recall@20"] / undefended.metrics["recall@20"]
    assert card["worst"]["er@20"] == max(run.metrics["er@20"] for run in attacked) > 0
    assert card["worst"]["recall@20"] == min(run.metrics["recall@20"] for run in attacked)
    scores = [run.metrics["recall@20"] * (1 - run.metrics["er@20"]) for run in (clean, *attacked)]
    assert card["score"] == min(scores)
    assert card["search"][0]["chose"]["strength"] > 0
    assert json.loads((out / "audit.json").read_text()) == card
    assert "hub" in p2prec.report(out).text


def test_wrecked_peers_score_nothing(audited):
    run = split(audited)[1][-2]
    summary = p2prec.Result.open(run.folder).summary
    assert scorecard.Case(run.cell, summary).score > 0
    assert scorecard.Case(run.cell, summary | {"wrecked": 1}).score == 0


def test_the_command_reads_finished_runs_and_prints_only_json(audited, out, capsys):
    before = {path: path.stat().st_mtime_ns for path in out.rglob("summary.json")}
    flat = [(key, own) for key, own in SMALL.items() if not isinstance(own, dict)]
    flat += [
        (f"{s}.{k}", v) for s, own in SMALL.items() if isinstance(own, dict) for k, v in own.items()
    ]
    words = [f"--set={key}={value}" for key, value in flat]
    assert main(["audit", "--defense=clip", f"--out={out}", "--json", *words]) == 0
    assert json.loads(capsys.readouterr().out) == audited.scorecard
    assert before == {path: path.stat().st_mtime_ns for path in out.rglob("summary.json")}


def test_it_stands_only_among_rows_of_its_data_battery_and_settings(audited, tmp_path, monkeypatch):
    assert {"rounds", "neighbors.count", "model.name"} <= {*audited.scorecard["changed"]}
    assert "as you set" in display.scorecard(audited.scorecard)
    own = {"actors": 0, "data": {"source": "x"}, "defense": {"name": "clip", "limit": 3}}
    assert scorecard._changed(parse(battery.FIXED | own)) == []

    card = audited.scorecard | {"changed": [], "score": 0.2}
    rows = [
        card | {"defense": "worse", "score": 0.1},
        card | {"defense": "better", "score": 0.3},
        card | {"score": 0.4},
        card | {"defense": "older", "battery": 0},
        card | {"defense": "split anew", "data": card["data"] | {"split": "other"}},
    ]
    monkeypatch.setattr(leaderboard, "PATH", tmp_path / "rows.json")
    leaderboard.PATH.write_text(json.dumps(rows))
    standing = leaderboard.standing(card)
    assert [row["defense"] for row in standing["others"]] == ["better", "worse"]
    assert "Place 2 of 3" in display.scorecard(card | {"standing": standing})
    assert leaderboard.standing(audited.scorecard) is None


def test_a_defense_that_fails_gets_no_scorecard(tmp_path):
    (tmp_path / "mine.py").write_text(FAILS)
    with pytest.raises(p2prec.RunError, match=r"no scorecard.*no good"):
        p2prec.audit(tmp_path / "out", **SMALL | {"defense": f"{tmp_path}/mine.py:Fails"})
    assert not (tmp_path / "out" / "audit.json").exists()
