"""Each contract check fails on a method built to break it, and only that check does."""

import pytest

from p2prec.testing import check

METHODS = """
import numpy as np
import torch

import p2prec

SEEN = {}


class Sound(p2prec.Defense):
    limit: float = p2prec.Field(0.1, gt=0)

    def filter(self, peer, inbox):
        peer.state["inboxes"] = peer.state.get("inboxes", 0) + 1
        return inbox.clip(self.limit * peer.rng.random() / peer.state["inboxes"])


class Crashes(p2prec.Defense):
    def filter(self, peer, inbox):
        return inbox.mean()


class NeedsData(p2prec.Defense):
    def filter(self, peer, inbox):
        return inbox.clip(1 / len(peer.history))


class Unseeded(p2prec.Defense):
    def filter(self, peer, inbox):
        return inbox.weigh(torch.rand(len(inbox)))


class UnseededSuspicion(p2prec.Defense):
    def filter(self, peer, inbox):
        peer.suspect(inbox.senders, torch.rand(len(inbox)))
        return inbox


class UnseededMetric(p2prec.Metric):
    def measure(self, outcome):
        return np.random.random()


class Gossips(p2prec.Defense):
    # The order of the peers does not matter to it; only who shares a process does.
    def send(self, peer, gradient):
        SEEN[peer.id] = gradient.norm()
        return gradient

    def filter(self, peer, inbox):
        return inbox.clip(min(SEEN.values()))


class RemembersElsewhere(p2prec.Defense):
    def filter(self, peer, inbox):
        SEEN[peer.id] = 1 if peer.round == 1 else SEEN.get(peer.id, 0) + 1
        return inbox.clip(0.01 * SEEN[peer.id])


class RemembersAnObject(p2prec.Defense):
    def filter(self, peer, inbox):
        peer.state["last"] = object()
        return inbox


class NeedsThree(p2prec.Defense):
    def filter(self, peer, inbox):
        return inbox.clip(float(inbox.norms().topk(3).values[-1]))


class NeedsMail(p2prec.Attack):
    def craft(self, peer):
        return peer.gradient

    def observe(self, peer, inbox):
        peer.state["first"] = inbox[0]


class SendsNaN(p2prec.Attack):
    def craft(self, peer):
        return peer.gradient * float("nan")
"""


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("contracts") / "methods.py"
    path.write_text(METHODS)
    return path


def test_a_sound_method_passes(file):
    check(f"{file}:Sound", limit=0.5)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("Missing", "cannot be used: Unknown class"),
        ("Crashes", r"\(p2p\) does not run: .*filter must return Inbox"),
        ("NeedsData", r"\(federated\) does not run: .*the server.*receiver data"),
        ("Unseeded", "is not repeatable: .*peer.rng"),
        ("UnseededSuspicion", "is not repeatable"),
        ("UnseededMetric", "is not repeatable"),
        ("Gossips", "depends on how peers are grouped"),
        ("RemembersElsewhere", "does not survive a checkpoint: a resumed run differs"),
        ("RemembersAnObject", "does not survive a checkpoint: .*cannot hold"),
        ("NeedsThree", "small or empty inboxes, with neighbors.count=2"),
        ("NeedsMail", "small or empty inboxes, .*IndexError"),
        ("SendsNaN", "does not run: receivers dropped .* malformed"),
    ],
)
def test_a_broken_method_fails(file, name, reason):
    with pytest.raises(AssertionError, match=reason):
        check(f"{file}:{name}")


def test_settings_and_config_reach_the_run(file):
    with pytest.raises(AssertionError, match=r"limit cannot be -1"):
        check(f"{file}:Sound", limit=-1)
    with pytest.raises(AssertionError, match=r"\(federated\) fails .* federated.clients=2"):
        check(f"{file}:NeedsThree", {"topology": "federated"})
