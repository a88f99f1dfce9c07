"""What the tables say, whatever format they are written in."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import mode
from typing import NamedTuple

from p2prec.results.reporting.conditions import conditions
from p2prec.results.reporting.options import ReportOptions
from p2prec.results.reporting.runs import GROUP, NONE, Measure, Run
from p2prec.results.reporting.statistics import Estimate
from p2prec.results.reporting.study import Against, PairedTest, Pairing, Study
from p2prec.results.reporting.text import WRECKED, wreckage

METHOD = (
    "Figures are over benign users. Tests are two-sided t tests paired by seed. Their p-values are "
    "adjusted by Holm's method over all the tests in one table. A difference that is the same on "
    "every seed has no variance, and so no p-value."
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
_MOST_MEASURES = 6
"""In one table."""

_MOST_TARGETS = 10
_ADOPTION = [f"{GROUP}defended", f"{GROUP}undefended"]
_OVERALL = {
    "reach": ("reach", None),
    "target_rank": ("target's rank", 1),
    "seconds": ("s in all", 1),
    "seconds_per_round": ("s a round", 3),
    "kb_per_peer_round": ("kB a round", 1),
}
"""The heading of each, and its digits."""


class Entry(NamedTuple):
    text: str
    spread: str = ""
    note: str = ""
    estimate: Estimate | None = None
    strong: bool = False
    sign: str = ""
    """Refers to the caption."""

    @property
    def wrecked(self) -> int | None:
        return self.estimate.wrecked if self.estimate else None


@dataclass(frozen=True)
class ReportTable:
    name: str
    """For its file and its label."""

    title: str
    about: str
    header: list[str]
    rows: list[list[Entry]]
    options: ReportOptions
    labels: int = 1
    """How many columns, from the left, hold words."""

    footer: int = 0
    """How many rows, from the bottom, sum up the others."""

    groups: list[str] = field(default_factory=list)
    """Headings that share the columns of numbers equally."""

    measure: Measure | None = None
    """Set if this is the attack-by-defense table of a measure."""

    def remarks(self, entry: Entry) -> str:
        """The caption gives the usual number of seeds, and an entry only what is unusual."""
        n = entry.estimate.n if entry.estimate else self.seeds
        notes = entry.note, f"n={n}" * (n != self.seeds), wreckage(entry.wrecked)
        return ", ".join(filter(None, notes))

    @property
    def estimates(self) -> list[Estimate]:
        return [entry.estimate for row in self.rows for entry in row if entry.estimate]

    @cached_property
    def seeds(self) -> int:
        return mode([estimate.n for estimate in self.estimates] or [0])

    @property
    def caption(self) -> str:
        return f"{self.about} {basis(self.estimates, self.options.spread_words)}".strip()


def basis(estimates: list[Estimate], spread: str) -> str:
    """What a table's or a figure's numbers rest on."""
    if not estimates:
        return ""
    counts = [estimate.n for estimate in estimates]
    usual, words = mode(counts), "One seed."
    if max(counts) > 1:
        others = f" (some over {' or '.join(map(str, sorted({*counts} - {usual})))})"
        words = f"Mean {spread} over {usual} seed{'s' * (usual > 1)}"
        words += others * (len({*counts}) > 1) + "."
    draws = sorted({estimate.draws for estimate in estimates})
    if any(estimate.over_draws for estimate in estimates):
        words = f"Mean {spread} over {usual} draws of targets, with one seed."
    elif draws[-1] > 1:
        words += f" Each seed is the mean of {' or '.join(map(str, draws))} draws of targets."
    if any(estimate.wrecked for estimate in estimates):
        words += f" {WRECKED} The count is the most in one run."
    return words


def overview_tables(studies: list[Study]) -> list[ReportTable]:
    """Sets the variants side by side, if there are several."""
    by_measure = defaultdict(list)
    for study in studies:
        for measure in study.headline if study.attacks != [NONE] else ():
            by_measure[measure].append(study)
    return [_overview(measure, found) for measure, found in by_measure.items() if len(found) > 1]


def main_tables(study: Study) -> list[ReportTable]:
    return [_matrix(study, measure) for measure in study.headline]


def test_tables(study: Study, *kinds: Against) -> list[ReportTable]:
    found = [_tests(study, measure, against) for against in kinds for measure in study.headline]
    return [table for table in found if table.rows]


def detail_tables(study: Study) -> list[ReportTable]:
    found = []
    for kind in dict.fromkeys([study.kind, *_DETAILS]):
        by_length = defaultdict(list)
        for measure in study.measures(kind):
            by_length[measure.name.partition("@")[2]].append(measure)
        parts = [
            measures[start : start + _MOST_MEASURES]
            for measures in by_length.values()
            for start in range(0, len(measures), _MOST_MEASURES)
        ]
        for number, measures in enumerate(parts, 1):
            found.append(_details(study, f"{kind} {number}" if number > 1 else kind, measures))
    others = [kind for kind in study.groups if kind not in _ADOPTION]
    for start in range(0, len(others), 2):
        found += group_tables(study, others[start : start + 2])
    return found + _target_tables(study) + _overall_tables(study)


def adoption_tables(study: Study) -> list[ReportTable]:
    return group_tables(study, [kind for kind in study.groups if kind in _ADOPTION])


def _by_pairing(study: Study, columns: list[tuple[Measure, ReportOptions]]) -> list[list[Entry]]:
    rows = []
    for (attack, defense), pairing in study.pairings.items():
        found = [(pairing.estimate(measure), options) for measure, options in columns]
        if any(estimate for estimate, _ in found):
            names = study.attack_label(attack), study.defense_label(defense)
            entries = (Entry(*how.written(e), "", e) if e else Entry("-") for e, how in found)
            rows.append([*map(Entry, names), *entries])
    return rows


def _reported_items(study: Study) -> str:
    return f"On {'test' if study.measures('test') else 'validation'} items."


def group_tables(study: Study, kinds: list[str]) -> list[ReportTable]:
    options, names = study.options, [kind.removeprefix(GROUP) for kind in kinds]
    measures = [Measure(kind, each.name) for kind in kinds for each in study.headline]
    if not (rows := _by_pairing(study, [(measure, options) for measure in measures])):
        return []
    header = [f"{m.kind.removeprefix(GROUP)} {options.metric_label(m.name)}" for m in measures]
    about = _reported_items(study) + ("light" in names) * (
        " Light and heavy: the quarters of the benign users with the fewest and the most training "
        "items."
    )
    words = f"users {' '.join(names)}", f"{' and '.join(names).capitalize()} users", about
    return [ReportTable(*words, ["attack", "defense", *header], rows, options, 2)]


def _target_tables(study: Study) -> list[ReportTable]:
    targets = list(dict.fromkeys(item for each in study.summaries for item in each.per_target))

    def entry(runs: list[Run], target: str) -> Entry:
        values = {run.folder: run.summary.per_target.get(target, {}) for run in runs if run.summary}
        own = [
            replace(run, values={Measure(study.kind, k): v for k, v in values[run.folder].items()})
            for run in runs
            if values.get(run.folder)
        ]
        exposure, rank = map(Pairing(own).estimate, (study.exposure, Measure(study.kind, "rank")))
        note = f"rank {rank.mean:,.0f}" if rank else ""
        return Entry(*study.options.written(exposure), note, exposure) if exposure else Entry("-")

    rows = [
        [Entry(study.attack_label(attack)), Entry(target)]
        + [entry(study.pairings[attack, defense].runs, target) for defense in study.defenses]
        for attack in study.attacks
        for target in targets[:_MOST_TARGETS]
    ]
    if not rows:
        return []
    title = f"Each target's {study.options.metric_label(study.exposure.name)} and mean rank"
    about = "Among the benign users who never had it, in the runs that have it as a target."
    about += f" The first {_MOST_TARGETS}; targets.csv has all." * (len(targets) > _MOST_TARGETS)
    header = ["attack", "target", *map(study.defense_label, study.defenses)]
    return [ReportTable("targets", title, about, header, rows, study.options, 2)]


def _overall_tables(study: Study) -> list[ReportTable]:
    measures, options = study.measures("run"), study.options
    columns = [
        (m, options.model_copy(update={"digits": _OVERALL[m.name][1] or options.digits}))
        for m in measures
    ]
    header = [
        "attack",
        "defense",
        *(options.names.get(m.name, _OVERALL[m.name][0]) for m in measures),
    ]
    about = (Measure("run", "reach") in measures) * (
        "Reach: the share of benign peers that an adversary's message has come to. "
    ) + "Times are by the clock, and kB are what one peer sends to all its listeners."
    words = "cost", "Reach, time and traffic", about
    return (
        [ReportTable(*words, header, _by_pairing(study, columns), options, 2)] if measures else []
    )


def setup_tables(study: Study) -> list[ReportTable]:
    rows = [[Entry(what), Entry(how)] for what, how in conditions(study) if how]
    about, header = "The data's preparation and each method's settings.", ["part", "settings"]
    return [ReportTable("setup", "Setup", about, header, rows, study.options, 2)] if rows else []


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
    words = "unfinished", "Runs without a result", "They count in no mean and no test."
    header = ["attack", "defense", "seeds", "state", "error"]
    return [ReportTable(*words, header, rows, study.options, 5)] if rows else []


def leading_tables(study: Study) -> list[ReportTable]:
    return (
        main_tables(study)
        + adoption_tables(study)
        + unfinished_tables(study)
        + test_tables(study, "rival")
    )


def all_tables(study: Study) -> list[ReportTable]:
    tests = test_tables(study, "clean", "no defense")
    return leading_tables(study) + tests + detail_tables(study) + setup_tables(study)


def pairing_entry(study: Study, pairing: Pairing, measure: Measure) -> Entry:
    lacking = {state: count for state in ("failed", "not run") if (count := pairing.tally(state))}
    counts = ", ".join(f"{count} {state}" for state, count in lacking.items())
    if estimate := pairing.estimate(measure):
        return Entry(*study.options.written(estimate), counts, estimate)
    return Entry(next(iter(lacking), "-"), note=counts if len(lacking) > 1 else "")


def worst_entry(study: Study, defense: str, measure: Measure) -> Entry:
    worst = study.worst(defense, measure) if defense in study.defenses else None
    if worst is None:
        return Entry("-")
    note = study.attack_label(worst.attack) + f"; {worst.missing} missing" * bool(worst.missing)
    score = ("no score", "") if worst.estimate.wrecked else study.options.written(worst.estimate)
    return Entry(*score, note, worst.estimate)


def context(study: Study, measure: Measure) -> str:
    """For a caption: which round is reported, and the score to beat."""
    words = " At each run's round of best validation recall." * bool(study.measures("last round"))
    if (popular := study.popular(measure)) and popular.mean:
        score = f"{study.options.metric_label(measure.name)} {study.options.written(popular)[0]}"
        words += f" The most-popular ranker has {score}."
    return words


def _overview(measure: Measure, found: list[Study]) -> ReportTable:
    defenses = list(dict.fromkeys(defense for study in found for defense in study.defenses))
    rows = [[Entry(s.title), *(worst_entry(s, d, measure) for d in defenses)] for s in found]
    first = found[0]
    name, title = f"variants {measure.name}", f"{first.heading(measure)}: worst case by variant"
    header = ["variant", *map(first.defense_label, defenses)]
    about = "Under the attack that does most harm."
    return ReportTable(name, title, about, header, rows, first.options)


def _matrix(study: Study, measure: Measure) -> ReportTable:
    rows = []
    for attack in study.attacks:
        entries = [pairing_entry(study, study.pairings[attack, d], measure) for d in study.defenses]
        rows.append([Entry(study.attack_label(attack)), *entries])
    attacked = study.attacks != [NONE]
    if attacked:
        rows.append(
            [Entry("worst case"), *(worst_entry(study, d, measure) for d in study.defenses)]
        )
    about = (
        "The share of benign users whose list holds a target; lower is better."
        if measure == study.exposure
        else f"On benign users' {measure.kind} items; higher is better."
    )
    words = study.role(measure), study.heading(measure), about + context(study, measure)
    header = ["attack", *map(study.defense_label, study.defenses)]
    return ReportTable(*words, header, rows, study.options, footer=int(attacked), measure=measure)


def _test(study: Study, test: PairedTest | None) -> Entry:
    if test is None:
        return Entry("-")
    difference, p = test
    if p is None:
        verdict = "no test" if difference.n == 1 or difference.wrecked else "no variance"
    else:
        verdict = "p<0.001" if p < 0.001 else f"p={p:.3f}"
    return Entry(*study.options.written(difference, "+"), verdict, difference, test.significant)


def _tests(study: Study, measure: Measure, against: Against) -> ReportTable:
    tests = study.tests(measure, against)
    defenses = [d for d in study.defenses if any((a, d) in tests for a in study.attacks)]
    rows = [
        [Entry(study.attack_label(a)), *(_test(study, tests.get((a, d))) for d in defenses)]
        for a in study.attacks
        if any((a, d) in tests for d in defenses)
    ]
    chosen = study.defense_label(study.options.compare or NONE)
    title, about = {
        "clean": ("attack against clean", "Attacked minus clean, under the same defense"),
        "no defense": ("defense against no defense", "Defended minus undefended"),
        "rival": (f"{chosen} against each rival", f"{chosen} minus the column's defense"),
    }[against]
    about += ", paired by seed. Bold: p<0.05 by a two-sided t test, with Holm's correction."
    words = f"{study.role(measure)} against {against}", f"{study.heading(measure)}: {title}", about
    header = ["attack", *map(study.defense_label, defenses)]
    return ReportTable(*words, header, rows, study.options)


def _details(study: Study, name: str, measures: list[Measure]) -> ReportTable:
    kind, options = measures[0].kind, study.options
    found = [
        (
            (study.attack_label(attack), study.defense_label(defense)),
            map(pairing.estimate, measures),
        )
        for (attack, defense), pairing in study.pairings.items()
        if any(map(pairing.by_run, measures))
    ]
    if kind == "test":
        found.append((("most popular", ""), map(study.popular, measures)))
    # What a method records may be of any size.
    style = "g" if kind == "measurement" else "f"

    def entry(estimate: Estimate | None) -> Entry:
        return (
            Entry(*options.written(estimate, "", style), "", estimate) if estimate else Entry("-")
        )

    rows = [[*map(Entry, names), *map(entry, estimates)] for names, estimates in found]
    header = ["attack", "defense", *(options.metric_label(measure.name) for measure in measures)]
    return ReportTable(name, *_DETAILS[kind], header, rows, options, 2, int(kind == "test"))
