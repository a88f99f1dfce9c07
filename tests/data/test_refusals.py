"""Bad input gets one message with the cause, the place and the fix."""

import gzip
import os
import zipfile

import pandas as pd
import pytest
from pydantic import ValidationError

from p2prec.data import limits
from p2prec.data.loading import inspect, load
from p2prec.data.settings import DataSettings
from p2prec.errors import InputError

GOOD = "user,item,rating,time\na,x,4,1\na,y,5,2\n"
RECORD = '{"user": "a", "item": "x"}\n'


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("", {}, "is empty"),
        ("user,item\n", {}, "has no rows"),
        ("a\na\nb\n", {}, "has one column"),
        (b"\0\1\2\0" * 50, {}, "not.* text"),
        (b"PAR1 and no more", {}, "as parquet"),
        (gzip.compress(GOOD.encode())[:-9], {}, "complete, readable"),
        ("Title\n\n" + GOOD + "\nb,,3,3\n", {}, r"line 7: the item \(item\) is missing"),
        (GOOD + "b\n", {}, "line 4: the item"),
        (GOOD + "b,Up, Up,3,3\n", {}, "line 4: the row has more than 4 cells"),
        (GOOD + "b,x,good,3\n", {}, "line 4: the rating 'good'.*data.rating_column=none"),
        (GOOD + "b,x,3,soon\n", {}, "line 4: the time 'soon'.*data.time_column=none"),
        (GOOD + 'b,"x,3,3\nb,y,3,3\n', {}, "line 4: a quoted cell.*data.quoted"),
        (GOOD + "1.23457E+11,x,3,3\n", {}, "line 4.*rounded by a spreadsheet"),
        (GOOD + 'b,x,"1,200",3\n', {"min_rating": 2}, "line 4: the comma"),
        ('user,item,text\na,x,"two\nlines"\na,,\n', {}, "line 4: the item"),
        (RECORD + "\n" + '{"user": "a", "item": }\n', {}, "line 3: .* not one whole JSON record"),
        ("[\n" + RECORD + RECORD + "]", {}, "line 3: broken JSON"),
        (RECORD + '{"user": "a", "it\n', {}, "line 2: .* not one whole JSON record"),
        (RECORD + '{"user": "a"}\n', {}, "line 2: the item"),
        ("user,item,date\na,x,01/02/2024\na,y,02/01/2024\n", {}, "line 2.*data.date_order"),
        ("1 2 3\n2 3 4\n", {}, "data.format=lists"),
        (GOOD, {"item_column": "film"}, "no such column.*user, item, rating, time"),
        (GOOD, {"user_column": 0}, "from 1 to 4"),
        (GOOD, {"user_column": 1, "item_column": 1}, "both name user"),
        (GOOD, {"split": "given"}, "not a folder"),
        (GOOD, {"split": "last", "time_column": "none"}, "needs a time order"),
        (GOOD, {"min_interactions": 5}, "Nothing is left.*data.min_interactions=1"),
        (GOOD, {"titles": "no-such-titles.csv"}, "There is no file"),
        ("user,item\na,x\n", {"min_rating": 3}, "no ratings"),
        ("user,item\na,x\n", {}, "no test items"),
    ],
)
def test_the_message_names_the_cause(content, settings, message, read):
    with pytest.raises(InputError, match=message):
        read(content, **settings)


def test_the_settings_that_messages_name_do_settle_it(read, by_id):
    dates = "user,item,date\na,x,01/02/2024\na,y,02/01/2024\n"
    assert by_id(read(dates, split="last", date_order="dmy"), "test") == {"a": ["x"]}
    assert by_id(read(dates, split="last", date_order="mdy"), "test") == {"a": ["y"]}
    assert read('user,item\na,"x\na,y\n', quoted=False).item_ids == ['"x', "y"]
    assert read("1 2 3\n2 3 4\n", format="lists").interactions == 4
    assert read("a~x\na~y\n", separator="~").interactions == 2


def test_a_misspelt_source_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'gowalla'"):
        load(DataSettings(source="gowala"), 0)


def test_a_frame_names_its_broken_row():
    with pytest.raises(InputError, match="row 2: the item"):
        load(DataSettings(), 0, pd.DataFrame({"user": [1, 2], "item": [1, None]}))
    with pytest.raises(InputError, match="is a dict"):
        load(DataSettings(), 0, {"user": [1]})


def test_inspect_reports_a_filter_that_leaves_nothing(saved):
    found = inspect(DataSettings(source=str(saved(GOOD + "a,x,1,3\n"))))
    assert [found[key] for key in ("users", "items", "interactions", "rows")] == [1, 2, 2, 3]
    assert found["filtered"] == {"users": 0, "items": 0, "interactions": 0}


def test_limits(read, monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "MAX_ROWS", 10)
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    for content in ("a,x\n" * 11, "1 1 2 3 4 5 6 7 8 9 10 11\n"):
        with pytest.raises(InputError, match="11 rows; the limit is 10"):
            read(content)
    with zipfile.ZipFile(tmp_path / "big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("big.csv", "a" * 1001)
    for content in (gzip.compress(b"a" * 1001), (tmp_path / "big.zip").read_bytes()):
        with pytest.raises(InputError, match="more than 1,000 bytes"):
            read(content)


def test_a_pipe_or_a_device_is_refused_unread(tmp_path, saved):
    os.mkfifo(tmp_path / "pipe")
    for endless in (str(tmp_path / "pipe"), "/dev/zero"):
        for chosen in ({"source": endless}, {"source": str(saved(GOOD)), "titles": endless}):
            with pytest.raises(InputError, match="not a regular file"):
                inspect(DataSettings(**chosen))


def test_contradictory_settings():
    with pytest.raises(ValidationError, match=r"data\.users shapes the synthetic"):
        DataSettings(source="ratings.csv", users=8)
    for name in ("utf-9", "hex"):
        with pytest.raises(ValidationError, match=r"Unknown data\.encoding"):
            DataSettings(encoding=name)
    with pytest.raises(ValidationError, match=r"both data\.train and data\.test"):
        DataSettings(train="a.csv")
    with pytest.raises(ValidationError, match="not both"):
        DataSettings(validation_share=0.1, validation_items=1)
