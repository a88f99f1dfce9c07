"""Starts a private Ray on loopback, or joins a cluster, without contacting anything else."""

from __future__ import annotations

import logging
import os
import secrets
import signal
import site
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from p2prec.errors import InputError
from p2prec.runtime.janitor import MARK, Janitor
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
    # A container's /dev/shm is often too small for the object store, which then goes on disk.
    "RAY_OBJECT_STORE_ALLOW_SLOW_STORAGE": "1",
    # The actors do all the work. At Ray's default of 15, any other program starves them.
    "RAY_worker_niceness": "0",
    # Freed at once, a round's memory serves the next round, with its pages already mapped.
    "RAY_free_objects_period_milliseconds": "0",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}

BOOTSTRAP_FILE = "ray_bootstrap_config.yaml"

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
    (folder / BOOTSTRAP_FILE).write_text("{}\n")
    cache = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    return {"HOME": str(folder), "PYTHONUSERBASE": site.getuserbase(), "XDG_CACHE_HOME": cache}


@contextmanager
def workplace() -> Iterator[tuple[Path, Janitor]]:
    """A folder for Ray. It goes at the end, with the processes that were marked with it."""
    default = tempfile.gettempdir()
    parent = default if len(default) <= _LONGEST_TEMP else "/tmp"
    folder = Path(tempfile.mkdtemp("", "p2prec-", parent))
    janitor = Janitor(folder)
    try:
        yield folder, janitor
    finally:
        janitor.take_stock()
        janitor.clean_up()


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
    folder, janitor = stack.enter_context(workplace())
    stack.enter_context(
        environment({"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)})
    )
    _hush_crowd_warnings(ray._private.worker, stack)
    stack.callback(ray.shutdown)
    # Shutting down orphans the workers, after which nothing shows whose they are.
    stack.callback(janitor.take_stock)
    with environment(private_home(folder) | {MARK: str(folder)}):
        _init(
            ray,
            address="local",
            include_dashboard=False,
            num_cpus=cores() + 1,
            num_gpus=0,
            resources={"TPU": 0},
            object_store_memory=object_store,
            _temp_dir=str(folder),
        )
    janitor.take_stock()


def _hush_crowd_warnings(worker: Any, stack: ExitStack) -> None:
    """Ray warns of every few actors beyond the cores, and has no switch for it. We mean them."""
    show = worker.print_to_stdstream

    def filtered(data: dict, ignore_prefix: bool) -> None:
        if not any("worker processes have been started" in line for line in data["lines"]):
            show(data, ignore_prefix)

    worker.print_to_stdstream = filtered
    stack.callback(setattr, worker, "print_to_stdstream", show)


def own_address(head: str) -> str:
    """Our address on the way to `head`. Fails in seconds where Ray would retry for minutes."""
    host, _, port = head.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 65536) or "//" in host:
        raise InputError(f"Give the head node as HOST:PORT, not {head!r}.")
    try:
        with socket.create_connection((host, int(port)), timeout=5) as probe:
            return probe.getsockname()[0]
    except OSError as error:
        raise InputError(f"No Ray cluster answers at {head}: {error}.") from error


def _join(ray: Any, stack: ExitStack, address: str) -> None:
    own = own_address(address)
    stack.callback(ray.shutdown)
    try:
        _init(ray, address=address, _node_ip_address=own)
    except ray.exceptions.AuthenticationError as error:
        raise InputError(
            f"The cluster at {address} needs its token. Point RAY_AUTH_TOKEN_PATH at the file "
            "that the cluster was started with."
        ) from error
    except (ConnectionError, RuntimeError) as error:
        raise InputError(
            f"Cannot join the cluster at {address}: {error}. Run p2prec on one of its nodes."
        ) from error


def _init(ray: Any, **options: Any) -> None:
    """Ray would take over SIGTERM for good, and exit on it without a word on how to resume."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(logging_level=logging.ERROR, **options)
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
