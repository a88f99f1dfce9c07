"""Ends Ray's processes and removes their folder when their owner ends, however that happens.

Left alone, two of Ray's agents outlive a killed driver by a minute, and its logs stay for good.
The janitor is a small process that waits for the end of a pipe from the owner.
"""

from __future__ import annotations

import shutil
import subprocess
import sys
import time
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import psutil

MARK = "RAY_TMPDIR"
"""Ray's processes are the owner's children that have the folder in this variable."""

_END = "end\n"


class Janitor:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # In a session of its own, so that a signal to the owner's group does not reach it.
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__, str(folder)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def take_stock(self) -> list[psutil.Process]:
        """Report Ray's processes while they can still be told by descent. Returns the top ones."""
        roots, known = [], []
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                if child.environ().get(MARK) == str(self._folder):
                    roots.append(child)
                    known += [each.pid for each in _family(child)]
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):
            self._process.stdin.write(" ".join(map(str, known)).encode() + b"\n")
            self._process.stdin.flush()
        return roots

    def clean_up(self) -> None:
        # Said in words, since a forked child of the owner would keep the pipe open.
        self._process.communicate(_END.encode())


def running(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _family(process: psutil.Process) -> list[psutil.Process]:
    return [process, *process.children(recursive=True)]


def _serve(folder: str) -> None:
    known, reports = set(), 0
    for line in takewhile(lambda line: line != _END, sys.stdin):
        reports += 1
        for pid in line.split():
            with suppress(psutil.Error):
                # Taken hold of now: psutil then notices if the id passes to another process.
                known.add(psutil.Process(int(pid)))
    # If the owner died while Ray was starting, unknown processes may still need their home.
    if not reports:
        return
    doomed = set()
    for process in filter(running, known):
        with suppress(psutil.Error):
            doomed.update(_family(process))
    for process in doomed:
        with suppress(psutil.Error):
            process.kill()
    deadline = time.monotonic() + 5
    while any(map(running, doomed)) and time.monotonic() < deadline:
        time.sleep(0.02)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _serve(sys.argv[1])
