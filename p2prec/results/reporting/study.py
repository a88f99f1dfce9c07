"""The runs of one variant, arranged by attack and defense, and what follows from them."""

import math
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Literal, NamedTuple

from p2prec.config.grid import tuned_role
from p2prec.errors import InputError, unknown
from p2prec.results.reporting.options import ReportOptions
from p2prec.results.reporting.runs import (
    GROUP,
    NONE,
    Measure,
    Run,
    most_wrecked,
    variant_name,
    variant_values,
)
from p2prec.results.reporting.statistics import LEVEL, Estimate, holm

Against = Literal["clean", "no defense", "rival"]


class Pairing(NamedTuple):
    """The runs of one attack against one defense: one for each seed and draw of targets."""

    runs: list[Run]

    def by_run(self, measure: Measure) -> dict[tuple[int, str], float]:
        return {(r.seed, r.draw): r.values[measure] for r in self.runs if measure in r.values}

    def estimate(self, measure: Measure) -> Estimate | None:
        return Estimate.of_runs(self.by_run(measure), most_wrecked(self.runs), measure.bounds)

    def minus(self, other: Pairing, measure: Measure) -> Estimate | None:
        """The difference, over the seeds and draws that both have."""
        own, others = self.by_run(measure), other.by_run(measure)
        differences = {key: own[key] - others[key] for key in own if key in others}
        paired = (run for run in self.runs + other.runs if (run.seed, run.draw) in differences)
        low, high = measure.bounds
        return Estimate.of_runs(differences, most_wrecked(paired), (low - high, high - low))

    def tally(self, state: str) -> int:
        return sum(run.state == state for run in self.runs)

    def curve(self, name: str) -> dict[int, list[float]]:
        """By measured round, each seed's value."""
        samples = defaultdict(list)
        for record in (record for run in self.runs for record in run.rounds):
            if name in (scores := record.validation or record.metrics or {}):
                samples[record.round].append(scores[name])
        return dict(sorted(samples.items()))


class PairedTest(NamedTuple):
    difference: Estimate
    adjusted: float | None
    """The p-value after Holm's correction."""

    @property
    def significant(self) -> bool:
        return self.adjusted is not None and self.adjusted < LEVEL


class Worst(NamedTuple):
    attack: str
    estimate: Estimate
    missing: int
    """Attacks that have no result against this defense, and might be worse."""


