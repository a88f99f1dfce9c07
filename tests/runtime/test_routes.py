from copy import copy

import numpy as np
import torch

from p2prec import Gradient
from p2prec.messages.bundle import MessageFormat, Outbox
from p2prec.protocol.transport import Routes


def test_another_node_gets_only_what_its_peers_need_and_each_message_once():
    bundles = []
    outbox = Outbox(
        MessageFormat(items=10, dim=4, network=0), lambda full: bundles.append(copy(full))
    )
    # Peers 0 to 3 are on node 0, peers 4 and 5 on node 1, and peer 6 on node 2.
    for sender, recipients in enumerate([[], [4, 5], [0], [5]]):
        gradient = Gradient(torch.tensor([sender]), torch.full((1, 4), float(sender)))
        outbox.add(sender, gradient, recipients=recipients)
    outbox.flush()
    listed = {0: [0, 1, 2, 3], 1: [1], 2: [4]}
    wanted = {node: np.isin(np.arange(7), senders) for node, senders in listed.items()}
    routes = Routes(0, np.array([0, 0, 0, 0, 1, 1, 2]), wanted)

    parts = dict(routes.split(bundles[0]))
    senders = {node: part.headers["sender"].tolist() for node, part in parts.items()}
    assert senders == {0: [0, 1, 2, 3], 1: [1, 3]}
    assert parts[1].values[:, 0].tolist() == [1, 3]
    assert parts[1].directed.tolist() == [[0, 4], [0, 5], [1, 5]]
