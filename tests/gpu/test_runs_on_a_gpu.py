"""Whole runs with device=cuda."""

import pytest
import torch

import p2prec
from p2prec.errors import Refusal


class Stop(p2prec.Progress):
    def round_done(self, record):
        if record["round"] == 4:
            raise KeyboardInterrupt


@pytest.fixture
def stopped(tiny_settings, tmp_path):
    def stop(settings):
        with pytest.raises(KeyboardInterrupt):
            given = tiny_settings(settings | {"checkpoint.every": 3})
            p2prec.run(given, out=tmp_path / "stopped", progress=Stop())
        return tmp_path / "stopped"

    return stop


@pytest.mark.parametrize("settings", [{}, {"storage.rows": 9}], ids=str)
def test_a_resumed_run_is_the_unbroken_one(tiny_settings, stopped, settings):
    settings = settings | {"device": "cuda", "attack": "pamn", "defense": "ucsu"}
    unbroken = p2prec.run(tiny_settings(settings)).summary
    assert p2prec.resume(stopped(settings)).summary["digest"] == unbroken["digest"]


@pytest.mark.parametrize("settings", [{}, {"storage.rows": 9}, {"preset": "paper"}], ids=str)
@pytest.mark.parametrize(("first", "then"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_checkpoint_moves_between_devices(
    tiny_settings, stopped, tmp_path, settings, first, then
):
    settings = settings | {"device": first, "network.precision": "float32"}
    settings |= {"evaluation.keep_state": True}
    p2prec.run(tiny_settings(settings), out=tmp_path / "unbroken")
    result = p2prec.resume(stopped(settings), device=then)
    ran = [(each.get("device", "cpu"), each["first_round"]) for each in result.summary["engines"]]
    assert ran == [(first, 1), (then, 4)] and result.summary["device"] == then
    user = next(iter(result.recommendations))
    moved, unbroken = (p2prec.peer(tmp_path / run, user) for run in ("stopped", "unbroken"))
    assert torch.allclose(moved.item_table, unbroken.item_table, rtol=2e-3, atol=2e-4)


def test_a_sweep_runs_its_cells_in_turn_and_says_what_stays_on_the_cpu(tiny_settings, tmp_path):
    grid = {"clean_runs": "none", "grid": {"defense": ["ucsu", "median"]}}
    settings = tiny_settings({"device": "cuda", "actors": "auto", "rounds": 2})
    runs = [p2prec.Result.open(run.folder) for run in p2prec.sweep(grid, tmp_path, **settings)]
    notes = [[note for note in run.summary["notes"] if "GPU" in note] for run in runs]
    assert notes == [[], ["The GPU gains little here, since the CPU runs median peer by peer."]]
    assert [run.summary["actors"] for run in runs] == [0, 0]


def test_more_than_its_memory_holds_is_refused_before_anything_is_written(tmp_path):
    data = {"users": 20_000, "items": 20_000, "mean_interactions": 6, "min_interactions": 1}
    storage = {"rows": 0, "precision": "float32"}
    with pytest.raises(Refusal, match=r"needs [\d,.]+ GB of a GPU's memory, .*storage\.rows"):
        p2prec.run(device="cuda", data=data, storage=storage, model={"dim": 256}, out=tmp_path)
    assert not any(tmp_path.iterdir())


def test_running_out_of_its_memory_is_explained(tiny_settings, monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr("p2prec.gpu.inboxes.Inboxes.mean", full)
    with pytest.raises(p2prec.RunError, match=r"GPU ran out of memory.*--device cpu"):
        p2prec.run(tiny_settings({"device": "cuda"}))


def test_ray_actors_share_it_and_give_one_digest(tiny_settings, device):
    if device == "cpu":
        pytest.skip("an actor's process has no stand-in")
    settings = {"device": "cuda", "attack": "pamn", "defense": "ucsu"}
    runs = [p2prec.run(tiny_settings(settings | {"actors": actors})) for actors in (0, 3)]
    assert runs[0].summary["digest"] == runs[1].summary["digest"]
