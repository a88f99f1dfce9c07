"""The experimenter's view: the only code that sees held-out items and knows who is hostile."""

from dataclasses import replace
from typing import Any

import numpy as np

from p2prec.config.spec import kept_length
from p2prec.experiment.plan import Plan
from p2prec.experiment.soundness import Isolated, Soundness
from p2prec.protocol.ranking import Answers, Question
from p2prec.protocol.topology import Topology
from p2prec.receipts import NOBODY, SUSPICION, Links, Receipts, Records
from p2prec.results import metrics, scoring
from p2prec.results.detection import Detection
from p2prec.results.guesses import with_guesses_scored
from p2prec.results.measurements import Measurements
from p2prec.results.rankings import Ranking, Rankings
from p2prec.results.sampled import Sample
from p2prec.results.spread import Spread
from p2prec.settings import Layer
from p2prec.streams import stream


class Evaluator:
    def __init__(self, plan: Plan, topology: Topology) -> None:
        self._plan, self._topology, self._spec = plan, topology, plan.spec
        peers, adversaries = len(plan.population), plan.population.adversaries
        self.benign, self.notes = plan.population.benign, list[str]()
        shuffled = stream(plan.spec.seed, "sample").permutation(self.benign)
        self._watched = np.sort(shuffled[: plan.spec.evaluation.sample or None])
        self._kept, self._samples = _unranked(plan), dict[str, Sample]()
        self._validating = len(self._kept.parts["validation"].items) > 0
        self._ranked: dict[tuple[int, str], Ranking] = {}
        self._compromised = np.isin(np.arange(peers + 1), adversaries)
        self._first_reported = plan.attacker.rounds[0] if plan.attacker else 1
        self.soundness = Soundness(*np.zeros((3, peers + 1), np.bool_))
        self.detection, self.measurements = Detection(peers), Measurements()
        self.spread = Spread(self._watched, adversaries, np.zeros(peers, np.int32))
        self._best: dict[str, Any] = {}
        topology.watched = self._compromised | np.isin(np.arange(peers + 1), self.spread.drawn)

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
        if best.get("round", 0) >= self._first_reported:
            ranking = Ranking.of_lists(best["lists"], len(self._plan.targets))
            self._best = best | {"made": {"metrics": tuple(ranking)}}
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
        sent = range(max(round - self._spec.network.delay, 1), round + 1)
        self.soundness.observe(
            receipts, self._compromised & any(map(self._topology.attacking, sent))
        )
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

    def _judge_isolation(self) -> None:
        """Under an attack, peers cut off from all others count as wrecked. Else the run fails."""
        setup, makers = self._plan.setup, self._topology.list_makers()
        judged, where = np.array([setup.peers]), "the server"
        if self._topology.has_graph:
            defenders = self.benign[setup.defenders[self.benign]]
            judged = defenders if len(defenders) else self.benign
            where = f"peer {self._plan.population.names[judged[0]]!r}"
        isolation = self.soundness.isolation(judged, makers, setup.defenses)
        if isolation is None:
            self.notes += self.soundness.notes(self.benign, bool(makers))
        elif self._plan.attacker:
            self.soundness.wrecked |= {*judged.tolist()}
        else:
            raise Isolated(
                f"{isolation[0]} failed at {where}, as at all others, in rounds 1 to "
                f"{self._spec.rounds}: {isolation[1]}. To train alone on purpose, leave it out "
                "and set network.loss=1."
            )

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

    def _ask(self, round: int, peers: np.ndarray, question: Question) -> Answers:
        answers, receipts = self._topology.recommend(round, peers, question)
        self._judge(receipts)
        return answers

    def _rank(self, round: int, part: str) -> Ranking:
        """All benign peers, once a round. For test items, those of validation count as seen."""
        if (round, part) not in self._ranked:
            sample, validation = self._sample(part), self._kept.parts["validation"]
            revealed = None
            if part == "test" and self._validating:
                revealed = [validation[row] for row in range(len(validation))]
            length = kept_length(self._spec.evaluation.k)
            question = Question(length, revealed, self._plan.targets, sample.items)
            lists, ranks, scores = self._ask(round, self.benign, question)
            self._ranked = {key: each for key, each in self._ranked.items() if key[0] == round}
            self._ranked[round, part] = Ranking(lists, ranks, sample.ranks(scores))
        return self._ranked[round, part]

    def _sample(self, part: str) -> Sample:
        """Drawn for the data's users, so that it does not depend on who is an adversary."""
        if part not in self._samples:
            data, rng = self._plan.data, stream(self._spec.seed, f"sampled {part} items")
            others = [data.train, data.validation] if part == "test" else [data.train]
            sample = Sample.draw(getattr(data, part), others, data.items, rng)
            self._samples[part] = sample.select(self._plan.population.users[self.benign])
        return self._samples[part]

    def _progress(self, round: int) -> dict[str, Any]:
        """On validation items if there are any, so that watching a run reveals no test score."""
        evaluation, targets = self._spec.evaluation, self._plan.targets
        k, rows = evaluation.lengths[0], np.searchsorted(self.benign, self._watched)
        part = "validation" if self._validating else "test"
        eligible = evaluation.report == "best" and round >= self._first_reported
        if round == self._spec.rounds or (eligible and len(rows) == len(self.benign)):
            lists = self._rank(round, part).lists[rows, :k]
        else:
            lists = self._ask(round, self._watched, Question(k)).lists
        unexposed = self._kept.unexposed(part)[rows]
        scores = metrics.accuracy(lists, self._kept.parts[part].select(rows))
        scores |= metrics.exposure(lists, targets, unexposed)
        self.spread.observe_lists(round, (metrics.shown(lists, targets) & unexposed).any(axis=1))
        recall = scores.get(f"recall@{k}", 0)
        if eligible and recall > self._best.get("recall", -1):
            self._best = {"recall": recall, **self._measure(round)}
        return {"validation" if self._validating else "metrics": scores}

    def _measure(self, round: int) -> dict[str, Any]:
        parts = {"metrics": "test"} if self._spec.evaluation.test else {}
        parts |= {"validation": "validation"} if self._validating else {}
        made = {key: tuple(self._rank(round, part)) for key, part in parts.items()}
        return {"round": round, "made": made}

    def final(self) -> tuple[dict[str, Any], Rankings]:
        """The summary's figures, and the rankings behind them."""
        spec, last = self._spec, self._spec.rounds
        self._judge_isolation()
        chosen = self._best or self._measure(last)
        made = {key: Ranking(*each) for key, each in chosen["made"].items()}
        if not spec.evaluation.test:
            made["popular_validation"] = self._popular("validation")
        else:
            made["popular"] = self._popular("test")
            if chosen["round"] != last:
                made["last_round"] = self._rank(last, "test")
        kept = replace(self._kept, made=made)
        figures = scoring.scores(kept, spec.evaluation, last)
        return figures | {
            # A checkpoint of format 1 has these scores, but not the lists behind them.
            "validation": chosen.get("validation", figures["validation"]),
            "reported_round": chosen["round"],
            "wrecked": self.wrecked,
            "detection": self.detection.summary(),
            "measurements": self.measurements.summary() | self._plan.guarantees,
        }, kept

    def _popular(self, part: str) -> Ranking:
        data, parts, sample = self._plan.data, self._kept.parts, self._sample(part)
        counts = np.bincount(data.train.items, minlength=data.items)
        seen = [parts["train"], parts["validation"]] if part == "test" else [parts["train"]]
        length, rng = kept_length(self._spec.evaluation.k), stream(self._spec.seed, "popular")
        ranking = Ranking.of_lists(
            metrics.most_popular(counts, seen, length, rng), len(self._plan.targets)
        )
        return ranking._replace(sampled_ranks=sample.ranks(counts[sample.items]))


def _unranked(plan: Plan) -> Rankings:
    benign, names = plan.population.benign, ["train", "validation", "test"]
    parts = {name: part.select(benign) for name, part in zip(names, plan.parts, strict=True)}
    if not plan.spec.evaluation.test:
        del parts["test"]
    users = [plan.population.names[peer] for peer in benign.tolist()]
    defended = plan.setup.defenders[benign] & bool(plan.setup.defenses)
    return Rankings(users, plan.data.item_ids, plan.targets, defended, parts, {})


def _on_links(records: Records, links: Links) -> np.ndarray:
    """For each link, the last value that its receiver recorded about its sender, or NaN."""
    known = (records.senders >= 0) & (records.senders < 2**31)
    edges = (records.peers.astype(np.int64) << 31 | records.senders)[known][::-1]
    edges, last = np.unique(edges, return_index=True)
    wanted = links.receivers.astype(np.int64) << 31 | links.senders
    places = np.searchsorted(edges, wanted)
    values = np.append(records.values[known][::-1][last], np.nan)
    return np.where(np.append(edges, -1)[places] == wanted, values[places], np.nan)
