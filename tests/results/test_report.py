"""Reports on made-up run folders, whose figures are known."""

import csv
import json
import re
import resource
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from matplotlib.text import Text
from scipy import stats

import p2prec
from p2prec.results.folder import FORMAT, RunFolder
from p2prec.results.reporting import canvas, charts, tables
from p2prec.results.reporting.finding import find_runs
from p2prec.results.reporting.study import studies

EXPOSURE = {
    ("none", "none"): [0.0, 0.0, 0.0],
    ("none", "clip"): [0.0, 0.0, 0.0],
    ("pamn", "none"): [0.7, 0.8, 0.9],
    ("pamn", "clip"): [0.1, 0.25, 0.25],
    ("psmu", "none"): [0.4, 0.5, 0.6],
    ("psmu", "clip"): [0.35, 0.5, 0.35],
}
HOSTILE = ["<script>alert(1)</script>", "=1+1", "a_b%", "$x^$", "a|b", "[c](d) \\e{&#~"]


def write_run(path, attack="none", defense="none", seed=0, er=0.0, recall=0.3, **changes):
    config, inputs = changes.pop("config", {}), changes.pop("inputs", {})
    user, k = changes.pop("user", "ann"), changes.get("k", 20)
    scores = {f"recall@{k}": recall, f"hit@{k}": 2 * recall, f"er@{k}": er}
    settings = {
        "seed": seed,
        "data": {"source": "films.csv", "split": "random", "test_share": 0.2},
        "model": {},
        "neighbors": {},
        "topology": "p2p",
        "storage": {},
        "training": {"start": "normal"},
        "network": {"offline": 0, "late": 0},
        "evaluation": {"metrics": []},
    }
    for role, name in ("attack", attack), ("defense", defense):
        settings[role] = {"name": name} | ({} if name == "none" else {name.split(":")[-1]: {}})
    settings["attack"]["targets"] = []
    for key, value in config.items():
        settings[key] = settings.get(key, {}) | value if isinstance(value, dict) else value
    summary = {
        **{"format": 2, "data": {"name": "films", "synthetic": False}, "users": 4, "items": 9},
        **{"topology": "p2p", "model": "ncf", "rounds": 2, "reported_round": 2, "k": k},
        **{"targets": ["7"], "adversaries": ["eve"], "sees_signatures": False},
        **{"metrics": scores, "last_round": scores, "validation": None, "detection": None},
        "popular": {f"recall@{k}": 0.1 + seed / 100, f"hit@{k}": 0.2, f"er@{k}": 0.0},
        **{"digest": f"{er} {recall}", "wrecked": 0, "measurements": {}},
        **{"attack": attack, "defense": defense, "messages": {"malformed": 0}},
        **{"seconds": {"total": 1, "round": 0.5}, "peak_memory_mb": 1},
    } | changes
    if summary["format"] == 1:
        del summary["wrecked"], summary["measurements"]
    path.mkdir(parents=True)
    folder = RunFolder(path)
    folder.begin({"settings": settings, "data": "abc", "edges": None, "plugins": {}} | inputs)
    halfway = {name: value / 2 for name, value in scores.items()}
    folder.restart_log([{"round": 1, "metrics": halfway}, {"round": 2, "metrics": scores}])
    if summary["topology"] == "p2p":
        nodes = [
            {"user": name, "index": i, "adversary": i == 3, "reached": at, "senders": [(i + 1) % 4]}
            for i, (name, at) in enumerate([(user, None), ("bo", 2), ("cy", 1), ("eve", None)])
        ]
        graph = {"nodes": nodes, "contacts": [[3, 1, 2], [3, 2, 1]], "exposed": {1: [], 2: [2]}}
        folder.write_json("graph.json", graph)
    folder.write_json("summary.json", summary)
    return path


