"""Each layout is read as what it is, and one that we lack is refused."""

import io
import json
import random
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.io import mmwrite

from p2prec.data.database import connect
from p2prec.data.loading import inspect, load
from p2prec.data.settings import DataSettings
from p2prec.errors import InputError

CASES = Path(__file__).parent / "cases"


def look(source, **chosen):
    return inspect(DataSettings(source=str(source), **chosen))


def counts(found):
    return found["users"], found["items"], found["interactions"]


@pytest.mark.parametrize(
    ("case", "layout", "size"),
    [
        ("split-rows-as-lists", "delimited", (12, 5, 18)),
        ("split-rows-as-lists-tabs", "delimited", (12, 5, 18)),
        ("count-first.dat", "counted-lists", (10, 34, 63)),
        ("dense-matrix", "matrix", (12, 14, 79)),
        ("size-line.mtx", "matrix-market", (6, 8, 20)),
        ("item-block-single.txt", "netflix", (6, 1, 6)),
        ("item-blocks.txt", "netflix", (9, 3, 18)),
        ("label-zero.inter", "delimited", (5, 6, 10)),
        ("rating-zero-one.txt", "delimited", (5, 6, 10)),
        ("reviews-2023.jsonl", "json", (5, 6, 20)),
        ("ncf-folder", "ncf", (5, 10, 25)),
        ("trainset-testset", "delimited", (5, 10, 25)),
        ("subfolders", "delimited", (5, 10, 25)),
        ("matrix.npz", "npz", (12, 14, 51)),
    ],
)
def test_the_fields_files(case, layout, size):
    found = look(CASES / case)
    assert (found["format"], counts(found)) == (layout, size)
    assert look(CASES / case, format=layout) == found


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("ncf-folder/toy.test.negative", "NCF's sampled negatives"),
        ("missing-id.tsv", "line 5.*the user.*is missing"),
        ("plays-blank-id.tsv", r"line 3.*data\.item_column"),
    ],
)
def test_the_fields_files_that_are_refused(case, message):
    with pytest.raises(InputError, match=message):
        look(CASES / case)


def test_another_column_settles_blank_ids():
    assert counts(look(CASES / "plays-blank-id.tsv", item_column=3)) == (5, 6, 20)


def test_amazons_products_are_the_parents_and_headlines_are_no_titles():
    dataset = load(DataSettings(source=str(CASES / "reviews-2023.jsonl"), min_interactions=1), 0)
    assert all(item.startswith("B0PAR") for item in dataset.item_ids)
    assert dataset.titles == {}


@pytest.mark.parametrize("case", ["label-zero.inter", "rating-zero-one.txt"])
def test_negative_labels_are_reported_and_can_be_kept(case):
    assert "Left out 15 rows labelled 0" in " ".join(look(CASES / case)["notes"])
    assert look(CASES / case, keep_negatives=True)["interactions"] == 25


@pytest.mark.parametrize(("yes", "no"), [("1", "0"), ("1.0", "-1.0"), ("True", "False")])
def test_a_label_counts_beside_a_rating(yes, no, read):
    text = f"user,item,rating,label\na,x,4,{yes}\na,y,5,{yes}\na,z,5,{no}\n"
    assert read(text).item_ids == read(text, min_rating=1).item_ids == ["x", "y"]


def test_a_label_of_words_is_no_verdict(read):
    assert read("user,track,label\na,x,4AD\na,y,0\na,z,1\n").items == 3


def test_a_quote_escaped_by_a_backslash_far_down_the_file(read):
    rows = "".join(f'"7";"{item}";"0"\n' for item in range(1000, 1400))
    dataset = read('"User-ID";"ISBN";"Book-Rating"\n' + rows + '"7";"04\\"5";"0"\n"7";"9";"8"\n')
    assert (dataset.items, dataset.item_ids[-1]) == (402, '04"5')


