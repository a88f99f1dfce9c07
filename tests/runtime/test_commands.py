"""Whole commands, each with a Ray of its own."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import p2prec
from p2prec.runtime.janitor import MARK, running
from p2prec.runtime.ray_session import workplace

RUN = [sys.executable, "-m", "p2prec", "run"]
PATIENCE = 600


def wait_for(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def as_job():
    os.setpgrp()
    # If the tests run in the background, they have inherited an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_command_leaves_no_process_and_no_temporary_folder(tiny, tmp_path, stop):
    command = [*RUN, tiny, "--actors=1", "--rounds=1000000", "--out", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=as_job) as run:
        try:
            wait_for(lambda: any(tmp_path.glob("checkpoints/round-*")) or run.poll() is not None)
            family = psutil.Process(run.pid).children(recursive=True)
            home = Path(next(p for p in family if p.name() == "raylet").environ()["HOME"])
            actors = [p for p in family if p.cmdline()[0].startswith("ray::")]
            assert len(actors) >= 2 and all(p.environ()[MARK] == str(home) for p in actors)
            for actor in actors if stop == signal.SIGKILL else ():
                # As when it is deep in a kernel, it cannot notice that Ray has gone.
                actor.suspend()
            # A terminal signals the whole job; the kernel, short of memory, kills one process.
            (os.killpg if stop == signal.SIGINT else os.kill)(run.pid, stop)
            said = run.communicate(timeout=PATIENCE)[1]
        finally:
            run.kill()
    if stop == signal.SIGINT:
        assert run.returncode == 130
        assert said.endswith(f"To continue: p2prec resume {tmp_path}\n")
    else:
        # Ray by itself takes a minute.
        wait_for(lambda: not any(map(running, family)), seconds=30)
    assert not any(map(running, family))
    assert not home.exists()


@pytest.mark.parametrize(("stop", "awaited"), [(os.kill, "gcs_server"), (os.killpg, "raylet")])
def test_sigterm_while_ray_starts_stops_the_run_as_usual(tiny, tmp_path, stop, awaited):
    def starting():
        with suppress(psutil.NoSuchProcess):
            family[:] = psutil.Process(run.pid).children(recursive=True)
            return run.poll() is not None or any(p.name() == awaited for p in family)

    command, family = [*RUN, tiny, "--actors=1", "--rounds=1000000", "--out", tmp_path], []
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=as_job) as run:
        try:
            wait_for(starting)
            stop(run.pid, signal.SIGTERM)
            said = run.communicate(timeout=PATIENCE)[1]
        finally:
            run.kill()
    assert (run.returncode, said) == (130, f"Stopped.\nTo continue: p2prec resume {tmp_path}\n")
    assert not any(map(running, family))


def test_the_janitor_ends_its_own_orphans_and_no_others():
    def orphan(mark):
        script = "sleep 600 > /dev/null & echo $!"
        pid = subprocess.check_output(["sh", "-c", script], env=os.environ | mark)
        return psutil.Process(int(pid))

    with workplace() as (_, other):
        with workplace() as (folder, janitor):
            ours, theirs = orphan(janitor.mark), orphan(other.mark)
        assert (running(ours), running(theirs), folder.exists()) == (False, True, False)


def test_an_unlisted_user_with_nothing_writable_but_a_non_ascii_tmpdir(tiny, tmp_path, repository):
    # In a namespace of its own, even root is a plain user, whom permissions stop.
    nobody = ["unshare", "--map-user=54321", "--map-group=54321"]
    if subprocess.run(["env", *nobody, "true"], capture_output=True).returncode:
        pytest.skip("needs the right to make a user namespace")
    install = tmp_path / "install"
    shutil.copytree(repository / "p2prec", install / "p2prec", ignore=lambda *_: ["__pycache__"])
    subprocess.run(["chmod", "-R", "a-w", install], check=True)
    # Short, or Ray would be given another folder for that reason alone.
    with tempfile.TemporaryDirectory(prefix="é 中", dir="/tmp") as scratch:
        options = "--actors=2", "--rounds=2", "--model=mf", "--attack=none", "--defense=none"
        done = subprocess.run(
            [*nobody, *RUN, tiny, *options, "--json", "--out", tmp_path / "run"],
            cwd=install,
            env={"PATH": os.defpath, "HOME": install, "PYTHONPATH": install, "TMPDIR": scratch},
            stdout=subprocess.PIPE,
            timeout=PATIENCE,
            check=True,
        )
        assert json.loads(done.stdout)["actors"] == 2
        (kernels,) = Path(scratch).glob("p2prec-*")
        assert kernels.stat().st_mode & 0o777 == 0o700 and any(kernels.iterdir())
    assert not any(install.rglob("__pycache__"))
    subprocess.run(["chmod", "-R", "u+w", install], check=True)


def test_nothing_outside_is_contacted(tiny, tmp_path, digest):
    trace = tmp_path / "trace"
    # With loopback alone in the namespace, a mistake is seen and goes nowhere.
    watch = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    watch += ["strace", "-f", "--seccomp-bpf", "-o", trace, "-e", "trace=connect,sendto,sendmmsg"]
    if subprocess.run(["env", *watch, "true"], capture_output=True).returncode:
        pytest.skip("needs strace, ip, and the right to make a network namespace")
    command = [*watch, *RUN, tiny, "--actors=2", "--json", "--out", tmp_path / "run"]
    assert json.loads(subprocess.check_output(command, timeout=PATIENCE))["digest"] == digest
    calls = trace.read_text(errors="replace")
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"(?:::ffff:)?(.+?)"', calls))
    assert {"127.0.0.1"} <= addresses <= {"127.0.0.1", "::1"}
    assert "htons(53)" not in calls


def test_an_address_where_nothing_answers_leaves_no_run_folder(tiny, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(p2prec.InputError, match="No Ray cluster answers"):
            p2prec.run(tiny, out=tmp_path / "run", address=f"127.0.0.1:{deaf.getsockname()[1]}")
    assert not (tmp_path / "run").exists()


def test_driver_peer_actor_and_coordinator_can_each_be_killed(repository):
    command = [sys.executable, repository / "experiments" / "kills.py", "--kills=3"]
    said = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=PATIENCE).stdout
    assert "3 of 3 digests are right" in said
    assert said.count("recoveries: 1") == 2


def test_a_users_file_never_stands_in_for_a_library(tiny, tmp_path):
    """numba imports `coverage` if it can, and the manual has a metric in a file of that name."""
    metric = "import p2prec\nclass One(p2prec.Metric):\n    def measure(self, outcome): return 1\n"
    (tmp_path / "coverage.py").write_text(metric)
    (tmp_path / "torch.py").write_text("raise SystemExit('This is not torch.')")
    # As the command `p2prec` does, -P leaves the current folder out of the path.
    command = [RUN[0], "-P", *RUN[1:], tiny, "--actors=1", "--rounds=1", "--json"]
    command.append("--set=evaluation.metrics=coverage.py:One")
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["metrics"]["One@20"] == 1
