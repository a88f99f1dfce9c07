"""What one machine has, and what this process uses of it."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from math import ceil
from pathlib import Path
from typing import NamedTuple

import psutil

from p2prec.errors import InputError

_ROOT = Path("/")
"""Where Linux's /proc and /sys are found."""

_MEMORY_NAMES = {
    1: (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
    2: ("memory.max", "memory.current", ("active_file", "inactive_file", "slab_reclaimable")),
}
"""By version of control groups: the limit, the usage, and the parts of it that are caches."""


class Node(NamedTuple):
    cores: int
    memory: int
    """Bytes that are free."""

    disk: int
    """Bytes that are free in `folder`."""

    folder: str

    @classmethod
    def measure(cls, folder: str | None) -> Node:
        refuse_windows()
        # Unlike /tmp, /var/tmp is on disk by convention.
        folder = folder or ("/var/tmp" if os.access("/var/tmp", os.W_OK) else tempfile.gettempdir())
        if not Path(folder).is_dir():
            raise InputError(f"storage.folder {folder} is not a folder. Create it first.")
        return cls(cores(), free_memory(), shutil.disk_usage(folder).free, folder)


def refuse_windows() -> None:
    """What keeps Ray from the outside, and ends its processes, relies on a Unix."""
    if sys.platform == "win32":
        raise InputError(
            "p2prec does not run on Windows itself. Install it in WSL 2 (`wsl --install`)."
        )


def cores() -> int:
    """Those that this process may run on, or fewer if a container's quota pays for fewer."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()]
    for version, group in _control_groups("cpu"):
        # A group without a quota has "max", -1 or no file.
        with suppress(OSError, ValueError):
            files = ("cpu.max",) if version == 2 else ("cpu.cfs_quota_us", "cpu.cfs_period_us")
            quota, period = (int(n) for file in files for n in (group / file).read_text().split())
            if quota > 0:
                counts.append(ceil(quota / period))
    return min(count or 1 for count in counts)


def free_memory() -> int:
    """Bytes that the machine has left, or that a container or a Slurm job has left if fewer."""
    free = [psutil.virtual_memory().available]
    for version, group in _control_groups("memory"):
        with suppress(OSError, ValueError):
            limit, usage, cached = _MEMORY_NAMES[version]
            free.append(int((group / limit).read_text()))
            used = int((group / usage).read_text())
            # The usage includes cached files, which the kernel drops when it needs the room.
            with suppress(OSError):
                kinds = map(str.split, (group / "memory.stat").read_text().splitlines())
                used -= sum(int(size) for kind, size in kinds if kind in cached)
            free[-1] -= max(used, 0)
    return max(min(free), 0)


def _control_groups(controller: str) -> Iterator[tuple[int, Path]]:
    """The version and folder of this process's group, and of each above it, whose limits bind too.

    A container may see its own group as the top one, and then the others have no folder.
    """
    with suppress(OSError):
        for line in (_ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                top = _ROOT / "sys/fs/cgroup" / (controller if controllers else "")
                group = Path(name.lstrip("/"))
                for level in (group, *group.parents):
                    yield 1 if controllers else 2, top / level


def process_memory(process: psutil.Process) -> int:
    """Shared pages are split between their users, so the figures of several processes add up."""
    with suppress(psutil.Error):
        try:
            info = process.memory_full_info()
        except psutil.AccessDenied:
            # macOS tells only root which of another process's pages are shared.
            return process.memory_info().rss
        return getattr(info, "pss", info.uss)
    return 0


def process_tree_memory() -> dict[int, int]:
    """Bytes by process id, for this process and all that it started."""
    me = psutil.Process()
    return {each.pid: process_memory(each) for each in (me, *me.children(recursive=True))}