def ratings(seed):
    """{user: {item: rating}}, with users from 0 and lists of many lengths."""
    draw = random.Random(seed)
    users, items = draw.randint(6, 14), draw.randint(20, 40)
    return {
        user: {item: draw.randint(1, 5) for item in draw.sample(range(items), length)}
        for user, length in enumerate([9, 9, *draw.sample(range(2, 17), users)])
    }


def triples(table):
    return [(user, item, stars) for user in table for item, stars in table[user].items()]


def dense(table, unrated=0):
    return [[rated.get(item, unrated) for item in range(40)] for rated in table.values()]


def lines(rows, gap=" "):
    return "".join(gap.join(map(str, row)) + "\n" for row in rows)


def written(write):
    content = io.BytesIO()
    write(content)
    return content.getvalue()


def frame(table):
    return pl.DataFrame(triples(table), schema=["user", "item", "rating"], orient="row")


def blocks(table):
    return "".join(
        f"{item}:\n" + "".join(f"{u},{r},2005-01-02\n" for u, i, r in triples(table) if i == item)
        for item in sorted({item for _, item, _ in triples(table)})
    )


WRITERS = {
    "delimited": lambda t, gap: lines(sorted(triples(t), key=lambda row: row[1]), gap),
    "ncf": lambda t, gap: lines([(*row, 978300760) for row in triples(t)], "\t"),
    "lists": lambda t, gap: lines([(user, *t[user]) for user in t], gap),
    "counted-lists": lambda t, gap: lines([(len(rated), *rated) for rated in t.values()], gap),
    "matrix": lambda t, gap: lines(dense(t), gap),
    "matrix-market": lambda t, gap: written(lambda to: mmwrite(to, sparse.coo_array(dense(t)))),
    "npz": lambda t, gap: written(lambda to: sparse.save_npz(to, sparse.csr_array(dense(t)))),
    "netflix": lambda t, gap: blocks(t),
    "json": lambda t, gap: frame(t).write_ndjson(),
    "parquet": lambda t, gap: written(frame(t).write_parquet),
}


@pytest.mark.parametrize("layout", WRITERS)
@settings(max_examples=6, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6), gap=st.sampled_from(" \t,;|"), end=st.sampled_from(["\n", "\r\n"])
)
def test_one_table_reads_the_same_in_every_layout(layout, seed, gap, end):
    table = ratings(seed)
    content = WRITERS[layout](table, gap)
    least = None if "lists" in layout else 2
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "all.rating" if layout == "ncf" else "all")
        path.write_bytes(
            content.replace("\n", end).encode() if isinstance(content, str) else content
        )
        assert look(path)["format"] == layout
        data = load(DataSettings(source=str(path), min_interactions=1, min_rating=least), 0)
    first = layout == "matrix-market"  # It counts from 1.
    assert {
        (int(data.user_ids[user]) - first, int(data.item_ids[item]) - first)
        for part in (data.train, data.test)
        for user, item in zip(part.owners, part.items, strict=True)
    } == {(user, item) for user, item, stars in triples(table) if stars >= (least or 0)}


def cells(rated, shape):
    return [shape.format(*pair) for pair in rated.items()]


def joined(values, gap):
    return gap.join(map(str, values))


