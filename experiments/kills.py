"""Kills one process of a run at a random moment, many times over, and checks every digest.

    python experiments/kills.py [--kills 20] [--seed 0]

The victims take turns: the driver, an actor that hosts peers, the coordinator. A killed driver is
followed by `p2prec resume`; after the other two the run must carry on by itself.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

P2PREC = [sys.executable, "-m", "p2prec"]
ROUNDS = 40
SETTINGS = {
    "rounds": ROUNDS,
    "attack.name": "pamn",
    "attack.fraction": 0.1,
    "defense.name": "ucsu",
    "data.users": 24,
    "data.items": 60,
    "neighbors.count": 5,
    "network.delay": 2,
    "checkpoint.every": 3,
}
RUN = [*P2PREC, "run", *(f"--set={key}={value}" for key, value in SETTINGS.items())]
TITLES = {"driver": None, "peer actor": "ray::Users", "coordinator": "ray::Coordinator"}


class Kill(NamedTuple):
    victim: str
    rounds: int
    """How many must be done first. With 0, it strikes while the actors start."""

    pause: float
    """Seconds to wait after that."""

    in_checkpoint: bool
    """Whether to wait, in addition, until a checkpoint is half written."""


def draw(number: int, rng: random.Random) -> Kill:
    # Not the last rounds: a coordinator that dies after its last refresh is never missed.
    rounds = max(rng.randrange(-4, ROUNDS - 12), 0)
    pause = rng.uniform(0, 0.05 if rounds else 2)
    return Kill(list(TITLES)[number % len(TITLES)], rounds, pause, rounds > 0 and number % 2 == 0)


def strike(driver: subprocess.Popen, out: Path, kill: Kill, rng: random.Random) -> bool:
    """Whether the kill came before the end of the run."""

    def wait_for(condition: Callable[[], Any]) -> Any:
        while driver.poll() is None:
            with suppress(psutil.Error, FileNotFoundError):
                if found := condition():
                    return found
            time.sleep(0.005)
        return None

    def victims() -> list[psutil.Process]:
        top, title = psutil.Process(driver.pid), TITLES[kill.victim]
        if title is None:
            return [top] if (out / "config.toml").exists() else []
        time.sleep(0.1)
        return [p for p in top.children(recursive=True) if "".join(p.cmdline()).startswith(title)]

    found = wait_for(victims)
    if kill.rounds:
        wait_for(lambda: (out / "rounds.jsonl").read_bytes().count(b"\n") >= kill.rounds)
    time.sleep(kill.pause)
    if kill.in_checkpoint:
        wait_for((out / "checkpoints" / "partial").exists)
    if driver.poll() is not None or (out / "summary.json").exists():
        return False
    rng.choice(found).kill()
    return True


def trial(out: Path, kill: Kill, rng: random.Random) -> tuple[str | None, str]:
    """The digest, or None if there is none that proves anything; and what happened."""
    log = out.with_suffix(".log")
    with log.open("w") as file:
        with subprocess.Popen(
            [*RUN, "--actors=2", f"--out={out}"], stdout=file, stderr=file
        ) as run:
            struck = strike(run, out, kill, rng)
        if kill.victim == "driver":
            subprocess.run([*P2PREC, "resume", str(out)], stdout=file, stderr=file)
    if not (out / "summary.json").exists():
        return None, f"it did not finish:\n{log.read_text()}"
    if not struck:
        return None, "it ended before the kill"
    summary = json.loads((out / "summary.json").read_text())
    story = "resumed" if kill.victim == "driver" else f"recoveries: {summary['recoveries']}"
    return summary["digest"], story


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, right = random.Random(arguments.seed), 0
    kills = [draw(number, rng) for number in range(arguments.kills)]
    with tempfile.TemporaryDirectory(prefix="p2prec-kills-") as scratch:
        unbroken = [*RUN, "--actors=0", f"--out={scratch}/unbroken", "--json"]
        expected = json.loads(subprocess.check_output(unbroken))["digest"]
        for number, kill in enumerate(kills, 1):
            digest, story = trial(Path(scratch, str(number)), kill, rng)
            right += digest == expected
            when = f"after round {kill.rounds}" if kill.rounds else "at the start"
            when += ", in a checkpoint" if kill.in_checkpoint else ""
            verdict = "right" if digest == expected else "WRONG"
            print(f"{number:2}  {kill.victim:12} {when:32} {verdict}  {story}", flush=True)
    print(f"{right} of {len(kills)} digests are right.")
    return int(right != len(kills))


if __name__ == "__main__":
    sys.exit(main())
