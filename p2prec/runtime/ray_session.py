"""Starts a private Ray on loopback, or joins a cluster, without contacting anything else."""

import logging
import os
import re
import secrets
import signal
import site
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from p2prec.errors import InputError
from p2prec.runtime.janitor import Janitor
from p2prec.runtime.machine import cores, free_memory, refuse_windows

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
    # Ray advises against a store over 2 GiB on macOS. A round's messages need what they need.
    "RAY_ENABLE_MAC_LARGE_OBJECT_STORE": "1",
    # Nodes exchange pickled code, which is the same in every patch release of one Python.
    "RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL": "minor",
    # The actors do all the work. At Ray's default of 15, any other program starves them.
    "RAY_worker_niceness": "0",
    # Freed at once, a round's memory serves the next round, with its pages already mapped.
    "RAY_free_objects_period_milliseconds": "0",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}

BOOTSTRAP_FILE = "ray_bootstrap_config.yaml"

_START_SECONDS = 5
"""After these, waiting for a new node is left to Ray."""

_SMALLEST_STORE = 80 << 20
"""Bytes. Ray takes no less."""

# Ray puts sockets under its folder, and their paths cannot exceed 107 bytes. It encodes the
# path as ASCII, and puts it into commands and URLs unquoted.
_USABLE_TEMP = re.compile(r"[\w./-]{1,24}", re.ASCII)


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
    values = {"HOME": str(folder), "PYTHONUSERBASE": site.getuserbase()}
    with suppress(RuntimeError):  # A user whom the system does not list has no home.
        values["XDG_CACHE_HOME"] = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
    return values


@contextmanager
def workplace() -> Iterator[tuple[Path, Janitor]]:
    """A folder for Ray. It goes at the end, with the processes that were marked with it."""
    folder = _new_folder()
    janitor = Janitor(folder)
    try:
        yield folder, janitor
    finally:
        janitor.clean_up()


def _new_folder() -> Path:
    for parent in filter(_USABLE_TEMP.fullmatch, (tempfile.gettempdir(), "/tmp", "/var/tmp")):
        with suppress(OSError):
            return Path(tempfile.mkdtemp("", "p2prec-", parent))
    raise InputError(
        "Ray needs a temporary folder whose path is at most 24 plain letters long, and /tmp "
        "cannot be written to. Point TMPDIR at such a folder, or use --actors 0."
    )


def import_ray() -> Any:
    refuse_windows()
    # The second keeps Ray from answering a SIGTERM to this process with a stack dump.
    with environment(QUIET | {"RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1"}):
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
    stack.callback(_end_at_once, ray)
    free, node, services = free_memory(), ray._private.node.Node, ray._private.services
    with (
        environment(private_home(folder) | janitor.mark),
        # Nothing here uses the autoscaler or the dashboard's server, which are slow to start.
        _replaced(node, "start_monitor", lambda *_, **__: None),
        _replaced(node, "start_api_server", lambda *_, **__: None),
        _replaced(services, "get_node", partial(_once_registered, ray, services.get_node)),
    ):
        _init(
            ray,
            address="local",
            include_dashboard=False,
            num_cpus=cores() + 1,
            num_gpus=0,
            resources={"TPU": 0},
            # The store's size is a ceiling, and the plan has counted what it will really hold.
            # Ray would count all of it, and refuse.
            object_store_memory=min(object_store, max(free, _SMALLEST_STORE)),
            _memory=free,
            _temp_dir=str(folder),
        )


def _once_registered(ray: Any, get_node: Any, address: str, id: str) -> Any:
    """Ray looks for its new node only once a second."""
    cluster, deadline = ray._raylet.GcsClient(address=address), time.monotonic() + _START_SECONDS
    while not cluster.get_all_node_info() and time.monotonic() < deadline:
        time.sleep(0.02)
    return get_node(address, id)


def _end_at_once(ray: Any) -> None:
    """Ray would give each process a second to tidy up. The janitor does that."""
    node = ray._private.node.Node
    kill = node.kill_all_processes
    with _replaced(
        node, "kill_all_processes", lambda self, **_: kill(self, check_alive=False, wait=True)
    ):
        ray.shutdown()


def _hush_crowd_warnings(worker: Any, stack: ExitStack) -> None:
    """Ray warns of every few actors beyond the cores, and has no switch for it. We mean them."""
    show = worker.print_to_stdstream

    def filtered(data: dict, ignore_prefix: bool) -> None:
        if not any("worker processes have been started" in line for line in data["lines"]):
            show(data, ignore_prefix)

    stack.enter_context(_replaced(worker, "print_to_stdstream", filtered))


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
    services, job = ray._private.services, ray.job_config.JobConfig
    serialize = job._serialize

    def with_our_imports(config: Any) -> bytes:
        """Ray puts the current folder first in the actors' path, even if it is not in ours."""
        ours = {Path(entry).resolve() for entry in sys.path}
        config._py_driver_sys_path = [p for p in config._py_driver_sys_path if Path(p) in ours]
        return serialize(config)

    with (
        _replaced(job, "_serialize", with_our_imports),
        # Stopped halfway, Ray crashes or swallows the signal.
        stops_postponed(),
        # It would take over SIGTERM for good, and exit on it without a word on how to resume.
        _replaced(ray._private.utils, "set_sigterm_handler", lambda _: None),
        # A signal to the whole job is for the driver, which needs Ray alive to stop tidily.
        _replaced(services, "ConsolePopen", partial(services.ConsolePopen, process_group=0)),
        # The janitor does its work. On macOS it would take the driver out of Ctrl-C's reach.
        _replaced(services, "start_reaper", lambda **_: None),
    ):
        ray.init(logging_level=logging.ERROR, **options)


@contextmanager
def stops_postponed() -> Iterator[None]:
    """A first Ctrl-C or SIGTERM takes effect after the block, and a second one at once."""
    handlers: dict[int, Any] = {}
    received: list[int] = []

    def release() -> None:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
        if received:
            signal.raise_signal(received[0])

    def hold(stop: int, _: object) -> None:
        received.append(stop)
        if len(received) > 1:
            release()

    if threading.current_thread() is threading.main_thread():
        for stop in signal.SIGINT, signal.SIGTERM:
            if signal.getsignal(stop) not in (None, signal.SIG_IGN):
                handlers[stop] = signal.signal(stop, hold)
    try:
        yield
    finally:
        release()


@contextmanager
def _replaced(module: Any, name: str, substitute: Any) -> Iterator[None]:
    original = getattr(module, name)
    setattr(module, name, substitute)
    try:
        yield
    finally:
        setattr(module, name, original)