FOREIGN = {
    "libfm": lambda t: lines((r, f"{u}:1", f"{i + 50}:1") for u, i, r in triples(t)),
    "svmrank": lambda t: lines((r, f"qid:{u}", f"{i}:1") for u, i, r in triples(t)),
    "item:rating cells": lambda t: lines((u, *cells(t[u], "{}:{}")) for u in t),
    "item:rating cells, no user": lambda t: lines(cells(t[u], "{}:{}") for u in t),
    "one item:rating a row": lambda t: lines((u, f"{i}:{r}") for u, i, r in triples(t)),
    "lda-c": lambda t: lines((len(t[u]), *cells(t[u], "{}:{}")) for u in t),
    "item rating item rating": lambda t: lines((u, *cells(t[u], "{} {}")) for u in t),
    "item,rating cells": lambda t: lines((u, *cells(t[u], "{},{}")) for u in t),
    "user, count, items": lambda t: lines((u, len(t[u]), *t[u]) for u in t),
    "a size line of three": lambda t: lines([(len(t), 40, len(triples(t))), *triples(t)]),
    "a size line of two": lambda t: lines([(len(t), 40), *triples(t)]),
    "a size line of one": lambda t: lines([(len(triples(t)),), *triples(t)]),
    "nodes and edges": lambda t: lines([(54, len(triples(t))), *(row[:2] for row in triples(t))]),
    "kdd blocks": lambda t: "".join(f"{u}|{len(t[u])}\n" + lines(t[u].items(), "\t") for u in t),
    "blocks under user count": lambda t: "".join(
        f"{u} {len(t[u])}\n" + lines((*pair, 5112) for pair in t[u].items()) for u in t
    ),
    "blocks under a user": lambda t: "".join(f"user {u}:\n" + lines(t[u].items()) for u in t),
    "jester": lambda t: lines(
        (
            [len(t[u]), *(r if r == 99 else r * 3.17 - 9 for r in row)]
            for u, row in enumerate(dense(t, 99))
        ),
        ",",
    ),
    "a matrix with 99": lambda t: lines(dense(t, 99)),
    "a matrix with NaN": lambda t: lines(dense(t, "NaN"), ","),
    "a matrix with ?": lambda t: lines(dense(t, "?"), ","),
    "a matrix with blanks": lambda t: lines(dense(t, ""), ","),
    "a matrix with users": lambda t: lines([u, *row] for u, row in enumerate(dense(t))),
    "a pivot of numbers": lambda t: lines(
        [["user", *range(40)], *([u, *row] for u, row in enumerate(dense(t)))], ","
    ),
    "a pivot of titles": lambda t: lines(
        [
            ["userId", *(f"Film {chr(65 + i % 26)}{i}" for i in range(40))],
            *([u, *row] for u, row in enumerate(dense(t, ""))),
        ],
        ",",
    ),
    "a pivot from pandas": lambda t: lines(
        [["", *range(40)], *([u, *row] for u, row in enumerate(dense(t)))], ","
    ),
    "a matrix under item ids": lambda t: lines([range(100, 140), *dense(t)], ","),
    "padded sequences": lambda t: lines((u, *[0] * (17 - len(t[u])), *t[u]) for u in t),
    "baskets": lambda t: lines([7, *t[u]] for u in t),
    "bracketed list cells": lambda t: (
        "user_id,item_id\n" + lines(((u, f'"{[*t[u]]}"') for u in t), ",")
    ),
    "spaced list cells": lambda t: (
        "session,item\n" + lines(((u, joined(t[u], " ")) for u in t), ",")
    ),
    "lists of items and ratings": lambda t: lines(
        ((u, joined(t[u], ","), joined(t[u].values(), ",")) for u in t), "\t"
    ),
    "json with lists": lambda t: lines([json.dumps({"user": u, "item": [*t[u]]})] for u in t),
    "json by user": lambda t: json.dumps({u: [*t[u]] for u in t}),
    "json of arrays": lambda t: json.dumps(triples(t)),
    "json by column": lambda t: json.dumps(frame(t).to_dict(as_series=False), indent=1),
    "arff": lambda t: (
        "@relation r\n@attribute item numeric\n@attribute user numeric\n@data\n"
        + lines(triples(t), ",")
    ),
    "field: value": lambda t: "".join(
        f"product/id: {i}\nreview/by: {u}\n\n" for u, i, _ in triples(t)
    ),
    "html": lambda t: "<!DOCTYPE html>\n<html>\n" + "<p>Not found</p>\n" * 9,
    "titles": lambda t: lines(((u, f"Film {u} (199{u})", "Drama|War") for u in t), "::"),
    "titles, two columns": lambda t: lines(((u, "The Film" + " II" * u) for u in t), "\t"),
    "titles, a header": lambda t: (
        "movieId,title,genres\n" + lines(((u, f"Film {u}", "Drama") for u in t), ",")
    ),
    "user profiles": lambda t: lines(
        ((u, 20 + u, "MF"[u % 2], "writer", 85711 + u) for u in t), "|"
    ),
    "the rating second": lambda t: lines((u, r, i) for u, i, r in triples(t)),
    "the rating first": lambda t: lines((r, u, i + 100) for u, i, r in triples(t)),
    "the time first": lambda t: lines((1600000000 + i, u, i) for u, i, _ in triples(t)),
    "the time second": lambda t: lines((u, 1600000000 + i, i) for u, i, _ in triples(t)),
    "row numbers first": lambda t: lines((n, *row) for n, row in enumerate(triples(t))),
    "embeddings": lambda t: lines((u, 0.31 * u - 1, 0.77 - u, 0.2) for u in t),
    "numpy": lambda t: written(lambda to: np.save(to, np.array(triples(t)))),
    "numpy arrays": lambda t: written(lambda to: np.savez(to, ratings=np.array(triples(t)))),
}


