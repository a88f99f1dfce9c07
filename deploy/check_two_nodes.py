"""Checks that two nodes compute what one process does.

    deploy/two-nodes.sh python deploy/check_two_nodes.py [--data PATH] [--rounds N] [CHECK...]

`whole` and `killed` run PAMN against UCSU on the data; the others use a tiny population.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

RUN = [sys.executable, "-m", "p2prec", "run", "--json"]
TINY = "--set=data.users=8", "--set=data.items=60", "--set=neighbors.count=3"
PLUGIN = '''
from p2prec.defenses.ucsu import UCSU

class Own(UCSU):
    """Known only from a file that the second node cannot see."""
'''


def new_folder() -> Path:
    return Path(tempfile.mkdtemp())


def start(out: Path, *options: str, **environment: str) -> subprocess.Popen:
    command = [*RUN, f"--out={out}", *options]
    return subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment)


def on_cluster(out: Path, *options: str, **environment: str) -> subprocess.Popen:
    return start(out, *options, f"--address={os.environ['P2PREC_ADDRESS']}", **environment)


def summary(run: subprocess.Popen) -> dict:
    return json.loads(run.communicate()[0] or "{}")


@cache
def expected(options: tuple[str, ...]) -> str:
    return summary(start(new_folder(), *options, "--actors=0"))["digest"]


def verdict(found: dict, options: tuple[str, ...], nodes: int) -> tuple[bool, str]:
    if not found:
        return False, "the run failed"
    right = found["digest"] == expected(options) and found["nodes"] == nodes
    return right and found["bytes_between_nodes"] > 0, (
        f"digest {found['digest'][:12]} (one process: {expected(options)[:12]}), "
        f"{found['actors']} actors on {found['nodes']} nodes, {found['recoveries']} recoveries, "
        f"{found['bytes_between_nodes'] / 1e6:,.0f} MB between nodes, "
        f"{found['seconds']['total']:.0f} s"
    )


def whole(options: tuple[str, ...], actors: str = "auto") -> tuple[bool, str]:
    return verdict(summary(on_cluster(new_folder(), *options, f"--actors={actors}")), options, 2)


def killed(options: tuple[str, ...]) -> tuple[bool, str]:
    out = new_folder()
    run = on_cluster(out, *options, "--set=checkpoint.every=4")
    while run.poll() is None and not any(out.glob("checkpoints/round-*")):
        time.sleep(0.01)
    os.kill(int(os.environ["P2PREC_SECOND_NODE"]), signal.SIGKILL)
    return verdict(summary(run), options, 1)


def wrong_token() -> tuple[bool, str]:
    out = new_folder()
    run = on_cluster(out, *TINY, RAY_AUTH_TOKEN="not the token")
    run.communicate()
    return run.returncode == 2 and not any(out.iterdir()), f"status {run.returncode}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="a file; by default a tiny population")
    parser.add_argument("--rounds", default="30")
    parser.add_argument("checks", nargs="*", help="by default all")
    arguments = parser.parse_args()

    # The plug-in and the data lie where only the first node sees them.
    hidden = new_folder()
    (hidden / "own.py").write_text(PLUGIN)
    methods = "--attack=pamn", f"--defense={hidden}/own.py:Own"
    data = (f"--data={shutil.copy(arguments.data, hidden)}",) if arguments.data else TINY
    large = *methods, *data, f"--rounds={arguments.rounds}"
    small = *methods, *TINY, "--rounds=6", "--set=network.delay=1"
    checks = {
        "token": wrong_token,
        "whole": lambda: whole(large),
        "per-user": lambda: whole(small, "per-user"),
        "budget": lambda: whole((*small, "--set=storage.rows=5"), "4"),
        "federated": lambda: whole((*small, "--topology=federated", "--attack=a-ra"), "2"),
        "killed": lambda: killed(large),  # last, since the second node does not come back
    }
    if unknown := set(arguments.checks) - checks.keys():
        parser.error(f"unknown check {min(unknown)}; choose from {', '.join(checks)}")
    failures = 0
    for name in (name for name in checks if name in (arguments.checks or checks)):
        passed, story = checks[name]()
        failures += not passed
        print(f"{name:10} {'passed' if passed else 'FAILED'}  {story}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
