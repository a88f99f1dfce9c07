"""What one machine has, and what this process uses of it."""

from __future__ import annotations

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from p2prec.errors import InputError

# Control groups of versions 2 and 1.
_LIMIT_FILES = {
    "": "/sys/fs/cgroup{}/memory.max",
    "memory": "/sys/fs/cgroup/memory{}/memory.limit_in_bytes",
}


class Node(NamedTuple):
    cores: int
    memory: int
    """Bytes that are free."""

    disk: int
    """Bytes that are free in `folder`."""

    folder: str

    @classmethod
    def measure(cls, folder: str | None) -> Node:
        # Unlike /tmp, /var/tmp is on disk by convention.
        folder = folder or ("/var/tmp" if os.access("/var/tmp", os.W_OK) else tempfile.gettempdir())
        if not Path(folder).is_dir():
            raise InputError(f"storage.folder {folder} is not a folder. Create it first.")
        memory = min([psutil.virtual_memory().available, *_container_limits()])
        return cls(cores(), memory, shutil.disk_usage(folder).free, folder)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _container_limits() -> list[int]:
    """Memory limits that a container or a Slurm job puts on this process."""
    limits = []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            if controller in _LIMIT_FILES:
                for level in (Path(group), *Path(group).parents):
                    with suppress(OSError, ValueError):
                        limits.append(int(Path(_LIMIT_FILES[controller].format(level)).read_text()))
    return limits


def process_memory(process: psutil.Process) -> int:
    """Shared pages are split between their users, so the figures of several processes add up."""
    with suppress(psutil.Error):
        info = process.memory_full_info()
        return getattr(info, "pss", info.uss)
    return 0


def process_tree_memory() -> dict[int, int]:
    """Bytes by process id, for this process and all that it started."""
    me = psutil.Process()
    return {each.pid: process_memory(each) for each in (me, *me.children(recursive=True))}
