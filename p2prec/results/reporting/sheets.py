"""The figures at full precision, one to a row, for a spreadsheet or a data frame."""

from collections.abc import Iterator
from typing import get_args

from p2prec.results.cells import csv_text
from p2prec.results.reporting.runs import KINDS, most_wrecked
from p2prec.results.reporting.statistics import Estimate
from p2prec.results.reporting.study import Against, Study

_NAMES = "data synthetic variant attack sees_signatures defense"


def sheets(studies: list[Study]) -> dict[str, str]:
    layouts = {
        "results.csv": (_results, "kind metric n mean ci_low ci_high failed not_run wrecked sd"),
        "tests.csv": (
            _tests,
            "against metric n difference ci_low ci_high p p_holm wrecked sd rival",
        ),
        "worst_case.csv": (_worst, "metric n mean ci_low ci_high attacks_missing wrecked sd"),
        "runs.csv": (_runs, "seed folder state error kind metric value wrecked draw"),
        "targets.csv": (_targets, "seed draw target metric value wrecked"),
    }
    return {
        name: csv_text(
            [
                f"{_NAMES} {columns} accounts knowledge".split(),
                *((*row, *_threat(study, row[3])) for study in studies for row in rows(study)),
            ]
        )
        for name, (rows, columns) in layouts.items()
    }


def _threat(study: Study, attack: str) -> tuple[str | None, str]:
    known = [mark for mark in study.advantages.get(attack, ()) if mark != "fake accounts"]
    return study.summaries[0].accounts if study.summaries else None, "; ".join(known)


def _names(study: Study, attack: str, defense: str | None) -> tuple:
    data = (study.summaries[0].data.name, study.synthetic) if study.summaries else (None, None)
    return *data, study.variant, attack, attack in study.sighted, defense


def _figures(estimate: Estimate) -> tuple:
    return estimate.n, estimate.mean, *estimate.interval


def _results(study: Study) -> Iterator[tuple]:
    measures = [measure for kind in (*KINDS, *study.groups) for measure in study.measures(kind)]
    for key, pairing in study.pairings.items():
        names, lacking = _names(study, *key), (pairing.tally("failed"), pairing.tally("not run"))
        for measure in measures:
            if estimate := pairing.estimate(measure):
                yield (
                    *names,
                    *measure,
                    *_figures(estimate),
                    *lacking,
                    estimate.wrecked,
                    estimate.deviation,
                )
        if pairing.runs and not pairing.tally("done"):
            yield *names, None, None, 0, None, None, None, *lacking, None, None


def _tests(study: Study) -> Iterator[tuple]:
    for against in get_args(Against):
        for measure in study.measures(study.kind):
            for (attack, defense), (difference, adjusted) in study.tests(measure, against).items():
                own, rival = (
                    (study.options.compare, defense) if against == "rival" else (defense, None)
                )
                figures = *_figures(difference), difference.p, adjusted
                rest = difference.wrecked, difference.deviation, rival
                yield *_names(study, attack, own), against, measure.name, *figures, *rest


def _worst(study: Study) -> Iterator[tuple]:
    for measure in study.headline:
        for defense in study.defenses:
            if worst := study.worst(defense, measure):
                names, estimate = _names(study, worst.attack, defense), worst.estimate
                figures, deviation = _figures(estimate), estimate.deviation
                if estimate.wrecked:
                    # The score of wrecked peers would rank this defense among the best.
                    figures, deviation = (estimate.n, None, None, None), None
                yield *names, measure.name, *figures, worst.missing, estimate.wrecked, deviation


def _runs(study: Study) -> Iterator[tuple]:
    for run in study.runs:
        own = *_names(study, run.attack, run.defense), run.seed, run.folder.name, run.state
        values: list[tuple] = [(*measure, value) for measure, value in run.values.items()]
        for figure in values or [(None, None, None)]:
            yield *own, run.error, *figure, most_wrecked([run]), run.draw


def _targets(study: Study) -> Iterator[tuple]:
    for run in study.runs:
        own = *_names(study, run.attack, run.defense), run.seed, run.draw
        for target, scores in run.summary.per_target.items() if run.summary else ():
            for figure in scores.items():
                yield *own, target, *figure, most_wrecked([run])
