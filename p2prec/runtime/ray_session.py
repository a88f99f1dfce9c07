"""Starts a private Ray on loopback, or joins a cluster, without contacting anything else."""

from __future__ import annotations

import logging
import os
import secrets
import shutil
import site
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from p2prec.errors import InputError
from p2prec.runtime.machine import cores

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://none",
    # Despite its name, on any system this stops Ray from finding its address through 8.8.8.8.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
"""With `private_home` and no TPUs, these keep Ray from contacting outside hosts."""

TUNING = {
    # Memory is planned up front. Ray's monitor would kill actors over other programs' use.
    "RAY_memory_monitor_refresh_ms": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_enable_metrics_collection": "0",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}

# Ray puts sockets under its folder, and their paths cannot exceed 107 bytes.
_LONGEST_TEMP = 24


@contextmanager
def environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def private_home(folder: Path) -> dict[str, str]:
    """The environment for Ray's processes, with `folder` as their home.

    Unless it finds this file at home, a head node asks three cloud metadata services where it
    is, even with usage statistics off. So the folder must outlive those processes.
    """
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    cache = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    return {"HOME": str(folder), "PYTHONUSERBASE": site.getuserbase(), "XDG_CACHE_HOME": cache}


def short_temp_folder() -> Path:
    default = tempfile.gettempdir()
    return Path(
        tempfile.mkdtemp("", "p2prec-", default if len(default) <= _LONGEST_TEMP else "/tmp")
    )


def import_ray() -> Any:
    with environment(QUIET):
        import ray
        from ray._private import ray_constants

    # The switch is read once, at import, which the calling program may have done before us.
    ray_constants.ENABLE_RAY_CLUSTER = False
    return ray


@contextmanager
def ray_session(address: str | None, object_store: int) -> Iterator[None]:
    """Ray, for the length of the block. One that the calling program started is left running."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
        return
    with ExitStack() as stack:
        stack.enter_context(environment(QUIET | TUNING))
        ray = import_ray()
        # The token of an earlier session in this process is not this one's.
        ray._raylet.AuthenticationTokenLoader.instance().reset_cache()
        if address is None:
            _start(ray, stack, object_store)
        else:
            _join(ray, stack, address)
        yield


def _start(ray: Any, stack: ExitStack, object_store: int) -> None:
    folder = short_temp_folder()
    stack.callback(shutil.rmtree, folder, ignore_errors=True)
    stack.callback(_stop, ray, folder)
    stack.enter_context(
        environment({"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)})
    )
    with environment(private_home(folder)):
        ray.init(
            address="local",
            include_dashboard=False,
            num_cpus=cores() + 1,
            num_gpus=0,
            resources={"TPU": 0},
            object_store_memory=object_store,
            logging_level=logging.ERROR,
            _temp_dir=str(folder),
        )


def _stop(ray: Any, folder: Path) -> None:
    """Shut down, and leave none of the processes that were started with `folder` as home."""
    ours = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            ours += [process] if _started_in(process, folder) else []
    try:
        ray.shutdown()
    finally:
        for process in ours:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs([process for process in ours if _alive(process)], timeout=0.5)


def _started_in(process: psutil.Process, folder: Path) -> bool:
    # Workers overwrite their environment with their title, so ask their ancestors too.
    line = [process, *process.parents()]
    return any(each.environ().get("HOME") == str(folder) for each in line[: _depth(line)])


def _depth(line: list[psutil.Process]) -> int:
    return [each.pid for each in line].index(os.getpid())


def _alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def _join(ray: Any, stack: ExitStack, address: str) -> None:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 65536) or "//" in host:
        raise InputError(f"--address takes the head node as HOST:PORT, not {address!r}.")
    try:
        # This fails in seconds where Ray would retry for minutes, and it tells our own address.
        with socket.create_connection((host, int(port)), timeout=5) as probe:
            own_address = probe.getsockname()[0]
    except OSError as error:
        raise InputError(f"No Ray cluster answers at {address}: {error}.") from error
    stack.callback(ray.shutdown)
    try:
        ray.init(address=address, logging_level=logging.ERROR, _node_ip_address=own_address)
    except ray.exceptions.AuthenticationError as error:
        raise InputError(
            f"The cluster at {address} needs its token. Point RAY_AUTH_TOKEN_PATH at the file "
            "that the cluster was started with."
        ) from error
    except ConnectionError as error:
        raise InputError(
            f"Cannot join the cluster at {address}: {error}. Run p2prec on one of its nodes."
        ) from error
