"""The Python API, as a script or a notebook uses it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import p2prec

TINY = {"actors": 0, "rounds": 2, "data": {"users": 12, "items": 60}}
FRAME = pd.DataFrame(
    [(f"{user:03}", f"book {(user + step) % 15}") for user in range(15) for step in range(8)],
    columns=["user", "item"],
)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_public_name_resolves():
    assert all(getattr(p2prec, name) for name in p2prec.__all__)
    assert "run" in dir(p2prec)


def test_a_frame_without_out_leaves_nothing(tmp_path):
    result = p2prec.run(data=FRAME, actors=0, rounds=2)
    assert (result.summary["users"], result.summary["interactions"]) == (15, 120)
    assert result.folder is None
    assert not any(tmp_path.iterdir())
    assert set(result.recommendations) | set(result.summary["adversaries"]) == set(FRAME.user)


def test_a_run_on_a_frame_can_be_repeated_from_its_folder():
    frame = pl.DataFrame({"who": FRAME.user.tolist(), "what": FRAME.item.tolist()})
    data = {"source": frame, "user_column": "who", "item_column": 2}
    kept = p2prec.run({"data": data}, actors=0, rounds=2, out="kept")
    assert p2prec.Result.open("kept").recommendations == kept.recommendations
    assert p2prec.run("kept/config.toml").digest == kept.digest
    assert p2prec.run(data=FRAME, actors=0, rounds=2).digest == kept.digest


def test_inspect_takes_a_frame():
    found = p2prec.inspect({"data.min_interactions": 1}, data=FRAME)
    assert (found["users"], found["items"], found["interactions"]) == (15, 15, 120)


def test_keywords_override_the_config_key_by_key():
    result = p2prec.run(TINY, data={"users": np.int64(14)}, **{"attack.targets": [7]})
    summary = result.summary
    assert (summary["users"], summary["items"], summary["targets"]) == (14, 60, ["7"])


def test_progress_is_told_of_each_round():
    seen = []

    class Watcher(p2prec.Progress):
        def round_done(self, record):
            seen.append(record)

    assert p2prec.run(TINY, progress=Watcher()).rounds == seen
    assert [record["round"] for record in seen] == [1, 2]


def local_class():
    class Local(p2prec.Defense):
        pass

    return Local


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: p2prec.run(FRAME), "Pass a DataFrame as data=frame"),
        (lambda: p2prec.run(data=np.zeros((99, 2))), "data is a section"),
        (lambda: p2prec.run(TINY, round=3), "Did you mean 'rounds'"),
        (lambda: p2prec.run(TINY, attack=["pamn"]), "such as attack.name"),
        (lambda: p2prec.run(TINY, defense=local_class()), "Local would do nothing"),
        (lambda: p2prec.run(TINY, progress=True), "such as p2prec.Bar"),
        (lambda: p2prec.run(TINY, out=True), "out must be the path of a folder"),
        (lambda: p2prec.sweep({"data": FRAME}, "out"), "Save the DataFrame"),
        (lambda: p2prec.sweep([TINY], "out"), "The grid must be a dict"),
    ],
)
def test_wrong_arguments(tmp_path, call, message):
    with pytest.raises(p2prec.InputError, match=message) as refusal:
        call()
    assert len(str(refusal.value)) < 200
    assert not any(tmp_path.iterdir())
