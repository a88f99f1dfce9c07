"""An archive names no machine, and is verified elsewhere."""

import json
import shutil
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

import p2prec
from p2prec.cli.main import main

PLUGIN = """
import p2prec
from limits import LIMIT

class Cap(p2prec.Defense):
    def filter(self, peer, inbox):
        return inbox.clip(LIMIT)
"""


@pytest.fixture(scope="module")
def packed(tiny_settings, tmp_path_factory):
    """The author's folder is gone by the time that the archives are opened."""
    author, shelf = tmp_path_factory.mktemp("alice") / "my study", tmp_path_factory.mktemp("shelf")
    author.mkdir()
    rng = np.random.default_rng(0)
    rows = [f"u{u},i{i}\n" for u in range(12) for i in rng.choice(20, 12, replace=False)]
    (author / "ratings.csv").write_text("user,item\n" + "".join(rows))
    (author / "cap.py").write_text(PLUGIN)
    (author / "limits.py").write_text("LIMIT = 0.1")
    grid = tiny_settings({"rounds": 2, "storage.folder": str(author)})
    axes = {"attack": ["pamn"], "defense": [f"{author}/cap.py:Cap"]}
    p2prec.sweep(grid | {"data": str(author / "ratings.csv"), "grid": axes}, author / "sweep")
    p2prec.pack(author / "sweep", shelf / "bare.zip")
    p2prec.pack(author / "sweep", shelf / "full.zip", with_data=True)
    with pytest.raises(p2prec.InputError, match="exists already"):
        p2prec.pack(author / "sweep", shelf / "bare.zip")
    (author / "limits.py").write_text("LIMIT = 0.2")
    with pytest.raises(p2prec.InputError, match="has changed since"):
        p2prec.pack(author / "sweep", shelf / "stale.zip")
    shutil.copy(author / "ratings.csv", shelf / "copy.csv")
    shutil.rmtree(author)
    return shelf


def test_it_holds_no_path_and_no_data_unless_asked(packed):
    with ZipFile(packed / "bare.zip") as archive:
        names = {Path(name).name for name in archive.namelist()}
        text = b"".join(map(archive.read, archive.namelist())).decode()
    assert names == {
        *("README.md", "requirements.txt", "sweep.json", "cap.py", "limits.py"),
        *("config.toml", "run.json", "summary.json", "rounds.jsonl"),
    }
    assert not any(trace in text for trace in ("alice", "my study", str(packed.parent)))
    assert "data/ratings.csv" in ZipFile(packed / "full.zip").namelist()


def test_it_is_verified_elsewhere_after_a_warning(packed, caplog):
    def confirm():
        assert "runs the author's code" in caplog.text and "plugins/cap.py:Cap" in caplog.text

    found = p2prec.verify(packed / "full.zip", actors=0, confirm=confirm)
    assert [each.state for each in found] == ["identical"] * 3
    (one,) = p2prec.verify(packed / "bare.zip", cells="pamn", data=packed / "copy.csv", actors=0)
    assert one.state == "identical" and one.cell.startswith("pamn_Cap_s0")


def test_missing_or_other_data_is_refused(packed, tmp_path):
    with pytest.raises(p2prec.InputError, match=r"does not hold ratings\.csv"):
        p2prec.verify(packed / "bare.zip")
    (tmp_path / "other.csv").write_text((packed / "copy.csv").read_text().replace("u3,", "u33,"))
    with pytest.raises(p2prec.InputError, match="that the author used"):
        p2prec.verify(packed / "bare.zip", data=tmp_path / "other.csv")


@pytest.mark.parametrize(
    ("gap", "digest", "state"),
    [(0.001, "", "differs"), (0.001, "0", "close"), (0.1, "0", "differs")],
)
def test_a_changed_result_is_found(packed, tmp_path, capsys, gap, digest, state):
    shutil.unpack_archive(packed / "full.zip", tmp_path)
    (path,) = tmp_path.glob("cells/pamn*/summary.json")
    summary = json.loads(path.read_text())
    summary["metrics"]["ndcg@5"] += gap
    path.write_text(json.dumps(summary | {"digest": digest or summary["digest"]}))
    status = main(["verify", str(tmp_path), "--cell", "pamn", "--actors", "0", "--yes"])
    assert status == (state == "differs")
    assert f"{state}  metrics ndcg@5" in capsys.readouterr().out
