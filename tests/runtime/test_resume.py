import errno
import json
import os
import shutil

import pandas as pd
import pytest

import p2prec
from p2prec.protocol.party import Party
from p2prec.results.folder import RunFolder

REMEMBERING = """
import p2prec

class Remembering(p2prec.Defense):
    def filter(self, peer, inbox):
        seen = peer.state.setdefault("seen", [])
        seen.append(float(peer.rng.random()))
        return inbox.keep(inbox.senders % 2 == int(10 * sum(seen)) % 2)
"""
ROWS = [(f"u{user}", f"i{(3 * user + step) % 30}") for user in range(10) for step in range(8)]
OWN_DATA = {"rounds": 8, "checkpoint.every": 2, "data.min_interactions": 1}


def checkpoints(out):
    return sorted((out / "checkpoints").iterdir())


def resumed(out):
    return p2prec.resume(out).summary["digest"]


def untimed(out):
    return [{k: v for k, v in r.items() if "seconds" not in k} for r in RunFolder(out).rounds()]


@pytest.mark.parametrize(
    ("round", "settings"),
    [
        (1, {}),
        (5, {}),
        (8, {"evaluation.report": "best", "data.validation_items": 1}),
        (5, {"storage.precision": "float16"}),
        (5, {"training.table_optimizer": "adam", "defense": "fl-wbc"}),
        (5, {"network": {"loss": 0.2, "offline": 0.2, "late": 0.3, "join_round": 6}}),
        (5, {"topology": "federated", "attack": "cluster", "federated.clients": 4}),
    ],
)
def test_a_resumed_run_is_the_unbroken_one(tiny, interrupted, tmp_path, round, settings):
    unbroken = p2prec.run(tiny, actors=0, out=tmp_path / "unbroken", **settings).summary
    out = interrupted(round, **settings)
    summary = p2prec.resume(out).summary
    for key in "digest", "metrics", "detection", "messages", "reported_round":
        assert summary[key] == unbroken[key]
    assert untimed(out) == untimed(tmp_path / "unbroken")


def test_a_plugin_keeps_its_state_and_may_not_change(tiny, interrupted, tmp_path):
    file = tmp_path / "own.py"
    file.write_text(REMEMBERING)
    defense = f"{file}:Remembering"
    out = interrupted(5, defense=defense)
    file.write_text(REMEMBERING.replace("10 *", "11 *"))
    with pytest.raises(p2prec.InputError, match="Remembering has changed"):
        p2prec.resume(out)
    file.write_text(REMEMBERING)
    assert resumed(out) == p2prec.run(tiny, actors=0, defense=defense).summary["digest"]


def test_a_run_on_a_dataframe_resumes_without_it(interrupted):
    frame = pd.DataFrame(ROWS, columns=["user", "item"])
    unbroken = p2prec.run(OWN_DATA, actors=0, data=frame).summary["digest"]
    assert resumed(interrupted(5, OWN_DATA, data=frame)) == unbroken


def test_changed_data_is_refused(interrupted, tmp_path):
    file = tmp_path / "clicks.csv"
    pd.DataFrame(ROWS, columns=["user", "item"]).to_csv(file, index=False)
    out = interrupted(5, OWN_DATA, data=str(file))
    file.write_text(file.read_text() + "u0,i29\n")
    with pytest.raises(p2prec.InputError, match=r"clicks\.csv has changed"):
        p2prec.resume(out)
    assert len(checkpoints(out)) == 2


def test_only_settings_that_leave_the_result_alone_may_be_edited(interrupted, digest):
    file = interrupted() / "config.toml"
    text = file.read_text()
    file.write_text(text.replace("delay = 2", "delay = 1"))
    with pytest.raises(p2prec.InputError, match=r"network\.delay \(it was 2\) has changed"):
        p2prec.resume(file.parent)
    file.write_text(text.replace("\nevery = 2", "\nevery = 5"))
    assert resumed(file.parent) == digest


def test_old_checkpoints_are_removed(interrupted):
    out = interrupted()
    assert [each.name for each in checkpoints(out)] == ["round-000000004", "round-000000006"]
    p2prec.resume(out)
    assert not (out / "checkpoints").exists()


def test_resume_tidies_a_run_that_was_killed_just_after_its_results(interrupted, tmp_path, digest):
    out = interrupted()
    kept = shutil.copytree(out / "checkpoints", tmp_path / "kept")
    p2prec.resume(out)
    kept.rename(out / "checkpoints")
    assert resumed(out) == digest
    assert not (out / "checkpoints").exists()


def flip_a_bit(folder):
    piece = min(folder.glob("piece-*"))
    content = bytearray(piece.read_bytes())
    content[len(content) // 2] ^= 1
    piece.write_bytes(content)


def forget_a_piece(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["hashes"].popitem()
    (folder / "manifest.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    "damage",
    [
        flip_a_bit,
        forget_a_piece,
        lambda folder: max(folder.glob("piece-*")).unlink(),
        lambda folder: (folder / "driver.safetensors").write_bytes(b""),
        lambda folder: (folder / "manifest.json").write_text('{"format": 1, "has'),
        lambda folder: (folder / "manifest.json").write_text("[]"),
    ],
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(
    interrupted, after, digest, caplog, damage
):
    out, replayed = interrupted(), []
    damage(checkpoints(out)[-1])
    p2prec.resume(out, progress=after(4, lambda: replayed.append(4)))
    assert "round-000000006 is damaged" in caplog.text
    assert (resumed(out), replayed) == (digest, [])


def test_with_every_checkpoint_damaged_the_run_starts_over(interrupted, digest):
    out = interrupted()
    for folder in checkpoints(out):
        flip_a_bit(folder)
    assert resumed(out) == digest


def test_a_full_disk_leaves_the_last_checkpoint(tiny, after, tmp_path, monkeypatch, digest):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    out, fill = tmp_path / "run", after(5, lambda: monkeypatch.setattr(os, "fsync", full))
    with pytest.raises(p2prec.RunError, match="No space left on device"):
        p2prec.run(tiny, actors=0, out=out, progress=fill)
    monkeypatch.undo()
    assert [each.name for each in checkpoints(out)] == ["round-000000004"]
    assert resumed(out) == digest


def test_a_second_writer_is_turned_away(tiny, after, tmp_path, digest):
    def intrude():
        with pytest.raises(p2prec.InputError, match="Another p2prec is writing"):
            p2prec.resume(tmp_path)
        with pytest.raises(p2prec.InputError, match="already holds a run"):
            p2prec.run(tiny, actors=0, out=tmp_path)

    result = p2prec.run(tiny, actors=0, out=tmp_path, progress=after(3, intrude))
    assert result.summary["digest"] == digest


def test_an_actor_that_cannot_see_the_folder_hands_its_pieces_over(
    interrupted, monkeypatch, digest
):
    save, handed = Party.save_piece, []

    def elsewhere(party, first, path):
        handed.append(save(party, first, path.parent / "not here" / path.name))
        return handed[-1]

    monkeypatch.setattr(Party, "save_piece", elsewhere)
    out = interrupted()
    assert not any(isinstance(piece, str) for piece in handed)
    before = RunFolder(out).rounds()
    assert resumed(out) == digest
    assert RunFolder(out).rounds()[:6] == before[:6]
