"""The numbers in a report's tables, and their LaTeX."""

import re
import shutil
import subprocess

import pytest
from scipy import stats

import p2prec
from p2prec.results.reporting import tables
from p2prec.results.reporting.finding import find_runs
from p2prec.results.reporting.study import studies

from .made_up import (
    EXPOSURE,
    HOSTILE,
    RIVALS,
    Page,
    amend,
    main_table,
    rows,
    write_run,
    write_sweep,
)


def latex_rows(path):
    """{first cell: the others} of a table's body, without their spreads."""
    text = re.sub(r"\{\\scriptsize\\,[^}]*\}", "", path.read_text())
    body = text.split("\\midrule\n")[1].split("\\bottomrule")[0]
    cells = [line.removesuffix(" \\\\").split(" & ") for line in body.splitlines()]
    return {first: others for first, *others in cells}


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