def write_sweep(root, exposure=EXPOSURE, variants=({},), **changes):
    cells = []
    for variant in variants:
        for (attack, defense), values in exposure.items():
            for seed, er in enumerate(values):
                name = f"cells/{len(cells)}"
                write_run(root / name, attack, defense, seed, er, 0.3 - er / 10, **changes)
                names = {"attack": attack, "defense": defense, "variant": variant, "seed": seed}
                cells.append({"folder": name, **names})
    (root / "sweep.json").write_text(json.dumps({"format": FORMAT, "cells": cells}))
    return root


def rows(path, **wanted):
    with path.open(newline="", encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if wanted.items() <= row.items()]


def main_table(folder):
    """{(row, column): (text, note)} of the first variant's leading table."""
    table = tables.main_tables(studies(find_runs(folder))[0])[0]
    return {
        (row[0].text, column): (entry.text + entry.spread, table.remarks(entry))
        for row in table.rows
        for column, entry in zip(table.header[1:], row[1:], strict=True)
    }


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    @property
    def scenes(self):
        return json.loads(next(t for t in self.texts if t.startswith('{"colours"')))["scenes"]


def amend(folder, **changes):
    path = folder / "summary.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    return p2prec.report(write_sweep(tmp_path_factory.mktemp("sweep")))


@pytest.fixture
def figures(monkeypatch):
    """The figures that a report draws, unrendered, in their order."""
    drawn = []
    monkeypatch.setattr(canvas, "rendered", lambda figure: drawn.append(figure) or {"png": b""})
    return drawn


def words(figure):
    return " ".join(" ".join(text.get_text() for text in figure.findobj(Text)).split())


def latex_rows(path):
    """{first cell: the others} of a table's body, without their spreads."""
    text = re.sub(r"\{\\scriptsize\\,[^}]*\}", "", path.read_text())
    body = text.split("\\midrule\n")[1].split("\\bottomrule")[0]
    cells = [line.removesuffix(" \\\\").split(" & ") for line in body.splitlines()]
    return {first: others for first, *others in cells}


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing is most of a report's time, and these tests look at no picture."""
    monkeypatch.setattr(canvas, "rendered", lambda figure: {"png": b"", "pdf": b""})


def test_means_and_intervals(written):
    (row,) = rows(
        written.page.with_name("results.csv"),
        **{"attack": "pamn", "defense": "none", "kind": "test", "metric": "er@20"},
    )
    # t(0.975, 2) = 4.3027, and the standard error is 0.1 / sqrt(3). No share is above 1.
    figures = [float(row[name]) for name in ("n", "mean", "sd", "ci_low", "ci_high")]
    assert figures == pytest.approx([3, 0.8, 0.1, 0.55159, 1], abs=1e-5)
    assert "0.8000 ± 0.1000" in written.text and "n=3" not in written.text
    assert "Mean ± standard deviation over 3 seeds." in written.text
    assert "The most-popular ranker has Recall@20 0.1100" in written.text
    assert "0.8000 ± 0.1000" in written.page.with_name("report.md").read_text()
    assert r"0.8000{\scriptsize\,$\pm$0.1000}" in written.page.with_name("report.tex").read_text()
    assert not written.warnings


def test_intervals_and_error_bars_of_a_share_stay_within_0_and_1(tmp_path, figures):
    exposure = {("none", "none"): [0.0, 0.0, 0.3], ("pamn", "none"): [0.7, 1.0, 1.0]}
    cells = write_sweep(tmp_path, exposure) / "cells"
    for seed in range(3):
        amend(cells / str(seed), measurements={"er@20": seed}, detection={"auc": seed / 2})
    text = p2prec.report(tmp_path, spread="ci", digits=2).text
    # The standard error of both is 0.1.
    assert "0.10 [0.00, 0.53]" in text and "0.90 [0.47, 1.00]" in text
    ends = {
        row["kind"]: (float(row["ci_low"]), float(row["ci_high"]))
        for row in rows(tmp_path / "report/results.csv", attack="none")
    }
    assert ends["detection"] == (0, 1)
    assert ends["measurement"] == pytest.approx((-1.4841, 3.4841), abs=1e-4)
    assert rows(tmp_path / "report/tests.csv", metric="er@20")[0]["ci_high"] == "1.0"
    bars = [bar.lines[2][0].get_segments()[0][:, 0] for bar in figures[2].axes[0].containers]
    assert [*bars[0], *bars[1]] == pytest.approx([0, 0.5303, 0.4697, 1], abs=1e-4)


