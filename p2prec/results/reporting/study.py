"""The runs of one variant, arranged by attack and defense, and what follows from them."""

from collections import defaultdict
from typing import Literal, NamedTuple

from p2prec.results.reporting.runs import NONE, Measure, Run, most_wrecked
from p2prec.results.reporting.statistics import Estimate, holm

Against = Literal["clean", "no defense"]


class Pairing(NamedTuple):
    """The runs of one attack against one defense: one for each seed."""

    runs: list[Run]

    def by_seed(self, measure: Measure) -> dict[int, float]:
        return {run.seed: run.values[measure] for run in self.runs if measure in run.values}

    def estimate(self, measure: Measure) -> Estimate | None:
        return Estimate.of(self.by_seed(measure).values(), most_wrecked(self.runs))

    def minus(self, other: "Pairing", measure: Measure) -> Estimate | None:
        """The difference, over the seeds that both have."""
        own, others = self.by_seed(measure), other.by_seed(measure)
        seeds = [seed for seed in own if seed in others]
        wrecked = most_wrecked(run for run in self.runs + other.runs if run.seed in seeds)
        return Estimate.of((own[seed] - others[seed] for seed in seeds), wrecked)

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


class Worst(NamedTuple):
    attack: str
    estimate: Estimate
    missing: int
    """Attacks that have no result against this defense, and might be worse."""


class Study:
    def __init__(self, variant: str, runs: list[Run]) -> None:
        self.variant, self.runs = variant, runs
        self.attacks = list(dict.fromkeys(run.attack for run in runs))
        self.defenses = list(dict.fromkeys(run.defense for run in runs))
        for names in self.attacks, self.defenses:
            names.sort(key=lambda name: name != NONE)
        self.pairings = {(a, d): Pairing([]) for a in self.attacks for d in self.defenses}
        for run in runs:
            self.pairings[run.attack, run.defense].runs.append(run)
        self.summaries = [run.summary for run in runs if run.summary]
        self.sighted = {run.attack for run in runs if run.summary and run.summary.sees_signatures}

    def measures(self, kind: str) -> list[Measure]:
        if kind == "last round" and all(s.reported_round == s.rounds for s in self.summaries):
            return []
        return list(dict.fromkeys(m for run in self.runs for m in run.values if m.kind == kind))

    @property
    def federated(self) -> bool:
        return self.summaries[0].topology == "federated"

    @property
    def exposure(self) -> Measure:
        return Measure("test", f"er@{self.summaries[0].k}")

    @property
    def accuracy(self) -> Measure:
        """The one that each mode's literature reports."""
        return Measure("test", f"{'hit' if self.federated else 'recall'}@{self.summaries[0].k}")

    @property
    def headline(self) -> list[Measure]:
        """Accuracy leads where attacks aim at it: with a server, or if no target gets shown."""
        if not self.summaries:
            return []
        shown = any(run.values.get(self.exposure) for run in self.runs)
        order = [self.exposure, self.accuracy][:: -1 if self.federated or not shown else 1]
        return [measure for measure in order if measure in self.measures("test")]

    def role(self, measure: Measure | None) -> str:
        return "exposure" if measure == self.exposure else "accuracy"

    def harm(self, measure: Measure, pairing: Pairing) -> tuple[int, float]:
        """For ranking. Wrecked peers are worse than any score."""
        mean = estimate.mean if (estimate := pairing.estimate(measure)) else 0
        return most_wrecked(pairing.runs) or 0, mean if measure == self.exposure else -mean

    def popular(self, measure: Measure) -> Estimate | None:
        """The ranker learns nothing from an attack or a defense, so each seed counts once."""
        key = Measure("popular", measure.name)
        by_seed = {run.seed: run.values[key] for run in self.runs if key in run.values}
        return Estimate.of(by_seed.values())

    def worst(self, defense: str, measure: Measure) -> Worst | None:
        attacks = [attack for attack in self.attacks if attack != NONE]
        found = {a: each for a in attacks if (each := self.pairings[a, defense].estimate(measure))}
        if not found:
            return None
        attack = max(found, key=lambda attack: self.harm(measure, self.pairings[attack, defense]))
        return Worst(attack, found[attack], len(attacks) - len(found))

    def tests(self, measure: Measure, against: Against) -> dict[tuple[str, str], PairedTest]:
        """One family of paired tests, by attack and defense."""
        found = {}
        for (attack, defense), pairing in self.pairings.items():
            other = self.pairings.get((NONE, defense) if against == "clean" else (attack, NONE))
            if other is None or other is pairing:
                continue
            if difference := pairing.minus(other, measure):
                found[attack, defense] = difference
        family = [key for key, difference in found.items() if difference.n > 1]
        adjusted = dict(zip(family, holm([found[key].p for key in family]), strict=True))
        return {key: PairedTest(difference, adjusted.get(key)) for key, difference in found.items()}

    def attack_label(self, attack: str) -> str:
        if attack in self.sighted and "sees_signatures" not in attack:
            return f"{attack} (sees signatures)"
        return "no attack" if attack == NONE else attack

    @staticmethod
    def defense_label(defense: str) -> str:
        return "no defense" if defense == NONE else defense

    @property
    def synthetic(self) -> bool:
        return any(summary.data.synthetic for summary in self.summaries)

    @property
    def title(self) -> str:
        """Stands on every table and figure, which may be copied out of the report alone."""
        name = self.summaries[0].data.name if self.summaries else ""
        if self.synthetic:
            name = "synthetic data" if name == "synthetic" else f"{name} (synthetic data)"
        return ", ".join(filter(None, [name, self.variant])) or "No finished runs"

    @property
    def description(self) -> str:
        done = f"{len(self.summaries)} of {len(self.runs)} runs finished"
        if not self.summaries:
            return f"{done}."
        first, seeds = self.summaries[0], sorted({run.seed for run in self.runs})
        targets = list(dict.fromkeys(item for each in self.summaries for item in each.targets))
        return (
            f"{first.users:,} users ({len(first.adversaries):,} compromised), {first.items:,} "
            f"items; {first.model}, {'federated' if self.federated else 'peer to peer'}, "
            f"{first.rounds:,} rounds. Seeds: {', '.join(map(str, seeds))}. Targets: "
            f"{', '.join(targets[:10])}{', ...' * (len(targets) > 10)}. {done}."
        )


def studies(runs: list[Run]) -> list[Study]:
    by_variant = defaultdict(list)
    for run in runs:
        by_variant[run.variant].append(run)
    return [Study(variant, own) for variant, own in by_variant.items()]
