"""Runs on Ray actors. They share one Ray and its actors, which are slow to start."""

import os
import signal
import tomllib
from contextlib import nullcontext, suppress

import psutil
import pytest

import p2prec
from p2prec.experiment import running, sweeping
from p2prec.results.folder import RunFolder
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

UNRELIABLE = """
import os
from pathlib import Path
import p2prec

class CrashesOnce(p2prec.Defense):
    def filter(self, peer, inbox):
        if peer.round == 6 and not (mark := Path(__file__).with_name("crashed")).exists():
            mark.touch()
            os._exit(1)
        return inbox

class Broken(p2prec.Defense):
    def filter(self, peer, inbox):
        raise ValueError("no good")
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


class Diary(p2prec.Progress):
    """Keeps the rounds of each run, and holds that runs are told of one at a time."""

    def __init__(self, each_round=lambda _: None):
        self.runs, self.open, self.faults, self.each_round = [], False, 0, each_round

    def run_started(self, label, rounds, notes):
        self.faults += self.open
        self.runs.append([])
        self.open = True

    def round_done(self, record):
        self.faults += not self.open
        self.runs[-1].append(record["round"])
        self.each_round(record["round"])

    def run_ended(self):
        self.faults += not self.open
        self.open = False


@pytest.fixture
def sweep(cluster, tiny, tmp_path, monkeypatch):
    """On two cores, whatever the machine has. Returns the cells, and their summaries if done."""
    monkeypatch.setattr(sweeping, "cluster_for", lambda *_: nullcontext(cluster))
    monkeypatch.setattr("p2prec.runtime.machine.cores", lambda: 2)

    def on_ray(defenses, diary):
        grid = tomllib.loads(tiny.read_text()) | {"clean_runs": "none"}
        runs = p2prec.sweep(grid | {"grid": {"defense": defenses}}, tmp_path / "o", progress=diary)
        assert (diary.faults, diary.open) == (0, False)
        return runs, [p2prec.Result.open(r.folder) for r in runs if r.state == "done"]

    return on_ray


def test_cells_side_by_side_survive_a_crash_and_fail_alone(sweep, tiny, digest, tmp_path):
    (tmp_path / "own.py").write_text(UNRELIABLE)
    crashing, broken = (f"{tmp_path}/own.py:{name}" for name in ("CrashesOnce", "Broken"))
    runs, done = sweep(["ucsu", crashing, broken, "clip"], diary := Diary())
    assert [run.state for run in runs] == ["done", "done", "failed", "done"]
    assert "Broken failed at peer" in (runs[2].folder / "failure.txt").read_text()
    alone = [p2prec.run(tiny, actors=0, defense=name).digest for name in (crashing, "clip")]
    assert [run.digest for run in done] == [digest, *alone]
    facts = [(run.summary["actors"], run.summary["recoveries"]) for run in done]
    assert facts == [(1, 0), (1, 1), (1, 0)]
    every = list(range(1, 9))
    assert all([record["round"] for record in run.rounds] == every for run in done)
    assert [sorted(set(rounds)) for rounds in diary.runs] == [every, every, [], every]
    assert diary.runs[1].count(4) == 1, "it went on from the checkpoint"
    assert not list(tmp_path.glob("o/cells/*/checkpoints"))


def test_a_worker_runs_all_its_cells_on_one_thread_and_so_in_one_heap(sweep, tmp_path):
    (tmp_path / "own.py").write_text(
        "import os, threading, p2prec\n"
        "class Noting(p2prec.Defense):\n"
        "    def assign(self, candidates, count):\n"
        "        p2prec.record('process', os.getpid())\n"
        "        p2prec.record('thread', threading.get_native_id())\n"
        "        return candidates\n"
    )
    others = "clip", "median", "ucsu", "krum"
    _, done = sweep([f"{tmp_path}/own.py:Noting+{other}" for other in others], Diary())
    noted = [run.summary["measurements"] for run in done]
    processes, threads = ({n[f"Noting.{key}"] for n in noted} for key in ("process", "thread"))
    assert len(threads) == len(processes) < len(done)


def test_stopped_cells_go_on_and_a_held_one_is_left(sweep, digest, tmp_path):
    def stop(round):
        if round == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sweep(["ucsu", "clip"], stopped := Diary(stop))
    assert (stopped.runs, stopped.open) == ([[1, 2, 3, 4, 5]], False)
    (held,) = tmp_path.glob("o/cells/*clip*")
    (held / "summary.json").unlink(missing_ok=True)
    with RunFolder(held).locked():
        runs, done = sweep(["ucsu", "clip"], diary := Diary())
    assert [run.state for run in runs] == ["done", "busy"]
    assert (done[0].digest, diary.runs) == (digest, [[5, 6, 7, 8]])


def test_a_light_run_with_a_plugin_has_one_actor_to_crash(run, tiny, tmp_path):
    (tmp_path / "own.py").write_text(UNRELIABLE)
    settings = {"topology": "federated", "attack": "none"}
    settings["defense"] = f"{tmp_path}/own.py:CrashesOnce"
    summary = run(**settings)
    assert (summary["actors"], summary["recoveries"]) == (1, 1)
    assert summary["digest"] == p2prec.run(tiny, actors=0, **settings).digest