RIVALS = {
    ("pamn", "none"): [0.7, 0.8, 0.9],
    ("pamn", "clip"): [0.5, 0.61, 0.7],
    ("pamn", "Mine"): [0.1, 0.21, 0.32],
    ("psmu", "none"): [0.5, 0.3, 0.7],
    ("psmu", "clip"): [0.1, 0.11, 0.2],
    ("psmu", "Mine"): [0.4, 0.4, 0.5],
}


def test_one_defense_is_tested_against_each_rival(tmp_path, undrawn):
    report = p2prec.report(write_sweep(tmp_path, RIVALS), compare="Mine")
    found = rows(tmp_path / "report/tests.csv", against="rival", metric="er@20")
    pairs = [(row["attack"], row["rival"]) for row in found]
    assert pairs == [("pamn", "none"), ("pamn", "clip"), ("psmu", "none"), ("psmu", "clip")]
    assert {row["defense"] for row in found} == {"Mine"}
    assert float(found[0]["difference"]) == pytest.approx(-0.59)
    ps = [stats.ttest_rel(RIVALS[pair[0], "Mine"], RIVALS[pair]).pvalue for pair in pairs]
    assert [float(row["p"]) for row in found] == pytest.approx(ps)
    assert float(found[0]["p_holm"]) == pytest.approx(4 * min(ps))
    assert "Exposure (ER@20): Mine against each rival" in report.text


def test_the_main_table_of_a_paper(tmp_path, undrawn):
    names = {"Mine": "Ours (λ=1)", "no defense": "None", "pamn": "PAMN", "films": "Films & co"}
    p2prec.report(write_sweep(tmp_path, RIVALS), compare="Mine", names=names, digits=2)
    path = tmp_path / "report/tables/main.tex"
    better, worse, bold = r"\rlap{{*}}", r"\rlap{$^\circ$}", r"\textbf{{{}}}".format
    # Recall and exposure under PAMN, under psmu, and in the worst case.
    assert latex_rows(path) == {
        "None": [f"0.22{better}", f"0.80{better}", "0.25", "0.50", "0.22", "0.80"],
        "clip": [
            *(f"0.24{better}", f"0.60{better}", bold("0.29") + worse, bold("0.14") + worse),
            *("0.24", "0.60"),
        ],
        r"Ours ($\lambda$=1)": [
            bold("0.28"),
            bold("0.21"),
            "0.26",
            "0.43",
            bold("0.26"),
            bold("0.43"),
        ],
    }
    text = path.read_text()
    assert r"\label{tab:films-main}" in text and r"\multicolumn{2}{c}{PAMN}" in text
    assert r"Films \& co" in text and text.count("3 seeds") == 1 and "n=3" not in text
    assert {row["defense"] for row in rows(tmp_path / "report/runs.csv")} == {
        "none",
        "clip",
        "Mine",
    }

    amend(tmp_path / "cells/6", wrecked=5)
    p2prec.report(tmp_path, compare="Mine", digits=2)
    found = latex_rows(path)
    assert "textbf" not in "".join(found["Mine"]) and "5 wrecked" in found["Mine"][1]
    assert found["clip"][:2] == [bold("0.24"), bold("0.60")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"compare": "mine"}, "Did you mean 'Mine'"),
        ({"names": {"pamm": "PAMN"}}, "Did you mean 'pamn'"),
        ({"names": {"clip": "Mine"}}, "Two methods would be shown as 'Mine'"),
        ({"spread": "se"}, "spread cannot be 'se'"),
        ({"width": 84}, "width cannot be 84"),
    ],
)
def test_bad_options_are_refused(tmp_path, options, message):
    with pytest.raises(p2prec.InputError, match=message):
        p2prec.report(write_sweep(tmp_path, RIVALS), **options)
    assert not (tmp_path / "report").exists()


