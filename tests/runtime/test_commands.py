"""Whole commands, each with a Ray of its own."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import p2prec
from p2prec.runtime.janitor import running

RUN = [sys.executable, "-m", "p2prec", "run"]
PATIENCE = 600


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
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
            # A terminal signals the whole job; the kernel, short of memory, kills one process.
            (os.killpg if stop == signal.SIGINT else os.kill)(run.pid, stop)
            said = run.communicate(timeout=PATIENCE)[1]
        finally:
            run.kill()
    if stop == signal.SIGINT:
        assert run.returncode == 130
        assert said.endswith(f"To continue: p2prec resume {tmp_path}\n")
    else:
        wait_for(lambda: not home.exists())
        # The janitor is the last to go.
        family = [p for p in family if running(p) and str(home) not in p.cmdline()[-1:]]
    assert not any(map(running, family))
    assert not home.exists()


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
