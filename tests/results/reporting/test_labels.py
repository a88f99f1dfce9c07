"""What a report says beside its numbers: settings, warnings, marks and users' names."""

from markdown_it import MarkdownIt

import p2prec
from p2prec.results.reporting import canvas, tables
from p2prec.results.reporting.finding import find_runs
from p2prec.results.reporting.study import studies

from .made_up import EXPOSURE, HOSTILE, Page, amend, main_table, rows, words, write_run, write_sweep


def test_the_filter_the_split_and_the_settings_are_stated(tmp_path, undrawn):
    data = {"min_interactions": 5, "min_rating": 3.5, "split": "last", "validation_share": 0.1}
    config = {
        "data": data | {"test_share": 0.25},
        "attack": {"fraction": 0.05, "pamn": {"bound": 10.0}},
        "defense": {"clip": {"limit": 0.5, "network": False}},
        "neighbors": {"edges": {"path": "/home/ann/friends.csv"}},
    }
    report = p2prec.report(write_run(tmp_path / "run", "pamn", "clip", config=config))
    assert {
        "Only ratings of at least 3.5. Only users and items with at least 5 interactions.",
        "Test: the latest 25% of each user's items. Validation: the latest 10% of the rest.",
        "pamn: bound=10.0; fraction=0.05",
        "clip: limit=0.5, network=false",
        "edges: path=friends.csv",
    } <= set(Page(report.page.read_text()).texts)
    for name in "report.md", "report.tex", "tables/setup.tex":
        assert "limit=0.5" in (report.page.parent / name).read_text()


def test_a_clean_run_below_most_popular_is_warned_of(tmp_path, undrawn):
    report = p2prec.report(write_run(tmp_path / "run", recall=0.09))
    said = "Recall@20 is 0.0900, below the most-popular ranker"
    assert said in report.warnings[0] and said in report.text
    for name in "report.html", "report.md", "report.tex", "tables/main.tex":
        assert said in (report.page.parent / name).read_text()


def test_wrecked_peers_are_marked_everywhere_and_never_read_as_a_defense(tmp_path, figures):
    exposure = {key: values for key, values in EXPOSURE.items() if "psmu" not in key}
    exposure |= {("pamn", "clip"): [0.0, 0.01, 0.0], ("psmu", "clip"): [0.4, 0.5, 0.6]}
    extras = {"validation": {"recall@20": 0.2}, "detection": {"auc": 0.5}, "measurements": {"m": 1}}
    cells = write_sweep(tmp_path, exposure, **extras) / "cells"
    amend(cells / "9", wrecked=12)
    amend(cells / "10", wrecked=37)
    report = p2prec.report(tmp_path)

    *charted, spread = map(words, figures)
    assert len(charted) == 5 and all("37 wrecked" in text for text in charted)
    assert "12 wrecked" in spread, "It shows the first seed."
    assert "37 wrecked" in report.text
    for name in "report.html", "report.md", "report.tex":
        assert "37 wrecked" in report.page.with_name(name).read_text()
    (study,) = studies(find_runs(tmp_path))
    for table in filter(lambda table: table.estimates, tables.all_tables(study)):
        marked = [entry for row in table.rows for entry in row if entry.wrecked == 37]
        assert marked and "no sign of a defense" in table.caption, table.title
        assert not any(entry.strong for entry in marked)
        if table.measure:
            assert canvas.shades(study, table)[1][2][0] == canvas.INK
    assert main_table(tmp_path)["worst case", "clip"] == ("no score", "pamn, 37 wrecked")

    def column(name, *keys):
        found = rows(report.page.with_name(name), attack="pamn", defense="clip")
        return {tuple(row[key] for key in keys) for row in found}

    assert column("results.csv", "wrecked") == {("37",)}
    assert column("tests.csv", "wrecked", "p", "p_holm") == {("37", "", "")}
    assert column("worst_case.csv", "wrecked", "mean") == {("37", "")}
    assert column("runs.csv", "seed", "wrecked") == {("0", "12"), ("1", "37"), ("2", "0")}
    assert {row["wrecked"] for row in rows(tmp_path / "report/results.csv", defense="none")} == {
        "0"
    }


def test_synthetic_data_and_sighted_attacks_are_labelled_everywhere(tmp_path, figures):
    data = {"name": "synthetic", "synthetic": True}
    report = p2prec.report(write_run(tmp_path / "run", "pamn", data=data, sees_signatures=True))
    assert len(figures) == 6 and all("synthetic data" in words(figure) for figure in figures)
    for name in "report.html", "report.md", "report.tex":
        text = report.page.with_name(name).read_text()
        assert "synthetic data" in text and "pamn (sees signatures)" in text
    found = rows(report.page.with_name("results.csv"))
    assert {(row["synthetic"], row["sees_signatures"]) for row in found} == {("True", "True")}


def test_names_stay_text(tmp_path):
    script, formula, percent, dollars, bar, mixed = HOSTILE
    exposure = {(script, formula): [0.5], (dollars, f"_{bar}"): [0.1], (mixed, percent): [0.2, 0]}
    data = {"name": f"{formula} 映画\x1b[2J", "synthetic": False}
    write_sweep(tmp_path, exposure, [{percent: dollars}], data=data, user=script, targets=HOSTILE)
    (tmp_path / "cells/3/summary.json").unlink()
    (tmp_path / "cells/3/failure.txt").write_text(f"{script}\n{bar}")
    report, labels = p2prec.report(tmp_path), {*HOSTILE, f"_{bar}", f"{script} {bar}"} - {bar}
    assert "\x1b" not in report.text

    page = Page(report.page.read_text())
    assert [tag for tag, _ in page.tags].count("script") == 2
    assert labels <= {text.replace("\n", " ") for text in page.texts}
    assert page.scenes[0]["users"][0] == script
    markdown = MarkdownIt().enable("table").render(report.page.with_name("report.md").read_text())
    assert labels <= set(Page(markdown).texts)
    found = rows(report.page.with_name("results.csv"))
    assert {row["defense"] for row in found} == {"'=1+1", percent, f"_{bar}"}
    latex = report.page.with_name("report.tex").read_text()
    for escaped in (
        r"\ensuremath{<}script\ensuremath{>}",
        r"a\_b\%",
        r"\$x\^{}\$",
        r"\_a\textbar{}b",
        r"{[}c{]}(d) \textbackslash{}e\{\&\#\textasciitilde{}",
    ):
        assert escaped in latex