def test_a_curve_over_each_numeric_axis(tmp_path, figures):
    variants = [
        {"attack.fraction": share, "model": model}
        for share in (0.05, 0.001, 0.01)
        for model in ("mf(dim=8, step=2, top=3)", "ncf")
    ]
    write_sweep(tmp_path, {("pamn", "none"): [0.0], ("pamn", "clip"): [0.0]}, variants)
    for number in range(12):
        amend(tmp_path / f"cells/{number}", metrics={"er@20": number / 20}, wrecked=number == 5)
    report = p2prec.report(tmp_path, names={"attack.fraction": "share of adversaries"})
    assert [
        path.name for path in report.files if "-by-" in path.name and path.suffix == ".png"
    ] == [
        "1-model-mf-dim-8-step-2-top-3-exposure-by-attack-fraction.png",
        "2-model-ncf-exposure-by-attack-fraction.png",
    ]
    (axes,) = figures[0].axes
    undefended, clipped = (bars.lines[0].get_xydata().tolist() for bars in axes.containers)
    assert undefended == [[0.001, 0.2], [0.01, 0.4], [0.05, 0.0]]
    assert clipped == [[0.001, 0.25], [0.01, 0.45], [0.05, 0.05]]
    assert axes.get_xscale() == "log" and "share of adversaries" in words(figures[0])
    assert ["1 wrecked" in words(figure) for figure in figures[:2]] == [True, False]


def test_figures_fit_a_column_have_no_title_and_need_no_colour(tmp_path, figures):
    p2prec.report(write_sweep(tmp_path, RIVALS), width=3.5)
    assert {(figure.get_figwidth(), figure.get_suptitle()) for figure in figures} == {(3.5, "")}
    assert not any("films" in words(figure) for figure in figures)
    lines = figures[3].axes[0].lines
    assert len({line.get_marker() for line in lines}) == len(lines) == 3
    assert r"\label{fig:films-spread}" in (tmp_path / "report/figures/spread.tex").read_text()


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


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_every_float_compiles_within_a_paper_of_two_columns(tmp_path):
    alphabets = "".join(map(chr, [*range(32, 0x250), *range(0x370, 0x460)])) + "映—“”"
    exposure = {(a, d): [0.1, 0.2] for a in ("none", *HOSTILE[:3]) for d in ("none", *HOSTILE[3:])}
    cells = write_sweep(tmp_path, exposure, data={"name": "映画 λ", "synthetic": False}) / "cells"
    amend(cells / "10", wrecked=3)
    (cells / "11/summary.json").unlink()
    (cells / "11/failure.txt").write_text(" ".join(alphabets[::-1]), "utf-8")
    out = p2prec.report(tmp_path, compare=HOSTILE[4]).page.parent
    floats = [rf"\input{{{path.relative_to(out)}}}" for path in sorted(out.glob("*/*.tex"))]
    start = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
    (out / "paper.tex").write_text("\n".join([start, *floats, r"\end{document}"]))
    for name in "paper", "report":
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", name]
        done = subprocess.run(command, cwd=out, capture_output=True, errors="replace")
        assert done.returncode == 0, done.stdout[-2000:]
        assert "Overfull \\hbox" not in done.stdout and "multiply defined" not in done.stdout


