"""Predicts how long a run takes, by timing a few rounds of a small part of it here."""

from dataclasses import replace
from time import perf_counter

import numpy as np

from p2prec.experiment.plan import Plan, make_plan
from p2prec.protocol.ranking import Question
from p2prec.runtime.cluster import InProcess
from p2prec.runtime.placement import Place
from p2prec.streams import stream

_SAMPLE = 200
_MESSAGES = 400
"""Rounds are timed until about so many have been sent."""


def core_seconds(plan: Plan) -> float:
    """On one of this machine's cores, within a factor of about two."""
    spec, data, small = plan.spec, plan.data, plan
    if plan.population.edges is None and not spec.attack.adversaries:
        users = np.sort(stream(spec.seed, "timing").permutation(data.users)[:_SAMPLE])
        train, validation, test = (
            part.select(users) for part in (data.train, data.validation, data.test)
        )
        names = [data.user_ids[user] for user in users]
        sample = replace(data, user_ids=names, train=train, validation=validation, test=test)
        small = make_plan(spec, sample)
    topology, everyone = small.topology(), np.arange(len(small.population))
    rounds = min(max(_MESSAGES // topology.senders_per_round, 2), 10)
    with InProcess() as cluster:
        topology.start(cluster, [Place(0, float("inf"), "")])
        topology.begin(restored=False)
        # The first of each loads its kernels.
        topology.play(1)
        topology.recommend(1, everyone[:1], Question(spec.evaluation.lengths[0]))
        began = perf_counter()
        for round in range(2, 2 + rounds):
            topology.play(round)
        played = perf_counter()
        topology.recommend(round, everyone, Question(spec.evaluation.lengths[0]))
        per_round, per_list = (played - began) / rounds, (perf_counter() - played) / len(everyone)
    per_round *= plan.topology().senders_per_round / topology.senders_per_round
    checks = spec.rounds // spec.evaluation.every if spec.evaluation.every else 0
    lists = data.users + checks * min(spec.evaluation.sample or data.users, data.users)
    return per_round * (spec.rounds + spec.training.warmup / 2) + per_list * lists
