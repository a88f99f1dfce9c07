from copy import copy

import numpy as np
import torch

from p2prec.messages.bundle import MessageFormat, Outbox
from p2prec.messages.gradient import Gradient
from p2prec.protocol.transport import Routes


def test_a_node_gets_the_messages_that_it_needs_each_once():
    bundles = []
    outbox = Outbox(MessageFormat(1, 1, 0), lambda bundle: bundles.append(copy(bundle)))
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
    (receipts,) = seated.play()
    links, counts = receipts.links, receipts.counts
    node_of = nodes[seated.topology.host_of]
    for node in range(3):
        host = nodes.tolist().index(node)
        (call,) = [call for call in seated.cluster.log if call[:2] == (host, "receive")]
        arrived = np.concatenate([bundle.headers["sender"] for bundle in call[2][1]])
        heard = np.unique(links.senders[node_of[links.receivers] == node])
        assert sorted(arrived[node_of[arrived] != node]) == heard[node_of[heard] != node].tolist()
    assert counts["bytes_between_nodes"] > 0
