"""Other systems, as far as stand-ins on this one can show."""

import os
import runpy
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import p2prec
from p2prec.runtime import machine, node, ray_session

GIB = 2**30


@pytest.fixture
def ray():
    return ray_session.import_ray()


def test_windows_is_told_to_use_wsl_before_ray_starts(tiny, tmp_path, monkeypatch):
    def enter_session():
        with ray_session.ray_session(None, GIB):
            pass

    monkeypatch.setattr(machine, "sys", SimpleNamespace(platform="win32"))
    for attempt in (
        lambda: p2prec.run(tiny, out=tmp_path / "run", actors=0),
        lambda: p2prec.run(tiny, out=tmp_path / "run", address="127.0.0.1:1"),
        lambda: node.serve(None, None, None, []),
        enter_session,
    ):
        with pytest.raises(p2prec.InputError, match="WSL"):
            attempt()
    assert not (tmp_path / "run").exists()


def test_ray_on_macos_takes_a_large_object_store(ray, tmp_path, monkeypatch):
    services = ray._private.services
    monkeypatch.setattr(services, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(ray._common.utils, "get_system_memory", lambda: 16 * GIB)
    with pytest.raises(ValueError, match="Mac"):
        services.determine_plasma_store_config(3 * GIB, str(tmp_path))
    with ray_session.environment(ray_session.TUNING):
        assert services.determine_plasma_store_config(3 * GIB, str(tmp_path))[-1] == 3 * GIB


def test_ray_starts_in_a_small_container_and_on_a_kernel_like_that_of_macos(ray, monkeypatch):
    # A store's ceiling can exceed a container that holds all that the run puts into it.
    monkeypatch.setattr(ray_session, "free_memory", lambda: GIB)
    monkeypatch.setattr(ray._common.utils, "get_system_memory", lambda: GIB)
    monkeypatch.setattr(ray._private.utils, "estimate_available_memory", lambda: GIB)
    # Where children do not die with their parent, Ray would leave the terminal's job.
    monkeypatch.setattr(ray._private.utils, "detect_fate_sharing_support", lambda: False)
    monkeypatch.setattr(os, "setpgrp", lambda: pytest.fail("Ctrl-C would not reach the driver."))
    with ray_session.ray_session(None, 2 * GIB):
        assert ray.cluster_resources()["object_store_memory"] == GIB


def test_nodes_may_differ_in_their_python_patch_release_only(ray):
    def join(python):
        cluster = {"ray_version": ray.__version__, "python_version": python}
        with ray_session.environment(ray_session.TUNING):
            ray._private.utils.check_version_info(cluster, "a node")

    join(f"3.{sys.version_info.minor}.99")
    with pytest.raises(RuntimeError, match="Version mismatch"):
        join("3.99.0")


def test_memory_is_measured_where_only_root_sees_shared_pages(monkeypatch):
    def denied(_):
        raise psutil.AccessDenied

    monkeypatch.setattr(psutil.Process, "memory_full_info", denied)
    assert machine.process_memory(psutil.Process()) > 10**7


def test_the_reproduction_names_the_processor_without_proc(repository, monkeypatch):
    processor = runpy.run_path(repository / "experiments" / "reproduce.py")["processor"]
    monkeypatch.setattr(Path, "read_text", lambda _: Path("/no/such/file").read_bytes())
    assert processor().startswith(os.uname().machine)


@pytest.mark.parametrize("default", ["/tmp/é", "/tmp/a b", "/var/folders/ab/" + "c" * 30 + "/T"])
def test_a_temporary_folder_that_ray_cannot_use_is_passed_over(monkeypatch, default):
    def make(suffix, prefix, parent):
        tried.append(parent)
        raise PermissionError

    tried = []
    monkeypatch.setattr(tempfile, "tempdir", default)
    monkeypatch.setattr(tempfile, "mkdtemp", make)
    with pytest.raises(p2prec.InputError, match="Point TMPDIR"), ray_session.workplace():
        pass
    assert tried == ["/tmp", "/var/tmp"]
