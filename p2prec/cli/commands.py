"""The commands: each gathers its arguments, calls the public API, and prints."""

from __future__ import annotations

import itertools
import json
import shlex
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import p2prec
from p2prec.cli import display, listing
from p2prec.cli.bar import Bar
from p2prec.cli.main import FLAGS
from p2prec.config.defaults import merged
from p2prec.config.parsing import assignment, nested, unknown_setting
from p2prec.config.schema import Config
from p2prec.errors import InputError, RunError

_DEMO = {"grid": {"attack": ["pamn"], "defense": ["none", "ucsu"]}}


def _settings(arguments: Namespace) -> dict[str, Any]:
    flags = nested({name: getattr(arguments, name, None) for name in FLAGS})
    settings = merged(flags, *map(assignment, arguments.set or ()))
    # Checked here, or `--set out=x` would collide with the API's own keywords.
    for key in sorted(settings.keys() - Config.model_fields.keys()):
        raise unknown_setting(key, Config.model_fields)
    return settings


@contextmanager
def _resumable(folder: Path) -> Iterator[None]:
    """Keeps what plug-ins print off standard output, and says how to go on after a stop."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (KeyboardInterrupt, RunError) as stop:
        # Without a checkpoint, resuming a failed run would only repeat the failure.
        needed = "checkpoints/round-*" if isinstance(stop, RunError) else "config.toml"
        if any(folder.glob(needed)):
            stop.add_note(f"\nTo continue: p2prec resume {shlex.quote(str(folder))}")
        raise


def _new_folder() -> Path:
    """Made at once, so that commands started together get one each."""
    stamp = time.strftime("%Y%m%d-%H%M%S")
    for number in itertools.count(1):
        folder = Path("runs", stamp if number == 1 else f"{stamp}-{number}")
        try:
            folder.mkdir(parents=True)
            break
        except FileExistsError:
            continue
        except OSError as error:
            raise InputError(f"Cannot create {folder}: {error.strerror}. Give --out.") from error
    return folder


def run(arguments: Namespace) -> None:
    settings = _settings(arguments)
    out = Path(arguments.out) if arguments.out else _new_folder()
    try:
        with _resumable(out):
            result = p2prec.run(arguments.config, out=out, progress=Bar(), **settings)
    finally:
        # This removes them only if they are empty.
        for folder in (out, out.parent) if not arguments.out else ():
            with suppress(OSError):
                folder.rmdir()
    _show(result.summary, arguments, lambda: display.result(result))


def resume(arguments: Namespace) -> None:
    with _resumable(Path(arguments.folder)):
        result = p2prec.resume(arguments.folder, address=arguments.address, progress=Bar())
    _show(result.summary, arguments, lambda: display.result(result))


def demo(arguments: Namespace) -> int:
    with tempfile.TemporaryDirectory(prefix="p2prec-demo-") as scratch:
        runs = p2prec.sweep(_DEMO, arguments.out or scratch, progress=Bar(), **_settings(arguments))
        if any(each.state != "done" for each in runs):
            return 1
        print(display.side_by_side([p2prec.Result.open(each.folder) for each in runs]))
    return 0


def sweep(arguments: Namespace) -> int:
    part, slash, parts = arguments.shard.partition("/")
    if not (slash and part.isdecimal() and parts.isdecimal()):
        raise InputError(f"--shard takes I/N, such as 1/4, not {arguments.shard!r}.")
    options = {"shard": (int(part), int(parts)), **_settings(arguments)}
    if arguments.dry_run:
        print(display.estimates(p2prec.estimate(arguments.grid, arguments.out, **options)))
        return 0
    try:
        runs = p2prec.sweep(arguments.grid, arguments.out, progress=Bar(), **options)
    except KeyboardInterrupt as stop:
        stop.add_note(f"\nTo continue: {shlex.join(['p2prec', *sys.argv[1:]])}")
        raise
    print(f"{display.tally(runs)}. Next: p2prec report {shlex.quote(arguments.out)}")
    return int(any(each.state == "failed" for each in runs))


def report(arguments: Namespace) -> None:
    written = p2prec.report(arguments.folder, arguments.out)
    print(display.plain(f"{written.text}\nTables, figures and the page: {written.page}"))


def recommend(arguments: Namespace) -> None:
    print(display.recommendations(p2prec.Result.open(arguments.folder), arguments.user))


def data(arguments: Namespace) -> None:
    with redirect_stdout(sys.stderr):
        found = p2prec.inspect(_settings(arguments))
    _show(found, arguments, lambda: display.inspection(found))


def _show(content: dict[str, Any], arguments: Namespace, text: Callable[[], str]) -> None:
    print(json.dumps(content, indent=2) if arguments.json else text())


COMMANDS: dict[str, Callable[[Namespace], int | None]] = {
    "list": lambda arguments: print(listing.describe(arguments.name)),
    **{each.__name__: each for each in (run, resume, demo, sweep, report, recommend, data)},
}