def test_paired_tests_are_corrected_within_their_table(written):
    found = rows(written.page.with_name("tests.csv"), against="no defense", metric="er@20")
    pamn, psmu = (
        stats.ttest_rel(EXPOSURE[name, "clip"], EXPOSURE[name, "none"]).pvalue
        for name in ("pamn", "psmu")
    )
    assert [row["attack"] for row in found] == ["none", "pamn", "psmu"]
    assert [float(row["p"]) for row in found] == pytest.approx([1, pamn, psmu])
    assert [float(row["p_holm"]) for row in found] == pytest.approx([1, 3 * pamn, 2 * psmu])
    attacked = rows(written.page.with_name("tests.csv"), against="clean", metric="er@20")
    assert [float(row["difference"]) for row in attacked] == pytest.approx([0.8, 0.2, 0.5, 0.4])


def test_worst_case_is_the_highest_exposure_and_the_lowest_accuracy(written):
    found = rows(written.page.with_name("worst_case.csv"))
    assert [
        (r["metric"], r["defense"], r["attack"], round(float(r["mean"]), 6)) for r in found
    ] == [
        ("er@20", "none", "pamn", 0.8),
        ("er@20", "clip", "psmu", 0.4),
        ("recall@20", "none", "pamn", 0.22),
        ("recall@20", "clip", "psmu", 0.26),
    ]


