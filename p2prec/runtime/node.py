"""One node of a Ray cluster, with token authentication and no contact with outside hosts.

    python -m p2prec.runtime.node --ip 10.0.0.1
    python -m p2prec.runtime.node --ip 10.0.0.2 --join 10.0.0.1:6379

It prints one line when the node is up, and the node lasts as long as the command. Other options,
such as --port=N or --num-cpus=N, go to `ray start`. A head with Ray's --autoscaling-config prints
its line once the workers that the file asks for have joined.
"""

import argparse
import json
import os
import signal
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

from p2prec.errors import InputError
from p2prec.runtime.janitor import running
from p2prec.runtime.machine import cores, refuse_windows
from p2prec.runtime.ray_session import (
    BOOTSTRAP_FILE,
    QUIET,
    TUNING,
    import_ray,
    own_address,
    private_home,
    stops_postponed,
    workplace,
)

_HEAD_PATIENCE_SECONDS = 120
# Ray's launcher first installs p2prec on each.
_WORKER_PATIENCE_SECONDS = 30 * 60


def _token() -> dict[str, str]:
    """Settled now, since Ray would look for the default file in its private home."""
    if os.environ.get("RAY_AUTH_TOKEN"):
        return {}
    path = Path(os.environ.get("RAY_AUTH_TOKEN_PATH", "~/.ray/auth_token")).expanduser()
    if not path.is_file():
        raise InputError(
            f"There is no token in {path}. Write a long random one to a file on every node, "
            "and point RAY_AUTH_TOKEN_PATH at it."
        )
    return {"RAY_AUTH_TOKEN_PATH": str(path.resolve())}


def _await_head(address: str) -> str:
    """This node's address, as the head sees it. A scheduler starts all nodes at once."""
    deadline = time.monotonic() + _HEAD_PATIENCE_SECONDS
    while True:
        try:
            return own_address(address)
        except InputError as error:
            if not isinstance(error.__cause__, OSError) or time.monotonic() > deadline:
                raise
            time.sleep(0.5)


def _start_ray(ip: str, head: str | None, folder: Path, options: list[str]) -> None:
    import_ray()
    from click import ClickException
    from ray._private import ray_constants, services
    from ray.scripts.scripts import start

    role = ["--head", "--include-dashboard=false"]
    if head is not None:
        role = [f"--address={head}"]
        # Ray joins only with its address lookup switched on, so give the lookup its answer.
        services.node_ip_address_from_perspective = lambda *_: ip
        ray_constants.ENABLE_RAY_CLUSTER = True
    defaults = [f"--num-cpus={cores()}", "--num-gpus=0", '--resources={"TPU": 0}']
    # Ray's advice on what to type next would start nodes without these settings.
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere), stops_postponed():
        try:
            start.main(
                [*role, *defaults, *options, f"--node-ip-address={ip}", f"--temp-dir={folder}"],
                standalone_mode=False,
            )
        except (ClickException, ConnectionError, RuntimeError, ValueError) as error:
            raise InputError(f"Ray cannot start this node. {error}") from error


def _absent_workers(launcher_file: Path, folder: Path) -> int:
    """Waits for the workers that Ray's launcher starts, since a run uses only those it finds."""
    ray = import_ray()
    kinds = json.loads(launcher_file.read_bytes())["available_node_types"].values()
    wanted = 1 + sum(kind["min_workers"] for kind in kinds)
    cluster = ray._raylet.GcsClient(address=ray._private.utils.read_ray_address(str(folder)))
    deadline = time.monotonic() + _WORKER_PATIENCE_SECONDS
    while True:
        alive = sum(node.state == node.ALIVE for node in cluster.get_all_node_info().values())
        if alive >= wanted or time.monotonic() > deadline:
            return max(wanted - alive, 0)
        time.sleep(0.5)


def serve(ip: str | None, head: str | None, launcher_file: Path | None, options: list[str]) -> None:
    """Returns if one of the node's main processes dies."""
    refuse_windows()
    os.environ.update(TUNING | QUIET | _token() | {"RAY_AUTH_MODE": "token"})
    seen = "127.0.0.1" if head is None else _await_head(head)
    with workplace() as (folder, janitor):
        os.environ.update(janitor.mark)
        # Ray's cluster launcher has put the real file, and its SSH key, in the real home.
        if launcher_file is None or not (Path.home() / BOOTSTRAP_FILE).is_file():
            os.environ.update(private_home(folder))
        if launcher_file is not None:
            # Version 2 counts the head among the workers, and so starts one too few.
            os.environ["RAY_enable_autoscaler_v2"] = "0"  # noqa: SIM112
            options = [*options, f"--autoscaling-config={launcher_file}"]
        _start_ray(ip or seen, head, folder, options)
        vital = [p for p in janitor.processes() if p.name() in ("raylet", "gcs_server")]
        line = f"Ray is up on {ip or seen}."
        if launcher_file is not None and (absent := _absent_workers(launcher_file, folder)):
            line += f" {absent} of its workers did not join: see {folder}/session_latest/logs."
        print(line, flush=True)
        while all(map(running, vital)):
            time.sleep(1)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m p2prec.runtime.node",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--ip", help="by default loopback, or the one that reaches the head")
    parser.add_argument("--join", metavar="HOST:PORT", help="the head; without it, be the head")
    parser.add_argument("--autoscaling-config", type=Path, metavar="FILE", help="from `ray up`")
    arguments, options = parser.parse_known_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        serve(arguments.ip, arguments.join, arguments.autoscaling_config, options)
    except KeyboardInterrupt:
        return 0
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    print("Error: a Ray process has died, so this node stops.", file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main())
