"""Ends Ray's processes and removes their folder when their owner ends, however that happens.

Left alone, actors and two of Ray's agents can outlive a killed driver by a minute, and its logs
stay for good. The janitor is a small process that waits for the owner to die.
"""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

MARK = "RAY_TMPDIR"
_PATIENCE_SECONDS = 30


class Janitor:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # In a session of its own, so that a signal to the owner's group does not reach it.
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__, str(os.getpid()), str(folder)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._since = psutil.Process(self._process.pid).create_time()

    @property
    def mark(self) -> dict[str, str]:
        """The environment that tells Ray's processes, which as orphans have no telling parent."""
        # Without the second, an actor writes its title for `ps` over its environment.
        return {MARK: str(self._folder), "SPT_NOENV": "1"}

    def processes(self) -> list[psutil.Process]:
        return _marked(self._folder, self._since)

    def clean_up(self) -> None:
        _clean_up(self._folder, self._since)
        self._process.kill()
        self._process.wait()


def running(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _marked(folder: Path, since: float) -> list[psutil.Process]:
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            possible = process.create_time() >= since and process.uids().real == os.getuid()
            if possible and process.environ().get(MARK) == str(folder):
                found.append(process)
    return found


def _clean_up(folder: Path, since: float) -> None:
    deadline, empty_looks = time.monotonic() + _PATIENCE_SECONDS, 0
    doomed: set[psutil.Process] = set()
    # A process shows no mark at the moment that it starts, so one look is not enough.
    while empty_looks < 2:
        doomed = set(filter(running, {*doomed, *_marked(folder, since)}))
        for process in doomed:
            with suppress(psutil.Error):
                process.kill()
        empty_looks = 0 if doomed else empty_looks + 1
        if doomed and time.monotonic() > deadline:
            # The folder is their home, without which they would ask the cloud where they are.
            return
        time.sleep(0.05)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    while os.getppid() == int(sys.argv[1]):
        time.sleep(0.1)
    _clean_up(Path(sys.argv[2]), psutil.Process().create_time())
