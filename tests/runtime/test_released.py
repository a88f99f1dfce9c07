"""Run folders as earlier releases wrote them: each finished, and the same run stopped half-way."""

import json
import shutil
from pathlib import Path

import pytest

import p2prec
from p2prec.version import engine_version

RELEASED = Path(__file__).with_name("released")


@pytest.fixture
def copied(tmp_path):
    return lambda name: shutil.copytree(RELEASED / name, tmp_path / name.replace("/", "-"))


@pytest.mark.parametrize("release", ["0.1.0", "dae6cd2-peers", "dae6cd2-federated"])
def test_a_stopped_run_ends_as_it_did_in_its_own_release(release, copied, tmp_path):
    finished = p2prec.resume(copied(f"{release}/finished"))
    resumed = p2prec.resume(copied(f"{release}/stopped"))
    # The digest depends on the processor; the lists and the traffic do not.
    assert resumed.recommendations == finished.recommendations
    for key in "metrics", "messages", "bytes_per_peer_round", "reported_round", "reach":
        assert resumed.summary[key] == pytest.approx(finished.summary[key])
    if finished.summary["detection"]:
        assert "Detection covers the rounds after 3." in resumed.summary["notes"][-1]
    assert "2 of 2" not in (text := p2prec.report(tmp_path).text) and text.count("1 of 1 runs") == 2


def test_an_old_config_runs_as_it_did(copied):
    old = copied("dae6cd2-peers/finished")
    again = p2prec.run(old / "config.toml")
    assert again.recommendations == p2prec.resume(old).recommendations
    assert again.config["neighbors"]["compared"] == "all"
    assert again.config["data"]["ties"] == "rows"


def test_the_summary_says_which_engines_ran(copied):
    assert p2prec.resume(copied("ab91875-fl-wbc")).summary["engines"] == [
        {"version": "0.2.0 or earlier", "first_round": 1},
        {"version": engine_version(), "first_round": 4},
    ]


def test_a_run_can_be_stopped_again_with_checkpoints_of_both_formats(copied, after):
    def stop():
        raise KeyboardInterrupt

    out = copied("dae6cd2-peers/stopped")
    config = out / "config.toml"
    config.write_text(config.read_text().replace("\nevery = 3", "\nevery = 1"))
    with pytest.raises(KeyboardInterrupt):
        p2prec.resume(out, progress=after(5, stop))
    manifests = sorted(out.glob("checkpoints/*/manifest.json"))
    assert [json.loads(path.read_text())["format"] for path in manifests] == [1, 2]
    finished = p2prec.Result.open(RELEASED / "dae6cd2-peers/finished")
    assert p2prec.resume(out).recommendations == finished.recommendations


def test_an_old_checkpoint_of_another_run_is_refused(copied):
    out = copied("dae6cd2-peers/stopped")
    shutil.rmtree(out / "checkpoints")
    shutil.copytree(RELEASED / "ab91875-fl-wbc/checkpoints", out / "checkpoints")
    with pytest.raises(p2prec.InputError, match="another run"):
        p2prec.resume(out)


def test_a_stopped_sweep_is_reported_and_its_cell_resumed(copied):
    out = copied("dae6cd2-sweep")
    assert "2 of 3 runs finished" in p2prec.report(out).text
    (stopped,) = out.glob("cells/*/checkpoints")
    p2prec.resume(stopped.parent)
    assert "3 of 3 runs finished" in p2prec.report(out).text


def test_how_to_read_a_file_may_be_added_before_a_resume(interrupted, tmp_path):
    """A run on text whose encoding an earlier release guessed needs this."""
    rows = "".join(
        f"u{user},é{(3 * user + step) % 30}\n" for user in range(10) for step in range(8)
    )
    (file := tmp_path / "clicks.csv").write_text(f"user,item\n{rows}", "utf-8")
    settings = {"rounds": 6, "checkpoint.every": 2, "data": {"source": file, "min_interactions": 1}}
    unbroken, out = p2prec.run(settings, actors=0), interrupted(5, settings)
    file.write_text(f"user,item\n{rows}", "cp1252")
    with pytest.raises(p2prec.InputError, match=r"data\.encoding"):
        p2prec.resume(out)
    config = out / "config.toml"
    config.write_text(config.read_text().replace("[data]\n", '[data]\nencoding = "cp1252"\n'))
    assert p2prec.resume(out).digest == unbroken.digest
