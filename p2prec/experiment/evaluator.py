"""The experimenter's view: the only code that sees held-out items and knows who is hostile."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from p2prec.data.dataset import ItemLists
from p2prec.experiment.plan import Plan
from p2prec.experiment.soundness import Soundness
from p2prec.interfaces.method import Hook
from p2prec.interfaces.metric import Outcome
from p2prec.protocol.topology import Topology
from p2prec.receipts import NOBODY, SUSPICION, Links, Receipts, Records
from p2prec.results import metrics
from p2prec.results.detection import Detection
from p2prec.results.guesses import with_guesses_scored
from p2prec.results.measurements import Measurements
from p2prec.results.spread import Spread
from p2prec.settings import Layer
from p2prec.streams import stream


class Evaluator:
    def __init__(self, plan: Plan, topology: Topology) -> None:
        self._plan, self._topology, self._spec = plan, topology, plan.spec
        self._train, self._validation, self._test = plan.parts
        peers, adversaries = len(plan.population), plan.population.adversaries
        self.benign, self.notes = plan.population.benign, list[str]()
        shuffled = stream(plan.spec.seed, "sample").permutation(self.benign)
        self._watched = np.sort(shuffled[: plan.spec.evaluation.sample or None])
        self._validating = len(self._validation.items) > 0
        self._compromised = np.isin(np.arange(peers + 1), adversaries)
        self._first_reported = plan.attacker.rounds[0] if plan.attacker else 1
        self.soundness = Soundness(*np.zeros((2, peers + 1), np.bool_))
        self.detection, self.measurements = Detection(peers), Measurements()
        self.spread = Spread(self._watched, adversaries, np.zeros(peers, np.int32))
        self._best: dict[str, Any] = {}

    def state(self) -> dict[str, Any]:
        parts = self.soundness, self.detection, self.measurements, self.spread
        return {"parts": list(map(vars, parts)), "best": self._best, "notes": self.notes}

    def restore(self, state: dict[str, Any] | list, round: int) -> None:
        if isinstance(state, list):
            return self._restore_format_1(*state, round=round)
        soundness, detection, measurements, spread = state["parts"]
        self.soundness, self.detection = Soundness(**soundness), Detection(**detection)
        self.measurements, self.spread = Measurements(**measurements), Spread(**spread)
        self._best, self.notes = state["best"], state["notes"]

    def _restore_format_1(self, detection: dict, spread: dict, best: dict, *, round: int) -> None:
        self.spread = Spread(**spread)
        self._best = best if best.get("round", 0) >= self._first_reported else {}
        self.soundness.poisoned = self._plan.attacker is not None and round >= self._first_reported
        if detection["scored"] or any(detection["dropped"]):
            self.notes.append(
                f"Detection covers the rounds after {round}. An earlier release ran the others, "
                "and counted in another way."
            )

    def observe(self, round: int, receipts: Receipts) -> dict[str, Any]:
        """Take in a round's receipts, measure progress if that is due, and return its record."""
        attacking, links, record = self._topology.attacking(round), receipts.links, Layer()
        hostile = self._compromised & attacking
        self.soundness.observe(receipts, hostile)
        self._judge(receipts)
        truth = self._plan.population.histories, self._plan.data.items
        recorded = with_guesses_scored(self._by_name(receipts), *truth)
        if means := self.measurements.observe(self._grouped(recorded, hostile)):
            record["measurements"] = means
        if self._spec.defense.methods and (attacking or self._plan.attacker is None):
            judged = links.where((self._plan.setup.defenders & ~self._compromised)[links.receivers])
            scores = {
                m: _on_links(own, judged)
                for (m, n), own in recorded.items()
                if n == SUSPICION and m in self._spec.defense.methods
            }
            self.detection.observe(round, judged, hostile[judged.senders], scores)
        if self._topology.has_graph:
            arrived = links if links.delivered.all() else links.where(links.delivered)
            self.spread.observe(round, arrived.receivers, arrived.senders, hostile[arrived.senders])
            record["reach"] = float((self.spread.reached[self.benign] > 0).mean())
        every = self._spec.evaluation.every
        if round == self._spec.rounds or (every and round % every == 0):
            record |= self._progress(round)
        return record | ({"wrecked": self.wrecked} if self.wrecked else {})

    @property
    def wrecked(self) -> int:
        """How many benign peers have broken down under the attack. A server takes all with it."""
        broken = self.soundness.wrecked
        return len(self.benign) if len(self._plan.population) in broken else len(broken)

    def _judge(self, receipts: Receipts) -> None:
        # Until its poison is out, an adversary that breaks down shows a fault like any other.
        excused = self._compromised & self.soundness.poisoned
        self.soundness.judge({p: why for p, why in receipts.breakdowns.items() if not excused[p]})

    def _by_name(self, receipts: Receipts) -> dict[tuple[str, str], Records]:
        """By the method's label. A defense's records count only if made at a benign peer."""
        attacks, defenses, found = self._spec.attack.methods, self._spec.defense.methods, {}
        every = receipts.records
        for label, method in (attacks | defenses).items():
            for (kind, name), records in every.items():
                if kind == type(method).__name__:
                    at_benign = (records.peers == NOBODY) | ~self._compromised[records.peers]
                    kept = at_benign | (label not in defenses)
                    found[label, name] = Records(*(column[kept] for column in records))
        return found

    def _grouped(
        self, recorded: dict[tuple[str, str], Records], hostile: np.ndarray
    ) -> dict[str, np.ndarray]:
        groups: dict[str, np.ndarray] = {}
        for (label, name), (_, senders, values) in recorded.items():
            general, bad = senders == NOBODY, np.isin(senders, np.flatnonzero(hostile))
            masks = {"": general, ".benign": ~general & ~bad, ".hostile": bad}
            groups |= {f"{label}.{name}{end}": values[mask] for end, mask in masks.items()}
        return groups

    def _recommend(self, round: int, peers: np.ndarray, revealed: bool = False) -> np.ndarray:
        """With `revealed`, validation items count as seen."""
        seen = [self._validation[peer] for peer in peers] if revealed and self._validating else None
        lists, receipts = self._topology.recommend(round, self._spec.evaluation.k, peers, seen)
        self._judge(receipts)
        return lists

    def _progress(self, round: int) -> dict[str, Any]:
        """On validation items if there are any, so that watching a run reveals no test score."""
        evaluation, peers = self._spec.evaluation, self._watched
        lists = self._recommend(round, peers)
        scores = self._score(lists, peers, self._validation if self._validating else self._test)
        showing = metrics.shown(lists, self._plan.targets) & self._plan.unexposed[peers]
        self.spread.observe_lists(round, showing.any(axis=1))
        recall = scores.get(f"recall@{evaluation.k}", 0)
        eligible = evaluation.report == "best" and round >= self._first_reported
        if eligible and recall > self._best.get("recall", -1):
            validation = scores if len(peers) == len(self.benign) else None
            self._best = {"recall": recall, **self._measure(round, validation)}
        return {"validation" if self._validating else "metrics": scores}

    def final(self) -> tuple[dict[str, Any], np.ndarray]:
        """The summary's figures, and the lists behind them."""
        spec, last, population = self._spec, self._spec.rounds, self._plan.population
        where = (
            f"peer {population.names[self.benign[0]]!r}"
            if self._topology.has_graph
            else "the server"
        )
        makers, defenses = self._topology.list_makers(), self._plan.setup.defenses
        self.notes += self.soundness.conclude(where, last, makers, defenses)
        at_end = self._best if self._best.get("round") == last else self._measure(last, None)
        chosen = self._best or at_end
        seen = [part.select(self.benign) for part in (self._train, self._validation)]
        counts = np.bincount(self._plan.data.train.items, minlength=self._plan.data.items)
        popular = metrics.most_popular(
            counts, seen, spec.evaluation.k, stream(spec.seed, "popular")
        )
        figures = {
            "metrics": chosen["metrics"] | self._custom(chosen["lists"]),
            "popular": self._score(popular, self.benign, self._test) | self._custom(popular),
            "reported_round": chosen["round"],
            "last_round": at_end["metrics"],
            "validation": chosen["validation"],
            "wrecked": self.wrecked,
            "detection": self.detection.summary(),
            "measurements": self.measurements.summary() | self._plan.guarantees,
        }
        return figures, chosen["lists"]

    def _measure(self, round: int, validation: dict[str, float] | None) -> dict[str, Any]:
        """All benign peers on their test items, and on their validation items unless given."""
        peers = self.benign
        lists = self._recommend(round, peers, revealed=True)
        if self._validating and validation is None:
            validation = self._score(self._recommend(round, peers), peers, self._validation)
        scores = self._score(lists, peers, self._test)
        return {"round": round, "lists": lists, "metrics": scores, "validation": validation}

    def _score(self, lists: np.ndarray, peers: np.ndarray, part: ItemLists) -> dict[str, float]:
        exposure = metrics.exposure(lists, self._plan.targets, self._plan.unexposed[peers])
        return metrics.accuracy(lists, part.select(peers)) | exposure

    def _custom(self, lists: np.ndarray) -> dict[str, float]:
        plan, peers, values = self._plan, self.benign, {}
        for name, metric in self._spec.evaluation.methods.items():
            truth = self._test.select(peers), self._train.select(peers), plan.targets.copy()
            outcome = Outcome(lists.copy(), *truth, plan.unexposed[peers], plan.data.item_ids)
            with Hook(metric, "the evaluator", self._spec.rounds):
                value = float(metric.measure(outcome))
                if not math.isfinite(value):
                    raise ValueError(f"measure returned {value}.")
            values[f"{name}@{lists.shape[1]}"] = value
        return values


def _on_links(records: Records, links: Links) -> np.ndarray:
    """For each link, the last value that its receiver recorded about its sender, or NaN."""
    known = (records.senders >= 0) & (records.senders < 2**31)
    edges = (records.peers.astype(np.int64) << 31 | records.senders)[known][::-1]
    edges, last = np.unique(edges, return_index=True)
    wanted = links.receivers.astype(np.int64) << 31 | links.senders
    places = np.searchsorted(edges, wanted)
    values = np.append(records.values[known][::-1][last], np.nan)
    return np.where(np.append(edges, -1)[places] == wanted, values[places], np.nan)
