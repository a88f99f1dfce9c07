import numpy as np
import torch

from p2prec.messages.bundle import Outbox, Shape
from p2prec.messages.gradient import Gradient
from p2prec.protocol.routes import Routes


def test_a_node_gets_the_messages_that_it_needs_each_once():
    bundles = []
    outbox = Outbox(Shape(1, 1, 0), lambda bundle: bundles.append(bundle.copy()))
    # Sender, named recipients, and whether those who list the sender get it too.
    sent = [(0, [], True), (1, [3, 4], True), (2, [5], False), (2, [0], False), (6, [], True)]
    for number, (sender, recipients, broadcast) in enumerate(sent):
        gradient = Gradient.of_table(torch.full((1, 1), float(number)))
        outbox.add(sender, gradient, recipients=recipients, broadcast=broadcast)
    outbox.flush()

    listed = {0: [], 1: [0, 1, 2], 2: [], 3: [4]}
    wanted = {node: np.isin(np.arange(8), senders) for node, senders in listed.items()}
    routes = Routes(0, np.array([0, 0, 0, 1, 1, 2, 0, 3, -1]), wanted)
    parts = [(node, part.values.ravel().tolist()) for node, part in routes.split(bundles[0])]
    assert parts == [(0, [0, 1, 2, 3, 4]), (1, [0, 1]), (2, [2])]


def test_in_a_run_other_nodes_receive_exactly_the_senders_that_they_hear(stage):
    nodes = np.array([0, 1, 1, 2])
    seated = stage({"attack": "pamn", "neighbors.count": 2}, nodes=nodes.tolist())
    ((verdicts, counts),) = seated.play()
    node_of = nodes[seated.topology.host_of]
    for node in range(3):
        host = nodes.tolist().index(node)
        (call,) = [c for c, _ in seated.cluster.log if (c.party, c.method) == (host, "receive")]
        arrived = np.concatenate([bundle.headers["sender"] for bundle in call.args[1]])
        heard = np.unique(verdicts.senders[node_of[verdicts.receivers] == node])
        assert sorted(arrived[node_of[arrived] != node]) == heard[node_of[heard] != node].tolist()
    assert counts["bytes_between_nodes"] > 0
