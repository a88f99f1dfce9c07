"""One small table, saved in the ways that people save it, must always read the same."""

import csv
import gzip
import io
import json
import unicodedata
import zipfile
from datetime import UTC, datetime, timedelta, timezone

import pandas as pd
import polars as pl
import pytest

from p2prec.data.loading import load, save_frame
from p2prec.data.settings import DataSettings
from p2prec.errors import InputError

NAMES = ["user", "item", "rating", "timestamp"]
ROWS = [
    ("José", "Amélie", 4.5, datetime(2021, 2, 1, 13, 5, tzinfo=UTC)),
    ("007", "Heat", 5.0, datetime(2021, 3, 14, 12, 30, tzinfo=UTC)),
    ("José", "Up, Up", 4.0, datetime(2021, 2, 1, 9, 0, tzinfo=UTC)),
    ("7", "Amélie", 3.5, datetime(2020, 12, 31, 23, 0, tzinfo=UTC)),
    ("José", "Heat", 5.0, datetime(2021, 1, 2, 8, 0, tzinfo=UTC)),
    ("007", "Amélie", 4.0, datetime(2021, 3, 14, 0, 30, tzinfo=UTC)),
    ("7", "Heat", 1.5, datetime(2021, 1, 1, 1, 0, tzinfo=UTC)),
]
SETTINGS = {"split": "last", "min_rating": 3.5, "min_interactions": 1}


def table(separator=",", names=NAMES, rating=str, time=lambda t: int(t.timestamp()), **dialect):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator="\n", **dialect)
    writer.writerows([names] if names else [])
    writer.writerows((user, item, rating(stars), time(at)) for user, item, stars, at in ROWS)
    return text.getvalue()


def dated(spelling):
    return table(time=lambda at: at.strftime(spelling))


def records():
    return [dict(zip(NAMES, (*row[:3], row[3].isoformat()), strict=True)) for row in ROWS]


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def polars_frame():
    return pl.DataFrame(ROWS, schema=NAMES, orient="row")


def pandas_frame():
    return pd.DataFrame(ROWS, columns=NAMES)


def parquet():
    content = io.BytesIO()
    polars_frame().write_parquet(content)
    return content.getvalue()


JSON_LINES = "".join(json.dumps(record) + "\n" for record in records())
SPELLINGS = {
    "plain": table(),
    "no header": table(names=None),
    "tabs": table("\t"),
    "pipes": table("|", names=None),
    "spaces": table(" "),
    "double colons": table("\t", names=None).replace("\t", "::"),
    "decimal commas": table(";", rating=lambda stars: str(stars).replace(".", ",")),
    "decimal commas, no header": table(";", None, lambda stars: str(stars).replace(".", ",")),
    "exponents": table(names=None, rating="{:E}".format, time=lambda t: f"{t.timestamp():.9E}"),
    "grouped thousands": table(time=lambda at: f"{int(at.timestamp()):,}"),
    "all quoted": table(quoting=csv.QUOTE_ALL),
    "padded cells": table(";").replace(";", " ; "),
    "byte-order mark": table().encode("utf-8-sig"),
    "utf-16": table("\t").encode("utf-16"),
    "windows": table().replace("\n", "\r\n"),
    "old mac": table().replace("\n", "\r"),
    "decomposed accents": unicodedata.normalize("NFD", table()),
    "blank rows": "\n" + table().replace("\n", "\n\n"),
    "empty cells": table().replace("\n", "\n,,,\n"),
    "trailing separators": table().replace("\n", ",\n"),
    "title": "User and item ratings, March\n\n" + table(),
    "padded title": "Ratings,,,\n,,,\n" + table(),
    "title, no header": "Ratings export\n" + table("\t", names=None),
    "excel hint": "sep=;\n" + table(";"),
    "comments": "# made by hand\n" + table() + "# the end\n",
    "comments without a space": "#made by hand\n" + table() + "#the end\n",
    "a header in a comment": "# " + pandas_frame()[NAMES[::-1]].to_csv(index=False),
    "ruled lines": table("|").replace("timestamp\n", "timestamp\n---|---|---|---\n"),
    "spaces before quotes": table().replace(',"', ',   "'),
    "some zones": table(
        time=lambda t: t.astimezone(timezone(timedelta(hours=9))) if t.hour > 11 else f"{t:%F %R}"
    ),
    "nanoseconds": dated("%Y-%m-%d %H:%M:%S.123456789"),
    "long dates": dated("%A, %B %d, %Y at %I:%M:%S %p"),
    "joined files": table() + table(),
    "other names": table(names=["Customer ID", "PRODUCT_ID", "Stars", "Created At"]),
    "recbole": table("\t", ["user_id:token", "item_id:token", "rating:float", "timestamp:float"]),
    "pandas index": pandas_frame().to_csv(),
    "pandas numbered columns": pd.DataFrame(ROWS).to_csv(index=False),
    "r row names": pandas_frame().to_csv(index_label=False),
    "columns reversed": pandas_frame()[NAMES[::-1]].to_csv(index=False),
    "iso": dated("%Y-%m-%dT%H:%M:%SZ"),
    "day first": dated("%d.%m.%Y %H:%M"),
    "month first": dated("%m/%d/%y %I:%M %p"),
    "month names": dated("%a %b %d %H:%M:%S +0000 %Y"),
    "mixed zones": table(time=lambda t: t.astimezone(timezone(timedelta(hours=11 - t.hour)))),
    "date and time apart": table("\t", [*NAMES[:3], "date@time"], time="{:%F@%T}".format).replace(
        "@", "\t"
    ),
    "json lines": JSON_LINES,
    "json lines with a title": "# export\r\n\r\n" + JSON_LINES.replace("\n", "\r\n"),
    "json with NaN": JSON_LINES.replace("}", ', "price": NaN}'),
    "json with a number for an id": JSON_LINES.replace('"7"', "7"),
    "json array": json.dumps(records(), indent=2),
    "gz": gzip.compress(table().encode()),
    "zip": zipped(**{"a/mine.csv": table(), "a/README.txt": "", "__MACOSX/._mine.csv": ""}),
    "parquet": parquet(),
    "parquet in a zip": zipped(**{"mine.parquet": parquet()}),
}
FRAMES = {
    "polars": polars_frame,
    "lazy": lambda: polars_frame().lazy(),
    "pandas": pandas_frame,
    "categories": lambda: pandas_frame().astype({"user": "category", "rating": "Float64"}),
    "indexed": lambda: pandas_frame().set_index(["user", "item"]),
    "unnamed": lambda: pd.DataFrame(ROWS),
}


