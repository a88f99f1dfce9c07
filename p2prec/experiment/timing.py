"""Predicts how long a run takes, by timing a few rounds of a small part of it here."""

from dataclasses import replace
from time import perf_counter

import numpy as np

from p2prec.experiment.federated import Federated
from p2prec.experiment.peer_to_peer import PeerToPeer
from p2prec.experiment.plan import Plan, make_plan
from p2prec.runtime.cluster import InProcess
from p2prec.runtime.machine import cores
from p2prec.runtime.placement import Place
from p2prec.streams import stream

_SAMPLE = 200


def seconds(plan: Plan) -> float:
    """Within a factor of about two. It assumes this machine's cores."""
    config, data = plan.config, plan.data
    federated = config.topology == "federated"
    users = np.sort(stream(config.seed, "timing").permutation(data.users)[:_SAMPLE])
    small = plan
    if plan.edges is None:
        parts = {
            name: getattr(data, name).select(users) for name in ("train", "validation", "test")
        }
        small = make_plan(
            config, replace(data, user_ids=[data.user_ids[u] for u in users], **parts)
        )
    with InProcess() as cluster:
        kind = Federated if federated else PeerToPeer
        topology = kind(small, cluster, [Place(0, float("inf"), "")])
        topology.seat()
        topology.begin(restored=False)
        everyone, rounds = np.arange(small.data.users), 10 if federated else 2
        # The first of each loads its kernels.
        topology.play(1)
        topology.recommend(1, everyone[:1])
        began = perf_counter()
        for round in range(2, 2 + rounds):
            topology.play(round)
        played = perf_counter()
        topology.recommend(round, everyone)
        per_round, per_list = (played - began) / rounds, (perf_counter() - played) / len(everyone)
    workers = 1 if config.actors == 0 else cores()
    evaluation = config.evaluation
    checks = config.rounds // evaluation.every if evaluation.every else 0
    lists = data.users + checks * min(evaluation.sample or data.users, data.users)
    if not federated:
        per_round *= data.users / small.data.users / workers
    return per_round * (config.rounds + config.training.warmup / 2) + per_list * lists / workers
