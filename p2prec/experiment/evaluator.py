"""The experimenter's view: the only code that sees held-out items and knows who is hostile."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from p2prec.data.dataset import ItemLists
from p2prec.experiment.plan import Plan
from p2prec.experiment.topology import Topology
from p2prec.protocol.blame import Blame
from p2prec.protocol.receipts import Verdicts
from p2prec.results import metrics
from p2prec.results.detection import Detection
from p2prec.results.spread import Spread
from p2prec.streams import stream


class Evaluator:
    def __init__(self, plan: Plan, topology: Topology) -> None:
        self._plan, self._topology = plan, topology
        config, data = plan.config, plan.data
        self.benign = np.delete(np.arange(data.users), plan.adversaries)
        shuffled = stream(config.seed, "sample").permutation(self.benign)
        self._watched = np.sort(shuffled[: config.evaluation.sample or None])
        self._validating = len(data.validation.items) > 0
        self._compromised = np.isin(np.arange(data.users + 1), plan.adversaries)
        self._unexposed = np.ones((data.users, len(plan.targets)), np.bool_)
        for part in data.train, data.validation, data.test:
            found = np.isin(part.items, plan.targets)
            columns = np.searchsorted(plan.targets, part.items[found])
            self._unexposed[part.owners[found], columns] = False
        self.detection = Detection()
        self.spread = Spread(self._watched, plan.adversaries, np.zeros(data.users, np.int32))
        self._best: dict[str, Any] = {}

    def state(self) -> list:
        return [vars(self.detection), vars(self.spread), self._best]

    def restore(self, state: list) -> None:
        self.detection, self.spread = Detection(**state[0]), Spread(**state[1])
        self._best = state[2]

    def observe(self, round: int, verdicts: Verdicts) -> dict[str, Any]:
        """Take in a round's deliveries, and measure progress if that is due."""
        config, attacking = self._plan.config, self._topology.attacking(round)
        hostile, record = self._compromised[verdicts.senders] & attacking, {}
        if self._plan.methods.defenses and (attacking or self._plan.plot is None):
            judged = ~self._compromised[verdicts.receivers]
            _, senders, dropped, suspicion = verdicts.part(judged)
            self.detection.observe(round, senders, hostile[judged], dropped, suspicion)
        if config.topology == "p2p":
            self.spread.observe(round, verdicts.receivers, verdicts.senders, hostile)
            record["reach"] = float((self.spread.reached[self.benign] > 0).mean())
        every = config.evaluation.every
        if round == config.rounds or (every and round % every == 0):
            record |= self._progress(round)
        return record

    def _progress(self, round: int) -> dict[str, Any]:
        """On validation items if there are any, so that watching a run reveals no test score."""
        data, evaluation, users = self._plan.data, self._plan.config.evaluation, self._watched
        lists = self._topology.recommend(round, users)
        scores = self._score(lists, users, data.validation if self._validating else data.test)
        showing = metrics.shown(lists, self._plan.targets) & self._unexposed[users]
        self.spread.observe_lists(round, showing.any(axis=1))
        recall = scores.get(f"recall@{evaluation.k}", 0)
        if evaluation.report == "best" and recall > self._best.get("recall", -1):
            validation = scores if len(users) == len(self.benign) else None
            self._best = {"recall": recall, **self._measure(round, validation)}
        return {"validation" if self._validating else "metrics": scores}

    def final(self) -> tuple[dict[str, Any], np.ndarray]:
        """The summary's figures, and the lists behind them."""
        plan, data, last = self._plan, self._plan.data, self._plan.config.rounds
        at_end = self._best if self._best.get("round") == last else self._measure(last, None)
        chosen = self._best or at_end
        seen = [part.select(self.benign) for part in (data.train, data.validation)]
        counts = np.bincount(data.train.items, minlength=data.items)
        popular = metrics.most_popular(counts, seen, plan.config.evaluation.k)
        figures = {
            "metrics": chosen["metrics"] | self._custom(chosen["lists"]),
            "popular": self._score(popular, self.benign, data.test) | self._custom(popular),
            "reported_round": chosen["round"],
            "last_round": at_end["metrics"],
            "validation": chosen["validation"],
            "detection": self.detection.summary(),
        }
        return figures, chosen["lists"]

    def _measure(self, round: int, validation: dict[str, float] | None) -> dict[str, Any]:
        """All benign users on their test items, and on their validation items unless given."""
        data, users = self._plan.data, self.benign
        lists = self._topology.recommend(
            round, users, data.validation if self._validating else None
        )
        if self._validating and validation is None:
            validation = self._score(self._topology.recommend(round, users), users, data.validation)
        scores = self._score(lists, users, data.test)
        return {"round": round, "lists": lists, "metrics": scores, "validation": validation}

    def _score(self, lists: np.ndarray, users: np.ndarray, part: ItemLists) -> dict[str, float]:
        exposure = metrics.exposure(lists, self._plan.targets, self._unexposed[users])
        return metrics.accuracy(lists, part.select(users)) | exposure

    def _custom(self, lists: np.ndarray) -> dict[str, float]:
        plan, data, users, values = self._plan, self._plan.data, self.benign, {}
        for name, metric in plan.methods.metrics.items():
            truth = data.test.select(users), data.train.select(users), plan.targets.copy()
            outcome = metrics.Outcome(lists.copy(), *truth, self._unexposed[users], data.item_ids)
            with Blame(metric, "the evaluator", plan.config.rounds):
                value = float(metric.measure(outcome))
                if not math.isfinite(value):
                    raise ValueError(f"measure returned {value}.")
            values[f"{name}@{lists.shape[1]}"] = value
        return values
