"""A report's charts, and the page that shows them."""

import pytest

import p2prec
from p2prec.results.reporting import charts
from p2prec.results.reporting.finding import find_runs
from p2prec.results.reporting.study import studies

from .made_up import RIVALS, Page, amend, rows, words, write_sweep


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