@pytest.mark.parametrize("layout", FOREIGN)
def test_a_layout_that_we_lack_is_refused(layout, saved):
    for seed in range(2):
        with pytest.raises(InputError):
            look(saved(FOREIGN[layout](ratings(seed))))


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("1 5\n2 7 8\n3 7 8 9\n", {"lists": (3, 4, 6), "counted-lists": (3, 4, 6)}),
        ("1 20 30\n2 30 40\n", {"delimited": (2, 2, 2), "lists": (2, 3, 4)}),
        ("0 1 0 2\n0 3 1 0\n1 1 0 0\n", {"delimited": (2, 2, 3), "matrix": (3, 4, 6)}),
    ],
)
def test_where_two_layouts_fit_the_setting_decides(text, sizes, saved):
    with pytest.raises(InputError, match=", ".join(f"data.format={name}" for name in sizes)):
        look(saved(text))
    for name, size in sizes.items():
        assert counts(look(saved(text), format=name, keep_negatives=True)) == size


@pytest.mark.parametrize(
    ("text", "layout", "message"),
    [
        ("2 7 8\n3 7 8\n", "counted-lists", "line 2: '3' is not the number of items"),
        ("0 1 2\n\n0 1\n", "matrix", "line 3: '0 1' is not 3 numbers"),
        ("4:\n7,3,2005-01-02\nseven\n", "netflix", "line 3: 'seven' is neither"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 5\n", None, "as matrix-market"),
        ("%%MatrixMarket matrix array real general\n99999 99999\n", None, "the limit"),
        ("a,b\n", "npz", "Cannot read"),
    ],
)
def test_a_broken_file_of_a_known_layout(text, layout, message, saved):
    with pytest.raises(InputError, match=message):
        look(saved(text), format=layout)


def test_paths_and_names_stay_text(saved, monkeypatch, tmp_path):
    (tmp_path / "t[e]mp*'").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "t[e]mp*'"))
    saved("user,item\nb,z\n", "ab.csv")
    name = "x'); --\"*"
    text = "".join(json.dumps({"user": "a", name: item}) + "\n" for item in "xy")
    for content in (text, f"user\t{name}\na\tx\na\ty\n"):
        assert counts(look(saved(content, "a*.csv"), item_column=name)) == (1, 2, 2)


def test_duckdb_fetches_no_extensions():
    automatic = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%_known_extensions'"
    assert connect().sql(automatic).fetchall() == [("false",), ("false",)]


@pytest.mark.parametrize("end", [b"", b" ", b"\0\n"])
def test_matrix_market_however_it_starts_and_ends(end, saved):
    content = b"\xef\xbb\xbf" + (CASES / "size-line.mtx").read_bytes().rstrip() + end
    assert counts(look(saved(content))) == (6, 8, 20)