class Study:
    def __init__(
        self, variant: str, runs: list[Run], options: ReportOptions, tuning: bool = False
    ) -> None:
        """`tuning` says that the report sets a method's settings against each other."""
        self.variant, self.runs, self.options = variant, runs, options
        self.attacks = list(dict.fromkeys(run.attack for run in runs))
        self.defenses = list(dict.fromkeys(run.defense for run in runs))
        for names in self.attacks, self.defenses:
            names.sort(key=lambda name: name != NONE)
        self.pairings = {(a, d): Pairing([]) for a in self.attacks for d in self.defenses}
        for run in runs:
            self.pairings[run.attack, run.defense].runs.append(run)
        self.summaries = [run.summary for run in runs if run.summary]
        self.sighted = {run.attack for run in runs if run.summary and run.summary.sees_signatures}
        self.advantages = {r.attack: r.summary.advantages for r in runs if r.summary}
        self._misfired = {r.attack for r in runs if r.summary and r.summary.misfired}
        self.tuning, tested = tuning, bool(self.measures("test"))
        wanted = options.on or ("validation" if tuning else "test")
        validated = bool(self.measures("validation")) and (wanted == "validation" or not tested)
        self.kind = "validation" if validated else "test"
        """The items that its main tables and figures are on."""

    def measures(self, kind: str) -> list[Measure]:
        if kind == "last round" and all(s.reported_round == s.rounds for s in self.summaries):
            return []
        return list(dict.fromkeys(m for run in self.runs for m in run.values if m.kind == kind))

    @property
    def federated(self) -> bool:
        return self.summaries[0].topology == "federated"

    @property
    def groups(self) -> list[str]:
        kinds = (measure.kind for run in self.runs for measure in run.values)
        return list(dict.fromkeys(kind for kind in kinds if kind.startswith(GROUP)))

    @property
    def k(self) -> int:
        return self.options.k or self.summaries[0].k

    @property
    def notice(self) -> str:
        """What to know before looking at a table."""
        if self.kind == "validation":
            choose = self.measures("test") and not self.options.on
            return "The main tables are on validation items." + bool(choose) * (
                " These runs compare settings, so choose by those; --on test leads with test items."
            )
        return (self.tuning and not self.options.on) * (
            "These runs compare settings on test items. Do not choose by them: `p2prec tune` takes "
            "the same grid, and sees no test item."
        )

    @property
    def exposure(self) -> Measure:
        return Measure(self.kind, f"er@{self.k}")

    @property
    def accuracy(self) -> Measure:
        """The one that each mode's literature reports."""
        return Measure(self.kind, f"{'hit' if self.federated else 'recall'}@{self.k}")

    @property
    def headline(self) -> list[Measure]:
        """Accuracy leads where attacks aim at it: with a server, or if no target gets shown."""
        if not self.summaries:
            return []
        shown = any(run.values.get(self.exposure) for run in self.runs)
        order = [self.exposure, self.accuracy][:: -1 if self.federated or not shown else 1]
        return [measure for measure in order if measure in self.measures(self.kind)]

    def role(self, measure: Measure | None) -> str:
        return "exposure" if measure == self.exposure else "accuracy"

    def heading(self, measure: Measure) -> str:
        items = ", validation" * (measure.kind == "validation")
        return f"{self.role(measure).title()} ({self.options.metric_label(measure.name)}{items})"

    def harm(self, measure: Measure, pairing: Pairing) -> tuple[int, float]:
        """For ranking. Wrecked peers are worse than any score."""
        mean = estimate.mean if (estimate := pairing.estimate(measure)) else 0
        return most_wrecked(pairing.runs) or 0, mean if measure == self.exposure else -mean

    def popular(self, measure: Measure) -> Estimate | None:
        """The ranker learns nothing from an attack or a defense, so each seed counts once."""
        key = _popular(measure)
        return Estimate.of_runs(Pairing(self.runs).by_run(key), None, key.bounds)

    def worst(self, defense: str, measure: Measure) -> Worst | None:
        attacks = [attack for attack in self.attacks if attack != NONE]
        found = {a: each for a in attacks if (each := self.pairings[a, defense].estimate(measure))}
        if not found:
            return None
        attack = max(found, key=lambda attack: self.harm(measure, self.pairings[attack, defense]))
        return Worst(attack, found[attack], len(attacks) - len(found))

    def tests(self, measure: Measure, against: Against) -> dict[tuple[str, str], PairedTest]:
        """One family of paired tests, by attack and defense. Against rivals, that is the rival."""
        found = {}
        for attack, defense in self.pairings:
            own, other = {
                "clean": ((attack, defense), (NONE, defense)),
                "no defense": ((attack, defense), (attack, NONE)),
                "rival": ((attack, self.options.compare or ""), (attack, defense)),
            }[against]
            if own == other or own not in self.pairings or other not in self.pairings:
                continue
            if difference := self.pairings[own].minus(self.pairings[other], measure):
                found[attack, defense] = difference
        family = [key for key, difference in found.items() if difference.n > 1]
        adjusted = dict(zip(family, holm([found[key].p for key in family]), strict=True))
        return {key: PairedTest(difference, adjusted.get(key)) for key, difference in found.items()}

    def attack_label(self, attack: str) -> str:
        label = self.options.label("no attack" if attack == NONE else attack)
        own = self.advantages.get(attack, []) if attack != NONE else []
        marks = [mark for mark in own if mark.replace(" ", "_") not in label]
        marks += ["malformed messages"] * (attack in self._misfired)
        return f"{label} ({', '.join(marks)})" if marks else label

    def defense_label(self, defense: str) -> str:
        return self.options.label("no defense" if defense == NONE else defense)

    @property
    def synthetic(self) -> bool:
        return any(summary.data.synthetic for summary in self.summaries)

    @property
    def title(self) -> str:
        """Stands in every caption, which may be copied out of the report alone."""
        return self.title_with(self.variant)

    def title_with(self, variant: str) -> str:
        label = self.options.label
        name = label(self.summaries[0].data.name) if self.summaries else ""
        if self.synthetic:
            name = "synthetic data" if name == "synthetic" else f"{name} (synthetic data)"
        values = [f"{label(key)}={label(value)}" for key, value in variant_values(variant).items()]
        return ", ".join(filter(None, [name, *values])) or "No finished runs"

    @property
    def description(self) -> str:
        done = f"{len(self.summaries)} of {len(self.runs)} runs finished"
        if not self.summaries:
            return f"{done}."
        first, seeds = self.summaries[0], sorted({run.seed for run in self.runs})
        mode = "federated" if self.federated else "peer to peer"
        hostile = "fake ones added" if first.accounts == "fake" else "compromised"
        targets = list(dict.fromkeys(item for each in self.summaries for item in each.targets))
        return (
            f"{first.users:,} users ({len(first.adversaries):,} {hostile}), {first.items:,} "
            f"items; {self.options.label(first.model)}, {mode}, "
            f"{first.rounds:,} rounds. Seeds: {', '.join(map(str, seeds))}. Targets: "
            f"{', '.join(targets[:10])}{', ...' * (len(targets) > 10)}. {done}."
        )

    @property
    def warnings(self) -> list[str]:
        """Judged on the undefended clean runs; without those, on the first defended ones."""
        for defense in self.defenses if self.summaries and NONE in self.attacks else ():
            clean, measure = self.pairings[NONE, defense], self.accuracy
            own, popular = clean.estimate(measure), clean.estimate(_popular(measure))
            if own and popular:
                scores = [self.options.written(each)[0] for each in (own, popular)]
                warning = (
                    f"Warning ({self.title}): with no attack and {self.defense_label(defense)}, "
                    f"{self.options.metric_label(measure.name)} is {scores[0]}, below the "
                    f"most-popular ranker's {scores[1]}. Train for more rounds or tune the model "
                    "before you compare defenses on it."
                )
                return [warning] if own.mean < popular.mean else []
        return []

    @property
    def names(self) -> set[str]:
        """All that can be given a display name."""
        values = variant_values(self.variant)
        return {
            *({*self.attacks, *self.defenses, "no attack", "no defense"} - {NONE}),
            *(name for each in self.summaries for name in (each.data.name, each.model)),
            *(measure.name for run in self.runs for measure in run.values),
            *values,
            *values.values(),
        }


