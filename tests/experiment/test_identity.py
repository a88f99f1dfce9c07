"""One identity of a run, for resumes, checkpoints, sweeps and reports."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import p2prec
from p2prec.cli.main import main
from p2prec.config.identity import leaves
from p2prec.results.folder import RunFolder
from p2prec.version import code_hash, engine_version

PLUGINS = Path(__file__).with_name("cases") / "plugins.py"


class Stopping(p2prec.Progress):
    def round_done(self, record):
        if record["round"] == 5:
            raise KeyboardInterrupt


@pytest.fixture
def stopped(tiny_settings, tmp_path):
    def run(name="run", **settings):
        with pytest.raises(KeyboardInterrupt):
            saving = tiny_settings({"checkpoint.every": 2})
            p2prec.run(saving, out=tmp_path / name, progress=Stopping(), **settings)
        return tmp_path / name

    return run


@pytest.fixture
def grid(tiny_settings):
    return lambda axes, **base: tiny_settings(base) | {"grid": axes, "clean_runs": "none"}


def test_a_chain_and_its_reverse_are_two_cells(grid, tmp_path):
    clip, triple = f"{PLUGINS}:Clip", f"{PLUGINS}:Triple"
    runs = p2prec.sweep(grid({"defense": [f"{clip}+{triple}", f"{triple}+{clip}"]}), tmp_path)
    assert len({p2prec.Result.open(run.folder).digest for run in runs}) == 2


def test_every_setting_is_in_the_identity_but_those_that_say_where_and_how(tiny_plan):
    settings = tiny_plan({"address": "a:1", "actors": 1, "checkpoint.every": 1}).record["settings"]
    settings["storage"] |= {"memory_gb": 1, "folder": "."}
    every = {
        f"{section}.{key}" if key else section
        for section, values in settings.items()
        for key in (values if isinstance(values, dict) else [""])
        if not (key and isinstance(values[key], dict))
    }
    assert every - {key for key, *_ in leaves(settings)} == {
        *("evaluation.k", "evaluation.sampled", "evaluation.metrics"),
        *("actors", "address", "checkpoint.every", "storage.memory_gb", "storage.folder"),
        *("data.source", "data.quoted"),
    }


@pytest.mark.parametrize(
    ("topology", "key", "value"),
    [
        ("federated", "training.warmup", 3),
        ("federated", "neighbors.count", 3),
        ("federated", "neighbors.name", "ring"),
        ("federated", "neighbors.history.pool", 2),
        ("p2p", "federated.clients", 3),
        ("p2p", "network.join_round", 3),
        ("p2p", "attack.start", 3),
    ],
)
def test_a_setting_without_effect_is_named_and_is_no_part_of_the_identity(
    tiny_plan, topology, key, value
):
    plain, changed = (tiny_plan({"topology": topology} | own) for own in ({}, {key: value}))
    assert plain.identity() == changed.identity()
    assert any(note.startswith("No effect") and key in note for note in changed.notes)


@pytest.mark.parametrize("topology", ["p2p", "federated"])
def test_a_saved_config_draws_no_such_note(tmp_path, topology):
    p2prec.run(actors=0, rounds=1, data={"users": 12}, topology=topology, out=tmp_path)
    notes = p2prec.run(tmp_path / "config.toml").summary["notes"]
    assert not [note for note in notes if "No effect" in note or "changed" in note]


def test_an_axis_without_effect_makes_no_variants(grid, tmp_path, caplog):
    p2prec.sweep(grid({"training.warmup": [1, 2]}, topology="federated"), tmp_path)
    (cell,) = json.loads((tmp_path / "sweep.json").read_text())["cells"]
    assert cell["variant"] == {}
    assert "training.warmup has no effect" in caplog.text


def test_only_what_code_does_counts_in_its_hash():
    def hashed(text):
        return code_hash({"a.py": text.encode()})

    plain = hashed("class A:\n    x: int = 1\n    def f(self):\n        return 'a', 0\n")
    wordy = (
        '"""A."""\nclass A:\n  x: int = (1)  # b\n  "c"\n  def f(self):\n    "d"\n    return "a", 0'
    )
    assert hashed(wordy) == plain
    edits = ("(1)", "1.0"), ("(1)", "True"), ('"a"', '"b"'), (", 0", ", None"), ("f(", "g(")
    assert len({plain, *(hashed(wordy.replace(*edit)) for edit in edits)}) == 6


def test_the_version_tells_two_engines_apart_but_not_two_docstrings(tmp_path, tiny_settings):
    package = shutil.copytree(
        Path(p2prec.__file__).parent,
        tmp_path / "p2prec",
        ignore=shutil.ignore_patterns("__pycache__"),
    )

    def version(old, new, file="defenses/clip.py"):
        path = package / file
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        command, own = [sys.executable, "-m", "p2prec", "--version"], {"PYTHONPATH": str(tmp_path)}
        return subprocess.check_output(
            command, cwd=tmp_path, env=os.environ | own, text=True
        ).strip()

    assert version("Shrinks each", "Cuts each") == engine_version()
    assert version("K = 20", "K = 5", "experiment/battery.py") == engine_version()
    assert version("Field(1.0", "Field(2.0") != engine_version()
    summary = p2prec.run(tiny_settings({})).summary
    assert summary["versions"]["p2prec"] == engine_version()
    assert summary["engines"] == [{"version": engine_version(), "first_round": 1}]


def test_a_run_that_another_engine_finishes_names_both(stopped, monkeypatch):
    out = stopped()
    for module in "plan", "driver":
        monkeypatch.setattr(f"p2prec.experiment.{module}.engine_version", lambda: "next")
    engines = p2prec.resume(out).summary["engines"]
    assert [tuple(each.values()) for each in engines] == [(engine_version(), 1), ("next", 5)]


def test_a_report_keeps_the_runs_of_two_engines_apart(tiny_settings, tmp_path, monkeypatch):
    p2prec.run(tiny_settings({}), out=tmp_path / "a")
    monkeypatch.setattr("p2prec.experiment.plan.engine_version", lambda: "next")
    p2prec.run(tiny_settings({}), out=tmp_path / "b", seed=1)
    assert "engine=next" in p2prec.report(tmp_path).text


@pytest.mark.parametrize(
    "other", [{"seed": 1}, {"defense": "clip"}, {"data": {"items": 49}}], ids=str
)
def test_another_runs_checkpoints_are_refused_and_kept(stopped, other):
    out = stopped()
    shutil.rmtree(out / "checkpoints")
    shutil.copytree(stopped("other", **other) / "checkpoints", out / "checkpoints")
    with pytest.raises(p2prec.InputError, match="checkpoint of another run"):
        p2prec.resume(out)
    assert len(list((out / "checkpoints").iterdir())) == 2


def test_an_edited_plugin_is_noticed_and_an_edited_comment_is_not(stopped, tmp_path):
    file = Path(shutil.copy(PLUGINS, tmp_path / "mine.py"))
    out = stopped(defense=f"{file}:Clip")
    file.write_text(file.read_text().replace("Clips hard.", "Clips."))
    first = p2prec.resume(out)
    assert p2prec.run(out / "config.toml").summary["notes"] == first.summary["notes"]
    file.write_text(file.read_text().replace("0.01", "0.02"))
    notes = p2prec.run(out / "config.toml").summary["notes"]
    assert f"The plug-in Clip has changed since the run in {out}." in notes


@pytest.mark.parametrize("content", ["", '{"format": 1}', "[]"])
def test_a_false_summary_costs_no_checkpoint(stopped, tiny_settings, content):
    out = stopped()
    (out / "summary.json").write_text(content)
    result = p2prec.resume(out)
    assert result.digest == p2prec.run(tiny_settings({})).digest
    assert result.summary["seconds"]["checkpoints"] > 0 and result.summary["engines"]


def test_a_sweep_does_not_count_a_false_summary_as_done(grid, tmp_path):
    contest = grid({"defense": ["clip"]}, checkpoint={"every": 2})
    with pytest.raises(KeyboardInterrupt):
        p2prec.sweep(contest, tmp_path, progress=Stopping())
    (folder,) = (tmp_path / "cells").iterdir()
    before = RunFolder(folder).rounds()[:4]
    (folder / "summary.json").touch()
    p2prec.sweep(contest, tmp_path)
    assert p2prec.Result.open(folder).rounds[:4] == before, "it went on from the checkpoint"


def test_a_manifest_without_a_format_gives_way_to_the_checkpoint_before(stopped, caplog):
    out = stopped()
    path = max((out / "checkpoints").iterdir()) / "manifest.json"
    manifest = json.loads(path.read_text())
    path.write_text(json.dumps({key: value for key, value in manifest.items() if key != "format"}))
    before = RunFolder(out).rounds()
    assert p2prec.resume(out).rounds[:2] == before[:2]
    assert "round-000000004 is damaged" in caplog.text


@pytest.mark.parametrize(
    ("name", "damage", "commands"),
    [
        ("run.json", lambda _: '{"format": 1}', ["report"]),
        ("summary.json", lambda _: '{"format": 1}', ["resume", "report", "recommend"]),
        ("recommendations.csv", lambda text: text[:-3], ["resume", "recommend"]),
        ("recommendations.csv", lambda text: text[: text.rindex("\n", 0, -1) + 1], ["recommend"]),
        ("rounds.jsonl", lambda text: text.partition("\n")[2], ["resume"]),
    ],
)
def test_a_damaged_file_is_named(tiny_settings, tmp_path, capsys, name, damage, commands):
    user = next(iter(p2prec.run(tiny_settings({}), out=tmp_path).recommendations))
    (tmp_path / name).write_text(damage((tmp_path / name).read_text()))
    for command in commands:
        assert main([command, str(tmp_path), *[user] * (command == "recommend")]) == 2
        assert f"{name} is damaged" in capsys.readouterr().err


def test_a_stopped_run_with_a_damaged_record_is_refused(stopped):
    out = stopped()
    (out / "run.json").write_text('{"format": 1}')
    with pytest.raises(p2prec.InputError, match=r"run\.json is damaged"):
        p2prec.resume(out)


def test_another_grid_cannot_enter_a_busy_folder_and_a_shard_can(grid, tmp_path):
    contest, states = grid({"defense": ["clip", "median"]}), []

    class Intruder(p2prec.Progress):
        def sweep_started(self, runs):
            before = (tmp_path / "sweep.json").read_text()
            with pytest.raises(p2prec.InputError, match="another grid is running"):
                p2prec.sweep(grid({"defense": ["krum"]}), tmp_path)
            assert (tmp_path / "sweep.json").read_text() == before
            states.extend(run.state for run in p2prec.sweep(contest, tmp_path, shard=(2, 2)))

    p2prec.sweep(contest, tmp_path, progress=Intruder())
    assert states == ["other shard", "done"]
    assert p2prec.sweep(grid({"defense": ["krum"]}), tmp_path)[0].state == "done"


def test_a_locked_cell_stops_no_other(grid, tmp_path):
    contest = grid({"defense": ["clip", "median"]})
    first = p2prec.sweep(contest, tmp_path, shard=(3, 3))[0].folder
    with RunFolder(first).locked():
        assert [run.state for run in p2prec.sweep(contest, tmp_path)] == ["busy", "done"]
    assert not (first / "failure.txt").exists()


def test_a_dry_run_says_how_much_goes_to_disk(grid, tmp_path):
    settings = {"data": {"users": 2000, "items": 8000}, "model.ncf.dim": 32}
    roomy, cramped = (
        p2prec.estimate(grid({}, **settings, storage={"memory_gb": limit}), tmp_path)[0].disk_mb
        for limit in (4, 1)
    )
    assert (roomy, cramped) == (0, 2000 * 8000 * 32 * 4 / 1e6)