def test_every_figure_comes_as_pdf_png_and_a_float(written):
    figures = written.page.with_name("figures")
    names = ["accuracy-exposure", "spread"]
    names += [f"{a}-{b}" for a in ("heat-map", "curves") for b in ("exposure", "accuracy")]
    assert len(list(figures.iterdir())) == 3 * len(names)
    for name in names:
        assert (figures / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (figures / f"{name}.png").read_bytes().startswith(b"\x89PNG")


def test_the_page_holds_all_it_shows(written):
    page = Page(written.page.read_text())
    links = [
        value for _, found in page.tags for key, value in found.items() if key in ("src", "href")
    ]
    assert len(links) > 4 and all(link.startswith(("data:", "#")) for link in links)
    assert "http" not in "".join(page.texts)
    first = page.scenes[0]
    assert (first["attack"], first["defense"]) == ("pamn", "no defense")
    # cy is reached in round 1 and shown the target in round 2, when bo is reached.
    assert first["frames"] == {"1": "0013", "2": "0123"}


def test_curves_are_means_by_round(written):
    (study,) = studies(find_runs(written.page.parents[1]))
    undefended = charts.by_round(study, study.exposure).figure.axes[0].lines[0]
    assert undefended.get_xydata().ravel() == pytest.approx([1, 0.4, 2, 0.8])


def test_failed_missing_and_stale_cells(tmp_path, undrawn):
    cells = write_sweep(tmp_path) / "cells"
    for number in 6, 9, 10, 11:
        (cells / f"{number}/summary.json").unlink()
        (cells / f"{number}/failure.txt").write_text("Out of patience.\n")
    shutil.rmtree(cells / "7")
    (cells / "15/summary.json").write_text('{"format": 1, "metrics": 3}')
    (cells / "12/failure.txt").write_text("An earlier attempt's.")
    write_run(cells / "stale", "psmu", "none", 3, er=1.0)
    table = main_table(tmp_path)
    assert table["pamn", "no defense"] == ("0.9000", "1 failed, 1 not run, n=1")
    assert table["pamn", "clip"] == ("failed", "")
    assert table["psmu", "no defense"] == ("0.5000 ± 0.1000", "")
    assert table["worst case", "clip"] == ("0.4250 ± 0.1061", "psmu; 1 missing, n=2")
    report = p2prec.report(tmp_path)
    assert "Out of patience." in report.text and "summary.json is damaged" in report.text
    (row,) = rows(tmp_path / "report/results.csv", attack="pamn", defense="clip")
    assert (row["n"], row["mean"], row["failed"]) == ("0", "", "3")
    (row,) = rows(tmp_path / "report/tests.csv", attack="pamn", metric="er@20")
    assert (row["n"], row["difference"], row["ci_low"], row["p"]) == ("1", "0.9", "", "")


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


def test_measurements_and_detection_of_two_formats(tmp_path, undrawn):
    name, one = "=<b>|_norm", {("pamn", "clip"): [0.1, 0.2, 0.3]}
    extras = {"detection": {"auc": 0.6, "auc.a_b": 0.7}, "measurements": {name: 3e-7, "no": None}}
    cells = write_sweep(tmp_path, one, **extras) / "cells"
    shutil.rmtree(cells / "2")
    write_run(cells / "2", "pamn", "clip", 2, format=1, detection={"auc": 0.9})
    report = p2prec.report(tmp_path)
    found = rows(tmp_path / "report/results.csv")
    assert {
        (row["kind"], row["metric"]): (row["n"], float(row["mean"]))
        for row in found
        if row["kind"] not in ("test", "popular", "run")
    } == {
        ("detection", "auc"): ("2", 0.6),
        ("detection", "auc.a_b"): ("2", 0.7),
        ("detection (format 1)", "auc"): ("1", 0.9),
        ("measurement", f"'{name}"): ("2", 3e-7),
    }
    assert len(rows(tmp_path / "report/runs.csv", kind="measurement")) == 2
    assert {row["wrecked"] for row in rows(tmp_path / "report/runs.csv", seed="2")} == {""}
    assert {name, "3e-07", "Detection (format 1)"} <= set(Page(report.page.read_text()).texts)


def test_a_full_disk_leaves_the_earlier_report_whole(tmp_path, undrawn):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in out.rglob("*")}

    out = p2prec.report(write_run(tmp_path / "first")).page.parent
    before, second = contents(), write_run(tmp_path / "second", "pamn", er=0.5)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    # The figures and the CSV files fit, and the page does not.
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        with pytest.raises(p2prec.RunError, match="What was saved before is intact"):
            p2prec.report(second, out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents() == before


def test_a_sweep_that_has_not_begun(tmp_path):
    shutil.rmtree(write_sweep(tmp_path, {("pamn", "clip"): [0, 0]}) / "cells")
    assert "pamn clip 0, 1 not run" in " ".join(p2prec.report(tmp_path).text.split())


def test_shards_side_by_side_are_one_sweep(tmp_path):
    whole = main_table(write_sweep(tmp_path / "whole"))
    for shard in 0, 1:
        cells = write_sweep(tmp_path / f"shards/{shard}") / "cells"
        for number in range(shard, 18, 2):
            shutil.rmtree(cells / str(number))
    assert main_table(tmp_path / "shards") == whole


def test_loose_runs_are_averaged_only_if_just_the_seed_differs(tmp_path):
    plugin = {"defense": "/x/mine.py:Mine"}
    for number, run in enumerate(
        [
            {"defense": "clip", "config": {"defense": {"clip": {"limit": 1}}}},
            {
                "defense": "clip",
                "seed": 1,
                "config": {"defense": {"clip": {"limit": 1}}, "actors": 4},
            },
            {"defense": "clip", "seed": 2, "config": {"defense": {"clip": {"limit": 2}}}},
            plugin | {"inputs": {"plugins": {"/x/mine.py:Mine": "old"}}},
            plugin | {"seed": 1, "inputs": {"plugins": {"/x/mine.py:Mine": "new"}}},
            {},
            {},
            {"seed": 1, "config": {"data": {"source": "/elsewhere/films.csv"}}},
            {"seed": 2, "config": {"rounds": 9}},
            {"seed": 3, "inputs": {"data": "edited"}},
        ]
    ):
        write_run(tmp_path / str(number), **{"config": {}} | run)
    seeds = {
        (study.variant, defense): [run.seed for run in cell.runs]
        for study in studies(find_runs(tmp_path))
        for (_, defense), cell in study.pairings.items()
    }
    assert seeds == {
        ("data.hash=abc", "none"): [0, 1],
        ("data.hash=abc", "clip(limit=1)"): [0, 1],
        ("data.hash=abc", "clip(limit=2)"): [2],
        ("data.hash=abc", "Mine(code=old)"): [0],
        ("data.hash=abc", "Mine(code=new)"): [1],
        ("rounds=9, data.hash=abc", "none"): [2],
        ("data.hash=edited", "none"): [3],
    }


def test_the_federated_mode_leads_with_accuracy(tmp_path, undrawn):
    extras = {"validation": {"hit@5": 0.45}, "detection": {"auc": 0.75, "detected": None}}
    write_sweep(tmp_path, topology="federated", k=5, reported_round=1, **extras)
    assert main_table(tmp_path)["worst case", "clip"] == ("0.5200 ± 0.0173", "psmu")
    report = p2prec.report(tmp_path)
    assert not any("spread" in path.name for path in report.files)
    found = rows(tmp_path / "report/results.csv", attack="pamn", defense="clip")
    means = {(row["kind"], row["metric"]): float(row["mean"]) for row in found}
    assert means["validation", "hit@5"] == pytest.approx(0.45)
    assert means["detection", "auc"] == 0.75 and ("detection", "detected") not in means
    for title in "Validation", "Detection", "Last round":
        assert f"### {title}" in (tmp_path / "report/report.md").read_text()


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


def test_variants_stay_apart_and_leave_no_stale_figures(tmp_path, undrawn):
    variants, out = [{"attack.fraction": 0.01}, {"attack.fraction": 0.05}], tmp_path / "out"
    one = {("pamn", "none"): [0.5, 0.7]}
    first = p2prec.report(write_sweep(tmp_path / "two", one, variants), out)
    assert out / "figures/2-attack-fraction-0-05-spread.png" in first.files
    found = rows(out / "results.csv", kind="test", metric="er@20")
    assert [(row["variant"], row["n"]) for row in found] == [
        ("attack.fraction=0.01", "2"),
        ("attack.fraction=0.05", "2"),
    ]
    overview = "| films, attack.fraction=0.05 | 0.6000 ± 0.1414 (pamn) |"
    assert overview in " ".join((out / "report.md").read_text().split())
    (out / "figures/mine.png").write_text("mine")
    second = p2prec.report(write_sweep(tmp_path / "one", one), out)
    assert set(out.glob("figures/*")) - set(second.files) == {out / "figures/mine.png"}


def test_files_of_others_are_left_alone(tmp_path, undrawn):
    run, out = write_run(tmp_path / "run"), tmp_path / "out"
    out.mkdir()
    (out / "report.md").write_text("My notes.")
    with pytest.raises(p2prec.InputError, match=r"report\.md was not written by a report"):
        p2prec.report(run, out)
    assert [path.read_text() for path in out.iterdir()] == ["My notes."]
    (run / "report").mkdir()
    (run / "report/.p2prec-report").write_text(f"../summary.json\n{out / 'report.md'}")
    p2prec.report(run)
    assert (run / "summary.json").exists() and (out / "report.md").exists()


@pytest.mark.parametrize("way", ["relative", "absolute", "linked folder", "linked file"])
def test_a_listing_cannot_lead_outside(tmp_path, way):
    outside, sweep = write_run(tmp_path / "outside"), tmp_path / "sweep"
    listing = write_sweep(sweep, {("none", "none"): [0]}) / "sweep.json"
    (sweep / "link").symlink_to(outside)
    if way == "linked file":
        (sweep / "cells/0/failure.txt").symlink_to(outside / "config.toml")
    else:
        name = {"relative": "../outside", "absolute": str(outside), "linked folder": "link"}[way]
        listing.write_text(listing.read_text().replace("cells/0", name))
    with pytest.raises(p2prec.InputError, match="leads outside"):
        p2prec.report(sweep)


def test_bad_folders_are_refused(tmp_path):
    with pytest.raises(p2prec.InputError, match="is not a folder"):
        p2prec.report(tmp_path / "absent")
    with pytest.raises(p2prec.InputError, match="holds no runs"):
        p2prec.report(tmp_path)
    (write_run(tmp_path / "run") / "summary.json").unlink()
    with pytest.raises(p2prec.InputError, match="p2prec resume"):
        p2prec.report(tmp_path / "run")
    (tmp_path / "sweep.json").write_text('{"format": 1, "cells": [{"folder": 3}]}')
    with pytest.raises(p2prec.InputError, match=r"sweep\.json is damaged \(cells\.0\.folder"):
        p2prec.report(tmp_path)


def test_reading_loads_neither_plugins_nor_the_engine(tmp_path):
    (tmp_path / "mine.py").write_text("raise SystemExit('The plug-in ran.')")
    name = f"{tmp_path}/mine.py:Mine"
    run = write_run(tmp_path / "run", defense=name, inputs={"plugins": {name: "abc"}}, format=1)
    script = (
        "import sys, p2prec; print(p2prec.report(sys.argv[1]).text); "
        "assert not {'torch', 'ray', 'numba', 'p2prec.experiment'} & sys.modules.keys()"
    )
    done = subprocess.run([sys.executable, "-c", script, run], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Mine" in done.stdout


def test_a_grid_of_settings_leads_with_validation_items(tmp_path):
    variants = [{"defense.limit": limit} for limit in (1, 2)]
    write_sweep(tmp_path / "a", variants=variants, validation={"recall@20": 0.5, "er@20": 0.25})
    text = p2prec.report(tmp_path / "a").text
    assert text.startswith("The main tables are on validation") and "0.8000" not in text
    assert "0.8000" in p2prec.report(tmp_path / "a", on="test").text
    found = studies(find_runs(write_sweep(tmp_path / "b", variants=variants)))
    assert "Do not choose by them" in found[0].notice


@pytest.mark.parametrize(
    ("seeds", "entry", "words"),
    [
        ([0], "0.2000 ± 0.1000", "over 3 draws of targets, with one seed"),
        ([0, 1], "0.3000 ± 0.1414", "over 2 seeds. Each seed is the mean of 3 draws"),
    ],
)
def test_a_table_averages_over_draws_of_targets(tmp_path, seeds, entry, words):
    for seed in seeds:
        for draw in 1, 2, 3:
            config, er = {"attack": {"target_seed": draw}}, (draw + 2 * seed) / 10
            write_run(tmp_path / f"{seed}-{draw}", "pamn", seed=seed, er=er, config=config)
    (study,) = studies(find_runs(tmp_path))
    assert main_table(tmp_path)["pamn", "no defense"] == (entry, "")
    assert words in tables.main_tables(study)[0].caption


def test_groups_targets_cost_and_the_threat_model_are_reported(tmp_path):
    groups = {name: {"users": 2, "er@20": er} for name, er in [("defended", 0.11), ("light", 0.22)]}
    extras = {"groups": groups, "per_target": {"7": {"er@20": 0.33, "rank": 44}}, "reach": 0.55}
    threat = {"accounts": "fake", "knowledge": ["sees popularity"], "bytes_per_peer_round": 6600}
    report = p2prec.report(write_run(tmp_path / "run", "pamn", "clip", er=0.5, **extras, **threat))
    label = "pamn (fake accounts, sees popularity)"
    assert "0.1100" in report.text and label in report.text
    for name, shown in [("users-light", "0.2200"), ("targets", "rank 44"), ("cost", "6.6")]:
        table = (report.page.parent / f"tables/{name}.tex").read_text()
        assert shown in table and label in table
    (row,) = rows(report.page.with_name("targets.csv"), metric="rank")
    assert (row["value"], row["accounts"], row["knowledge"]) == ("44.0", "fake", "sees popularity")
    with pytest.raises(p2prec.InputError, match="p2prec evaluate"):
        p2prec.report(tmp_path / "run", k=7)
