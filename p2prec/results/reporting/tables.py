"""What the tables say, whatever format they are written in."""

from collections import defaultdict
from typing import NamedTuple

from p2prec.results.reporting.runs import NONE, Measure
from p2prec.results.reporting.statistics import LEVEL, Estimate
from p2prec.results.reporting.study import Against, PairedTest, Pairing, Study
from p2prec.results.reporting.text import WRECKED, wreckage

METHOD = (
    "Figures are means over seeds, on benign users, ± half the 95% confidence interval (Student t; "
    "none for one seed); n counts the seeds. Tests are two-sided t tests paired by seed. Their "
    "p-values are adjusted by Holm's method over all the tests in one table, and are bold below "
    "0.05. A difference that is the same on every seed has no variance, and so no p-value."
)

_DETAILS = {
    "test": ("All metrics", "On test items."),
    "validation": ("Validation", "On validation items. Choose settings by these."),
    "last round": ("Last round", "On test items after the last round, whichever round was best."),
    "detection": (
        "Detection",
        "Of messages to benign receivers, from senders that they list, unless it says unlisted. "
        "auc: the chance that a hostile one is scored above a benign one. The rates: the shares "
        "of hostile (true) and benign (false) ones dropped. detected, falsely_detected: the shares "
        "of adversaries and of benign senders most of whose messages were among the 5% most "
        "suspicious.",
    ),
    "detection (format 1)": (
        "Detection (format 1)",
        "From runs of p2prec 0.2.0 or earlier, whose definitions differ from today's and from one "
        "defense to another. Run them again to compare defenses.",
    ),
    "measurement": ("Measurements", "Values that the methods recorded."),
}
_MOST_MEASURES = 5
"""In one table."""


class Entry(NamedTuple):
    text: str
    note: str = ""
    value: float | None = None
    """Set where a heat map shades it."""

    strong: bool = False
    wrecked: int | None = None

    @property
    def remarks(self) -> str:
        return ", ".join(filter(None, [self.note, wreckage(self.wrecked)]))


class ReportTable(NamedTuple):
    title: str
    about: str
    header: list[str]
    rows: list[list[Entry]]
    labels: int = 1
    """How many columns, from the left, hold words."""

    footer: int = 0
    """How many rows, from the bottom, sum up the others."""

    measure: Measure | None = None
    """Set if this is the attack-by-defense table of a measure."""

    @property
    def caption(self) -> str:
        if any(entry.wrecked for row in self.rows for entry in row):
            return f"{self.about} {WRECKED} The count is the most in one run."
        return self.about


def overview_tables(studies: list[Study]) -> list[ReportTable]:
    """Sets the variants side by side, if there are several."""
    by_title = defaultdict(list)
    for study in studies:
        for measure in study.headline if study.attacks != [NONE] else ():
            by_title[measure_title(study, measure)].append((study, measure))
    return [_overview(title, found) for title, found in by_title.items() if len(found) > 1]


def main_tables(study: Study) -> list[ReportTable]:
    return [_matrix(study, measure) for measure in study.headline]


def test_tables(study: Study) -> list[ReportTable]:
    kinds: tuple[Against, ...] = "clean", "no defense"
    found = [_tests(study, measure, against) for against in kinds for measure in study.headline]
    return [table for table in found if table.rows]


def detail_tables(study: Study) -> list[ReportTable]:
    return [
        _details(study, kind, measures[start : start + _MOST_MEASURES])
        for kind in _DETAILS
        for measures in [study.measures(kind)]
        for start in range(0, len(measures), _MOST_MEASURES)
    ]


def all_tables(study: Study) -> list[ReportTable]:
    return main_tables(study) + unfinished_tables(study) + test_tables(study) + detail_tables(study)


def unfinished_tables(study: Study) -> list[ReportTable]:
    """The failed runs. Those not run are listed too if there is no main table to count them."""
    seeds: dict[tuple[str, ...], list[str]] = {}
    for run in study.runs:
        if run.state == "failed" or not study.summaries:
            names = study.attack_label(run.attack), study.defense_label(run.defense)
            seeds.setdefault((*names, run.state, run.error), []).append(str(run.seed))
    rows = [
        [Entry(text) for text in (*key[:2], ", ".join(own), *key[2:])] for key, own in seeds.items()
    ]
    header = ["attack", "defense", "seeds", "state", "error"]
    table = ReportTable(
        "Runs without a result", "They count in no mean and no test.", header, rows, 5
    )
    return [table] if rows else []


def measure_title(study: Study, measure: Measure) -> str:
    return f"{study.role(measure).title()} ({measure.name})"


def _number(estimate: Estimate, sign: str = "", digits: str = ".4f") -> str:
    margin = "" if estimate.margin is None else f" ± {estimate.margin:{digits}}"
    return f"{estimate.mean:{sign}z{digits}}{margin}"


def _mean(estimate: Estimate) -> Entry:
    return Entry(_number(estimate), f"n={estimate.n}", estimate.mean, wrecked=estimate.wrecked)


