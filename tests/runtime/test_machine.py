"""Containers, as the files in which Linux describes them, on a host of 64 cores and 256 GB."""

import os
from types import SimpleNamespace

import psutil
import pytest

from p2prec.runtime import machine

GB = 10**9

DOCKER_2 = {
    "cpu.max": "200000 100000",
    "memory.max": 4 * GB,
    "memory.current": 3 * GB,
    "memory.stat": f"anon {GB}\nfile {2 * GB}\nactive_file {GB // 2}\ninactive_file {3 * GB // 2}",
}
DOCKER_1 = {
    "cpu/cpu.cfs_quota_us": 200000,
    "cpu/cpu.cfs_period_us": 100000,
    "memory/memory.limit_in_bytes": 4 * GB,
    "memory/memory.usage_in_bytes": 3 * GB,
    "memory/memory.stat": f"inactive_file 5\ntotal_active_file {GB}\ntotal_inactive_file {GB}",
}
UNLIMITED_1 = {"cpu/cpu.cfs_quota_us": -1, "memory/memory.limit_in_bytes": 2**63 - 4096}
UNLIMITED_2 = {"cpu.max": "max 100000", "memory.max": "max"}
GROUPS_1 = "5:cpuset:/docker/a\n4:memory:/docker/a\n3:cpu,cpuacct:/docker/a\n0::/"


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


CASES = {
    "version 2": ("0::/", DOCKER_2, 2, 3),
    "version 1": (GROUPS_1, DOCKER_1, 2, 3),
    "no limits, version 2": ("0::/", DOCKER_2 | UNLIMITED_2, 64, 256),
    "no limits, version 1": (GROUPS_1, DOCKER_1 | UNLIMITED_1, 64, 256),
    "limits on a group above": (
        "0::/job/step",
        under("job", DOCKER_2) | under("job/step", DOCKER_2 | UNLIMITED_2),
        2,
        3,
    ),
    "a tenth of a core": ("0::/", DOCKER_2 | {"cpu.max": "10000 100000"}, 1, 3),
    "more than the host has": (
        "0::/",
        DOCKER_2 | {"cpu.max": "9900000 100000", "memory.max": 999 * GB},
        64,
        256,
    ),
    "a limit and no usage": ("0::/", {"memory.max": 4 * GB}, 64, 4),
    "over its limit": ("0::/", {"memory.max": 4 * GB, "memory.current": 5 * GB}, 64, 0),
    "not Linux": (None, {}, 64, 256),
}


@pytest.mark.parametrize(("groups", "files", "cores", "free_gb"), CASES.values(), ids=CASES)
def test_a_container_has_its_quota_and_its_unused_memory(
    tmp_path, monkeypatch, groups, files, cores, free_gb
):
    tree = under("sys/fs/cgroup", files) | ({"proc/self/cgroup": groups} if groups else {})
    for name, content in tree.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(machine, "_ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=256 * GB))
    assert machine.Node.measure(None)[:2] == (cores, free_gb * GB)
