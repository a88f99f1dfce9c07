"""What the tables say, whatever format they are written in."""

from collections import defaultdict
from typing import NamedTuple

from p2prec.results.reporting.runs import NONE, Measure
from p2prec.results.reporting.statistics import LEVEL, Estimate
from p2prec.results.reporting.study import Against, PairedTest, Pairing, Study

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
        "Of messages to benign receivers. auc: the chance that a hostile one is scored above a "
        "benign one. The rates: the shares of benign and of hostile ones dropped. detected: the "
        "share of adversaries caught.",
    ),
}


class Entry(NamedTuple):
    text: str
    note: str = ""
    value: float | None = None
    """Set where a heat map shades it."""

    strong: bool = False


class ReportTable(NamedTuple):
    title: str
    caption: str
    header: list[str]
    rows: list[list[Entry]]
    labels: int = 1
    """How many columns, from the left, hold words."""

    footer: int = 0
    """How many rows, from the bottom, sum up the others."""

    measure: Measure | None = None
    """Set if this is the attack-by-defense table of a measure."""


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
    return [_details(study, kind) for kind in _DETAILS if study.measures(kind)]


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


def _number(estimate: Estimate, sign: str = "") -> str:
    margin = "" if estimate.margin is None else f" ± {estimate.margin:.4f}"
    return f"{estimate.mean:{sign}z.4f}{margin}"


def _mean(estimate: Estimate | None) -> Entry:
    return Entry(_number(estimate), f"n={estimate.n}", estimate.mean) if estimate else Entry("-")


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
    return _mean(worst.estimate)._replace(note=note)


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
    p, n = test.adjusted, test.difference.n
    if p is None:
        verdict = "no test" if n == 1 else "no variance"
    else:
        verdict = "p<0.001" if p < 0.001 else f"p={p:.3f}"
    strong = p is not None and p < LEVEL
    return Entry(_number(test.difference, "+"), f"{verdict}, n={n}", strong=strong)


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


def _details(study: Study, kind: str) -> ReportTable:
    measures, rows = study.measures(kind), []
    for (attack, defense), pairing in study.pairings.items():
        found = [pairing.estimate(measure) for measure in measures]
        if any(found):
            names = study.attack_label(attack), study.defense_label(defense)
            rows.append(_detail_row(names, found))
    if kind == "test":
        rows.append(_detail_row(("most popular", ""), [study.popular(m) for m in measures]))
    names_of_measures = [
        m.name.replace("_", " ") if kind == "detection" else m.name for m in measures
    ]
    header = ["attack", "defense", "n", *names_of_measures]
    return ReportTable(*_DETAILS[kind], header, rows, 2, int(kind == "test"))


def _detail_row(names: tuple[str, str], found: list[Estimate | None]) -> list[Entry]:
    n = max((estimate.n for estimate in found if estimate), default=0)
    entries = [Entry(_number(e), f"n={e.n}" * (e.n != n)) if e else Entry("-") for e in found]
    return [*map(Entry, (*names, str(n))), *entries]
