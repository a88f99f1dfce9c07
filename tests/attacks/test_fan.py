import numpy as np
import torch

FAN = {"attack": {"name": "fan", "history": 4}}


def test_its_message_and_signature_are_those_of_an_honest_user_with_the_target(stage):
    seated = stage(FAN)
    seated.play(2)
    peer, attack = seated.adversaries()[0], seated.plan.attacker.attack
    learner = seated.learner(peer.id)
    sent, signature, real = attack.craft(peer), attack.signature(peer), peer.history
    shown = attack._shown(peer)
    assert len(shown) == 4 and {*shown.tolist()} - {*real.tolist()} <= {*peer.targets.tolist()}
    assert peer.targets[0] in shown
    assert not np.array_equal(signature, learner.signature(seated.party(peer.id).start.table))

    learner.history, learner._signature = shown, None
    honest = seated.peer(peer.id).gradient
    assert torch.equal(sent.rows, honest.rows) and torch.equal(sent.values, honest.values)
    assert np.array_equal(signature, learner.signature(seated.party(peer.id).start.table))


def test_only_those_who_list_it_hear_it(stage):
    assert stage(FAN).finish() == stage(FAN | {"neighbors.accept_unlisted": False}).finish()
