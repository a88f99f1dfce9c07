"""Runs on Ray actors. They share one Ray and its actors, which are slow to start."""

import os
import signal
from contextlib import nullcontext, suppress

import psutil
import pytest

import p2prec
from p2prec.experiment import running
from p2prec.runtime.cluster import InProcess, PartyLost
from p2prec.runtime.janitor import MARK
from p2prec.runtime.janitor import running as alive
from p2prec.runtime.launch import open_cluster
from p2prec.runtime.ray_session import QUIET, TUNING

FAILING = """
import time
import p2prec

class Failing(p2prec.Defense):
    def send(self, peer, gradient):
        if peer.round == 2:
            # The error must not wait for the other actor.
            return 1 / 0 if peer.id == 1 else time.sleep(3600)
        return gradient
"""


def descendants():
    return set(filter(alive, psutil.Process().children(recursive=True)))


def titled(title):
    found = []
    for process in descendants():
        with suppress(psutil.Error):
            found += [process] if "".join(process.cmdline()).startswith(title) else []
    return found


def process_settings():
    """What a session changes in the calling process, and must put back."""
    names = "HOME", "RAY_AUTH_TOKEN", MARK, *QUIET, *TUNING
    return [os.environ.get(name) for name in names], signal.getsignal(signal.SIGTERM)


@pytest.fixture(scope="module")
def cluster():
    others, before = descendants(), process_settings()
    with open_cluster(True, None, 200_000_000) as cluster:
        yield cluster
        started = descendants() - others
    assert not any(map(alive, started))
    assert process_settings() == before


@pytest.fixture
def run(cluster, tiny, monkeypatch):
    def on_ray(**settings):
        with monkeypatch.context() as patch:
            patch.setattr(running, "cluster_for", lambda *_: nullcontext(cluster))
            return p2prec.run(tiny, **settings).summary

    return on_ray


@pytest.mark.parametrize(("actors", "count"), [("per-user", 8), (3, 3), (2, 2)])
def test_the_digest_is_the_same_on_any_number_of_actors(run, digest, actors, count):
    summary = run(actors=actors)
    assert (summary["digest"], summary["actors"]) == (digest, count)


def test_nothing_listens_beyond_loopback(run):
    run(actors=2)
    addresses = []
    for process in descendants():
        with suppress(psutil.NoSuchProcess):
            sockets = process.net_connections("inet")
            addresses += [each.laddr.ip for each in sockets]
    assert addresses
    assert {ip.removeprefix("::ffff:") for ip in addresses} <= {"127.0.0.1", "::1"}


def test_a_killed_server_is_replaced_and_the_others_are_kept(run, tiny, after):
    def kill():
        hosts.extend(titled("ray::Users"))
        titled("ray::Server")[0].kill()

    federated, hosts = {"topology": "federated", "attack": "a-ra"}, []
    summary = run(actors=2, progress=after(5, kill), **federated)
    assert summary["recoveries"] == 1
    assert summary["digest"] == p2prec.run(tiny, actors=0, **federated).summary["digest"]
    assert sum(map(alive, hosts)) == 2


def test_an_exception_in_a_plugin_names_method_peer_and_round(run, tmp_path):
    (tmp_path / "own.py").write_text(FAILING)
    message = r"Failing failed at peer '1' in round 2: ZeroDivisionError.*own\.py, line 9"
    with pytest.raises(p2prec.RunError, match=message):
        run(actors=2, defense=f"{tmp_path}/own.py:Failing", attack="none")


def test_a_run_that_keeps_losing_actors_gives_up(tiny, monkeypatch):
    def lose(*_):
        raise PartyLost("ActorDiedError")

    monkeypatch.setattr(InProcess, "wait", lose)
    with pytest.raises(p2prec.RunError, match="died 6 times before round 1"):
        p2prec.run(tiny, actors=0)