class Axis(NamedTuple):
    """Studies that differ in one numeric setting alone."""

    setting: str
    fixed: str
    """The rest of their variant."""

    studies: dict[float, Study]
    """By its value, rising."""

    @property
    def title(self) -> str:
        return next(iter(self.studies.values())).title_with(self.fixed)


def studies(runs: list[Run], options: ReportOptions | None = None) -> list[Study]:
    options, by_variant = options or ReportOptions(), defaultdict(list)
    for run in runs:
        by_variant[run.variant].append(run)
    tuning = _compares_settings(runs)
    found = [Study(variant, own, options, tuning) for variant, own in by_variant.items()]
    _check(options, found)
    return found


def _popular(measure: Measure) -> Measure:
    return Measure("popular" if measure.kind == "test" else "popular validation", measure.name)


def _compares_settings(runs: list[Run]) -> bool:
    variants = {run.variant for run in runs}
    axes = {axis for variant in variants for axis in variant_values(variant)}
    forms = Counter(name.partition("(")[0] for name in {run.defense for run in runs})
    return (len(variants) > 1 and any(map(tuned_role, axes))) or max(forms.values(), default=0) > 1


def numeric_axes(found: list[Study]) -> list[Axis]:
    lines: dict[tuple[str, str], dict[float, Study]] = defaultdict(dict)
    for study in found:
        values = variant_values(study.variant) if study.summaries else {}
        for setting, value in values.items():
            fixed = variant_name({key: each for key, each in values.items() if key != setting})
            # A hash may happen to be all digits.
            with suppress(ValueError):
                if math.isfinite(float(value)) and not setting.endswith(("hash", "code")):
                    lines[setting, fixed][float(value)] = study
    return [Axis(*key, dict(sorted(line.items()))) for key, line in lines.items() if len(line) > 1]


def _check(options: ReportOptions, found: list[Study]) -> None:
    """A misspelt name would otherwise be passed over in silence."""
    defenses = {defense for study in found for defense in study.defenses}
    if options.compare is not None and options.compare not in defenses:
        raise unknown("defense", options.compare, defenses)
    if options.compare is not None and len(defenses) == 1:
        raise InputError(f"{options.compare} has no rival here. Add defenses to the grid.")
    for study in (study for study in found if study.summaries):
        if options.on and options.on != study.kind:
            raise InputError(f"These runs have no scores on {options.on} items. Leave out --on.")
        if options.k and study.accuracy not in study.measures(study.kind):
            raise InputError(
                f"These runs have no scores at k={options.k}. Add them: p2prec evaluate DIR "
                f"--set evaluation.k={options.k}"
            )
    known = {name for study in found for name in study.names}
    for name in sorted(options.names.keys() - known):
        raise unknown("name", name, known)
    for study in found:
        for labels in (
            map(study.attack_label, study.attacks),
            map(study.defense_label, study.defenses),
        ):
            label, count = Counter(labels).most_common(1)[0]
            if count > 1 and label in options.names.values():
                raise InputError(
                    f"Two methods would be shown as {label!r}. Give each its own name."
                )