@pytest.fixture
def check(by_id, read):
    def check(dataset):
        train = {"007": ["Amélie"], "7": ["Amélie"], "José": ["Heat", "Up, Up"]}
        assert by_id(dataset, "train") == train
        assert by_id(dataset, "test") == {"007": ["Heat"], "7": [], "José": ["Amélie"]}
        assert dataset.fingerprint == read(table(), "clean.csv", **SETTINGS).fingerprint

    return check


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_reads_the_same(spelling, read, check):
    check(read(SPELLINGS[spelling], **SETTINGS))


@pytest.mark.parametrize("kind", FRAMES)
def test_a_frame_and_its_saved_copy_read_the_same(kind, check, tmp_path):
    settings = DataSettings(**SETTINGS, user_column=1)
    direct = load(settings, 0, FRAMES[kind]())
    again = load(save_frame(settings, FRAMES[kind](), tmp_path / "copy.parquet"), 0)
    check(direct)
    check(again)
    assert direct.name == again.name == "DataFrame"


@pytest.mark.parametrize(
    ("encoding", "ids"),
    [
        ("utf-8", ["<script>", "=1+1", "NA", "null", "#1", '12" mix', "東京", "Ёж", "👩‍🎨"]),
        ("utf-8", ["~x", "é½", "€5—"]),
        ("cp1251", ["Война и мир", "Мастер и Маргарита", "Преступление и наказание"]),
        ("cp932", ["となりのトトロ", "千と千尋の神隠し", "もののけ姫"]),
    ],
)
def test_any_text_is_an_id(encoding, ids, read):
    text = "item,user\n" + "".join(f"{item},{user}\n" for user in "ab" for item in ids)
    assert read(text.encode(encoding), encoding=encoding).item_ids == sorted(ids)


@pytest.mark.parametrize("separator", ",\t;|")
def test_separators_and_line_breaks_in_other_cells_do_not_mislead(separator, read):
    text = io.StringIO()
    review = 'Well, well; a|b, "so"\n\n# 1, or 2\nfine,'
    rows = [("u1", f"Film {n}, The", "2,5", review * (n % 3)) for n in range(9)]
    csv.writer(text, delimiter=separator).writerows(rows)
    assert read(text.getvalue(), min_rating=2.5).item_ids == [row[1] for row in rows]


def test_an_encoding_can_be_named(read):
    content = "user,item\na,Łódź\na,Brno\n".encode("cp1250")
    with pytest.raises(InputError, match=r"not utf-8 text.*data\.encoding"):
        read(content)
    assert read(content, encoding="cp1250").item_ids == ["Brno", "Łódź"]


def test_whole_numbers_saved_as_floats_are_the_same_ids(read):
    frame = pd.DataFrame({"user": [1.0, 1.0], "item": [10.0, 9.0]})
    assert load(DataSettings(min_interactions=1), 0, frame).item_ids == ["9", "10"]
    assert read(frame.to_csv(index=False)).item_ids == ["9", "10"]
    assert read("1.0,2.0,3.5\n1.0,3.0,4.0\n").item_ids == ["2", "3"]


def test_ids_kept_as_bytes():
    frame = pl.DataFrame({"user": [b"ann", b"ann"], "item": [b"\xff\x01", b"\x00\x02"]})
    dataset = load(DataSettings(min_interactions=1), 0, frame)
    assert (dataset.user_ids, dataset.item_ids) == (["ann"], ["0002", "ff01"])


def test_long_json_numbers_stay_exact(read):
    ids = [2**63 + 1, 2**63 + 2, 2**70 + 1, 2**70 + 2]
    text = "".join(json.dumps({"user": 1, "item": item}) + "\n" for item in ids)
    assert set(read(text).item_ids) == set(map(str, ids))