def _pairing(pairing: Pairing, measure: Measure) -> Entry:
    lacking = {
        state: pairing.tally(state) for state in ("failed", "not run") if pairing.tally(state)
    }
    counts = [f"{count} {state}" for state, count in lacking.items()]
    if estimate := pairing.estimate(measure):
        entry = _mean(estimate)
        return entry._replace(note=", ".join([entry.note, *counts]))
    if len(lacking) > 1:
        return Entry("failed", ", ".join(["n=0", *counts]))
    return Entry(next(iter(lacking)), "n=0") if lacking else Entry("-")


def _worst(study: Study, defense: str, measure: Measure) -> Entry:
    worst = study.worst(defense, measure) if defense in study.defenses else None
    if worst is None:
        return Entry("-")
    note = study.attack_label(worst.attack) + f"; {worst.missing} missing" * bool(worst.missing)
    entry = _mean(worst.estimate)._replace(note=note)
    return entry._replace(text="no score") if entry.wrecked else entry


def _overview(title: str, found: list[tuple[Study, Measure]]) -> ReportTable:
    defenses = list(dict.fromkeys(defense for study, _ in found for defense in study.defenses))
    rows = [
        [Entry(study.title), *(_worst(study, defense, measure) for defense in defenses)]
        for study, measure in found
    ]
    header = ["variant", *map(Study.defense_label, defenses)]
    caption = "Under the attack that does most harm."
    return ReportTable(f"{title}: worst case by variant", caption, header, rows)


def _matrix(study: Study, measure: Measure) -> ReportTable:
    rows = [
        [
            Entry(study.attack_label(a)),
            *(_pairing(study.pairings[a, d], measure) for d in study.defenses),
        ]
        for a in study.attacks
    ]
    attacked = study.attacks != [NONE]
    if attacked:
        rows.append([Entry("worst case"), *(_worst(study, d, measure) for d in study.defenses)])
    caption = (
        "The share of benign users whose list holds a target; lower is better."
        if measure == study.exposure
        else "On benign users' test items; higher is better."
    )
    if study.measures("last round"):
        caption += " At each run's round of best validation recall."
    if popular := study.popular(measure):
        caption += f" The most-popular ranker has {_number(popular)}."
    header = ["attack", *map(study.defense_label, study.defenses)]
    return ReportTable(
        measure_title(study, measure), caption, header, rows, 1, int(attacked), measure
    )


def _test(test: PairedTest | None) -> Entry:
    if test is None:
        return Entry("-")
    p, n, wrecked = test.adjusted, test.difference.n, test.difference.wrecked
    if p is None:
        verdict = "no test" if n == 1 or wrecked else "no variance"
    else:
        verdict = "p<0.001" if p < 0.001 else f"p={p:.3f}"
    strong = p is not None and p < LEVEL
    return Entry(_number(test.difference, "+"), f"{verdict}, n={n}", strong=strong, wrecked=wrecked)


def _tests(study: Study, measure: Measure, against: Against) -> ReportTable:
    tests = study.tests(measure, against)
    defenses = [d for d in study.defenses if any((a, d) in tests for a in study.attacks)]
    rows = [
        [Entry(study.attack_label(a)), *(_test(tests.get((a, d))) for d in defenses)]
        for a in study.attacks
        if any((a, d) in tests for d in defenses)
    ]
    title, caption = {
        "clean": ("attack against clean", "Attacked minus clean, under the same defense."),
        "no defense": (
            "defense against no defense",
            "Defended minus undefended, under the same attack.",
        ),
    }[against]
    caption += " Paired t tests, with Holm's correction."
    header = ["attack", *map(study.defense_label, defenses)]
    return ReportTable(f"{measure_title(study, measure)}: {title}", caption, header, rows)


def _details(study: Study, kind: str, measures: list[Measure]) -> ReportTable:
    # What a method records may be of any size.
    digits, rows = ".4g" if kind == "measurement" else ".4f", []
    for (attack, defense), pairing in study.pairings.items():
        found = [pairing.estimate(measure) for measure in measures]
        if any(found):
            names = study.attack_label(attack), study.defense_label(defense)
            rows.append(_detail_row(names, found, digits))
    if kind == "test":
        rows.append(_detail_row(("most popular", ""), [study.popular(m) for m in measures], digits))
    header = ["attack", "defense", "n", *(measure.name for measure in measures)]
    return ReportTable(*_DETAILS[kind], header, rows, 2, int(kind == "test"))


def _detail_row(names: tuple[str, str], found: list[Estimate | None], digits: str) -> list[Entry]:
    n = max((estimate.n for estimate in found if estimate), default=0)
    entries = [
        Entry(_number(e, "", digits), f"n={e.n}" * (e.n != n), wrecked=e.wrecked)
        if e
        else Entry("-")
        for e in found
    ]
    return [*map(Entry, (*names, str(n))), *entries]
