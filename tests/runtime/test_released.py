"""Run folders as earlier releases wrote them: one finished, and the same run stopped half-way."""

import shutil
from pathlib import Path

import pytest

import p2prec


@pytest.mark.parametrize(
    "release", sorted(Path(__file__).with_name("released").iterdir()), ids=lambda path: path.name
)
def test_a_stopped_run_ends_as_it_did_in_its_own_release(release, tmp_path):
    finished = p2prec.Result.open(release / "finished")
    resumed = p2prec.resume(shutil.copytree(release / "stopped", tmp_path / "run"))
    # The digest depends on the processor; the lists and the traffic do not.
    assert resumed.recommendations == finished.recommendations
    for key in "metrics", "messages", "bytes_per_peer_round":
        assert resumed.summary[key] == pytest.approx(finished.summary[key])
    assert p2prec.report(release / "finished", tmp_path / "report").page.is_file()
