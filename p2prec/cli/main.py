"""The commands: each gathers its arguments, calls the public API, and prints.

What is slow to import is imported by the command that needs it, so that `--help` is quick.
"""

import itertools
import json
import os
import re
import shlex
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

import p2prec
from p2prec.cli import display
from p2prec.errors import InputError, RunError
from p2prec.version import engine_version

_DEMO = {"grid": {"attack": ["pamn"], "defense": ["none", "ucsu"]}}
_NO_MEMORY = (
    "Error: Out of memory. Use less data, a smaller model or fewer actors; "
    "`p2prec data inspect` says what a run needs."
)
_SOURCE = "A file, a folder, or ml-100k, ml-1m, amazon-music, gowalla."
_METHOD = "From `p2prec list`, or file.py:Class."

# Settings stay text here: the config checks them, and says what is wrong in its own words.
Text = str | None
Data = Annotated[Text, Option(metavar="PATH|NAME", help=_SOURCE)]
Method = Annotated[Text, Option(metavar="NAME", help=_METHOD)]
Actors = Annotated[Text, Option(metavar="auto|per-user|N", help="Ray actors; 0 runs without Ray.")]
Address = Annotated[Text, Option(metavar="HOST:PORT", help="Join this Ray cluster.")]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Any of `p2prec list settings`; may be repeated."),
]
Json = Annotated[bool, Option("--json", help="Print JSON and nothing else.")]
RunDir = Annotated[Path, Argument(metavar="RUN_DIR")]

app = typer.Typer(add_completion=False, rich_markup_mode=None)
data_app = typer.Typer(help="Look at a data set.")
app.add_typer(data_app, name="data")


def main(argv: list[str] | None = None) -> int:
    # A scheduler's SIGTERM stops a run as tidily as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    words = (sys.argv[1:] if argv is None else argv) or ["--help"]
    # Not `app()`, which would swallow a Ctrl-C with its advice on how to continue.
    command = typer.main.get_command(app)
    try:
        with command.make_context("p2prec", words, help_option_names=["-h", "--help"]) as context:
            return command.invoke(context) or 0
    except typer.Exit as done:
        return done.exit_code
    except typer.TyperException as error:
        name = getattr(getattr(error, "ctx", None), "command_path", "p2prec")
        return _say(f"Error: {error.format_message()} (see `{name} --help`)", error, 2)
    except (InputError, RunError) as error:
        return _say(f"Error: {error}", error, 2 if isinstance(error, InputError) else 1)
    except MemoryError as error:
        return _say(_NO_MEMORY, error, 1)
    except KeyboardInterrupt as stop:
        return _say("Stopped.", stop, 130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


@app.callback(invoke_without_command=True)
def about(version: Annotated[bool, Option("--version", help="Show the version.")] = False) -> None:
    """A laboratory for poisoning attacks and defenses in decentralized recommenders."""
    if version:
        print(engine_version())
        raise typer.Exit


@app.command()
def run(
    context: typer.Context,
    config: Annotated[Text, Argument(metavar="CONFIG.toml")] = None,
    data: Data = None,
    attack: Method = None,
    defense: Annotated[Text, Option(metavar="NAME", help=f"{_METHOD} a+b chains two.")] = None,
    model: Method = None,
    topology: Annotated[Text, Option(metavar="p2p|federated", help="Peers, or a server.")] = None,
    preset: Annotated[Text, Option(metavar="recipe|paper", help="Our defaults, or PAMN's.")] = None,
    rounds: Annotated[Text, Option(metavar="N", help="Unset: 30, or 6000 with a server.")] = None,
    seed: Annotated[Text, Option(metavar="N", help="Decides every random draw.")] = None,
    actors: Actors = None,
    address: Address = None,
    device: Annotated[Text, Option(metavar="cpu|cuda", help="Only cpu is implemented.")] = None,
    assignments: Assignments = None,
    as_json: Json = False,
    out: Annotated[Text, Option(metavar="DIR", help="Unset: a new folder in runs/.")] = None,
) -> None:
    """Run one experiment."""
    settings = _settings(context)
    with _run_folder(out) as folder, _resumable(folder):
        result = p2prec.run(config, out=folder, progress=p2prec.Bar(), **settings)
    print(json.dumps(result.summary, indent=2) if as_json else display.result(result))


@app.command()
def demo(
    context: typer.Context,
    data: Data = None,
    actors: Actors = None,
    assignments: Assignments = None,
    out: Annotated[Text, Option(metavar="DIR", help="Keep the runs here.")] = None,
) -> int:
    """Compare a clean, an attacked and a defended run."""
    with tempfile.TemporaryDirectory(prefix="p2prec-demo-") as scratch:
        runs = p2prec.sweep(_DEMO, out or scratch, progress=p2prec.Bar(), **_settings(context))
        if any(each.state != "done" for each in runs):
            print(f"{display.tally(runs)}.", file=sys.stderr)
            return 1
        print(display.side_by_side([p2prec.Result.open(each.folder) for each in runs]))
    return 0


@app.command()
def resume(folder: RunDir, address: Address = None, as_json: Json = False) -> None:
    """Finish an interrupted run."""
    with _resumable(folder):
        result = p2prec.resume(folder, address=address, progress=p2prec.Bar())
    print(json.dumps(result.summary, indent=2) if as_json else display.result(result))


@app.command()
def sweep(
    context: typer.Context,
    grid: Annotated[str, Argument(metavar="GRID.toml")],
    out: Annotated[str, Option(metavar="DIR", help="Finished cells here are kept.")],
    data: Data = None,
    actors: Actors = None,
    address: Address = None,
    assignments: Assignments = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only estimate time and memory.")] = False,
    shard: Annotated[str, Option(metavar="I/N", help="Run part I of N, from 1.")] = "1/1",
) -> int:
    """Run a grid of experiments."""
    options = {"shard": _shard(shard), **_settings(context)}
    if dry_run:
        runs = p2prec.estimate(grid, out, **options)
        print(display.estimates(runs))
        return int(any(each.state == "failed" for each in runs))
    with _repeatable():
        runs = p2prec.sweep(grid, out, progress=p2prec.Bar(), **options)
    print(f"{display.tally(runs)}. Next: p2prec report {shlex.quote(out)}")
    return int(any(each.state in ("failed", "busy") for each in runs))


@app.command()
def tune(
    context: typer.Context,
    grid: Annotated[str, Argument(metavar="GRID.toml")],
    out: Annotated[str, Option(metavar="DIR", help="Finished cells here are kept.")],
    objective: Annotated[
        Text,
        Option(metavar="METRIC", help="To raise; -METRIC to lower. Unset: recall * (1 - er)."),
    ] = None,
    repeats: Annotated[
        int | None, Option(metavar="N", help="Seeds to tune on. Unset: as many as the grid has.")
    ] = None,
    data: Data = None,
    actors: Actors = None,
    address: Address = None,
    assignments: Assignments = None,
) -> int:
    """Choose settings without a look at test items."""
    with _repeatable(), redirect_stdout(sys.stderr):
        options = {"objective": objective, "repeats": repeats, **_settings(context)}
        found = p2prec.tune(grid, out, progress=p2prec.Bar(), **options)
    print(display.tuning(found))
    return int(any(each.state == "failed" for each in found.runs))


@app.command()
def audit(
    context: typer.Context,
    defense: Annotated[str, Option(metavar="NAME", help=f"{_METHOD} a+b chains two.")],
    out: Annotated[str, Option(metavar="DIR", help="Finished runs here are kept.")],
    data: Data = None,
    actors: Actors = None,
    address: Address = None,
    assignments: Assignments = None,
    shard: Annotated[str, Option(metavar="I/N", help="Run part I of N, from 1.")] = "1/1",
    as_json: Json = False,
) -> None:
    """Score a defense against the standard battery of attacks."""
    with _repeatable(), redirect_stdout(sys.stderr):
        found = p2prec.audit(out, shard=_shard(shard), progress=p2prec.Bar(), **_settings(context))
    if found.scorecard is None:
        print(f"{display.tally(found.runs)}. Run it again when all have ended.", file=sys.stderr)
    if as_json:
        print(json.dumps(found.scorecard, indent=2))
    elif found.scorecard:
        print(
            display.scorecard(found.scorecard), f"Next: p2prec report {shlex.quote(out)}", sep="\n"
        )


@app.command()
def evaluate(
    context: typer.Context,
    folder: Annotated[Path, Argument(metavar="DIR")],
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Score a finished run or sweep again.

    --set takes evaluation.k, evaluation.metrics, evaluation.sampled and evaluation.groups.NAME.
    """
    with redirect_stdout(sys.stderr):
        runs = p2prec.evaluate(folder, _settings(context))
    if len(runs) == 1 and runs[0].folder == folder:
        print(json.dumps(runs[0].summary, indent=2) if as_json else display.result(runs[0]))
    elif as_json:
        print(json.dumps([{"folder": str(run.folder), **run.summary} for run in runs], indent=2))
    else:
        print(display.cells(runs), f"Next: p2prec report {shlex.quote(str(folder))}", sep="\n")


@app.command()
def report(
    folder: Annotated[str, Argument(metavar="DIR")],
    out: Annotated[Text, Option(metavar="DIR", help="Unset: DIR/report.")] = None,
    compare: Annotated[Text, Option(metavar="DEFENSE", help="Test it against each rival.")] = None,
    name: Annotated[
        list[str] | None,
        Option(metavar="OLD=NEW", help="Show a method, data, a metric or an axis under this name."),
    ] = None,
    k: Annotated[int | None, Option(metavar="N", help="The main tables' list length.")] = None,
    on: Annotated[
        Literal["test", "validation"] | None,
        Option(metavar="test|validation", help="Unset: validation for a grid of settings."),
    ] = None,
    spread: Annotated[
        Literal["sd", "ci"] | None,
        Option(metavar="sd|ci", help="Standard deviations (unset), or 95% intervals."),
    ] = None,
    digits: Annotated[int | None, Option(metavar="N", help="After the point. Unset: 4.")] = None,
    width: Annotated[
        float | None, Option(metavar="INCHES", help="Of the paper's column. Unset: 3.3.")
    ] = None,
) -> None:
    """Write tables, figures and a page for a sweep or a run."""
    names = dict(map(_renaming, name or ()))
    written = p2prec.report(
        folder,
        out,
        compare=compare,
        names=names,
        k=k,
        on=on,
        spread=spread,
        digits=digits,
        width=width,
    )
    print(display.lines(written.text, f"Tables, figures and the page: {written.page}"))


@app.command()
def pack(
    folder: Annotated[str, Argument(metavar="DIR")],
    out: Annotated[Text, Option(metavar="FILE.zip", help="Unset: DIR.zip.")] = None,
    with_data: Annotated[
        bool, Option("--with-data", help="Add the data, and each user's split and lists.")
    ] = False,
) -> None:
    """Make one archive for reviewers."""
    archive = p2prec.pack(folder, out, with_data=with_data)
    size, data = archive.stat().st_size / 1000, "with" if with_data else "without"
    print(display.lines(f"{archive}: {size:,.0f} kB, {data} the data."))


@app.command()
def verify(
    archive: Annotated[str, Argument(metavar="FILE.zip|DIR")],
    cell: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="The start of a cell's name; may be repeated. Unset: all."),
    ] = None,
    data: Annotated[Text, Option(metavar="PATH", help="Your copy, if it holds none.")] = None,
    tolerance: Annotated[
        float, Option(metavar="X", help="For scores, where the digests differ.")
    ] = 0.01,
    actors: Actors = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask before running its code.")] = False,
) -> int:
    """Rerun an archive's cells and compare. It runs the author's code."""

    def confirm() -> None:
        if sys.stdin.isatty() and not yes:
            print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise KeyboardInterrupt

    with redirect_stdout(sys.stderr):
        verdicts = p2prec.verify(
            archive,
            cells=cell or (),
            data=data,
            tolerance=tolerance,
            actors=actors or "auto",
            confirm=confirm,
            progress=p2prec.Bar(),
        )
    print(display.verdicts(verdicts))
    return int(not all(each.holds for each in verdicts))


# A user's id may start with a minus.
@app.command(context_settings={"ignore_unknown_options": True})
def recommend(folder: RunDir, user: Annotated[str, Argument(metavar="USER")]) -> None:
    """Show one user's list."""
    print(display.recommendations(p2prec.Result.open(folder), user))


@data_app.command()
def inspect(
    context: typer.Context,
    data: Annotated[str, Argument(metavar="SOURCE", help=_SOURCE)],
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Show its counts and a run's memory."""
    with redirect_stdout(sys.stderr):
        found = p2prec.inspect(_settings(context))
    print(json.dumps(found, indent=2) if as_json else display.inspection(found))


@app.command("list")
def list_methods(name: Annotated[Text, Argument(metavar="WHAT")] = None) -> None:
    """Show every method and its settings.

    WHAT is `settings` for the general ones; or one method, or file.py:Class.
    """
    from p2prec.cli import listing

    print(listing.describe(name))


def _settings(context: typer.Context) -> dict[str, Any]:
    """The command's options that bear a setting's name, and over them each `--set`."""
    from p2prec.config.defaults import merged
    from p2prec.config.parsing import assignment, nested, unknown_setting
    from p2prec.config.spec import Spec

    named = {name: value for name, value in context.params.items() if name in Spec.model_fields}
    settings = merged(nested(named), *map(assignment, context.params["assignments"] or ()))
    # Checked here, or `--set out=x` would collide with the API's own keywords.
    for key in sorted(settings.keys() - Spec.model_fields.keys()):
        raise unknown_setting(key, Spec.model_fields)
    return settings


def _shard(text: str) -> tuple[int, int]:
    part, slash, parts = text.partition("/")
    if not (slash and part.isdecimal() and parts.isdecimal()):
        raise InputError(f"--shard takes I/N, such as 1/4, not {text!r}.")
    return int(part), int(parts)


def _renaming(text: str) -> tuple[str, str]:
    """The old name may hold an equals sign in brackets, as `clip(limit=0.5)` does."""
    if not (found := re.fullmatch(r"((?:\([^)]*\)|[^=(])+)=(.+)", text)):
        raise InputError(f"--name takes OLD=NEW, such as ucsu=UCSU, not {text!r}.")
    return found[1].strip(), found[2].strip()


@contextmanager
def _run_folder(out: str | None) -> Iterator[Path]:
    """A new one is made at once, so that commands started together get one each."""
    if out:
        yield Path(out)
        return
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
    try:
        yield folder
    finally:
        # This removes it, and runs/, only if they are empty.
        with suppress(OSError):
            os.removedirs(folder)


@contextmanager
def _resumable(folder: Path) -> Iterator[None]:
    """Keeps what plug-ins print off standard output, and says how to go on after a stop."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (KeyboardInterrupt, RunError, MemoryError) as stop:
        # Without a checkpoint, resuming a failed run would only repeat the failure.
        needed = "config.toml" if isinstance(stop, KeyboardInterrupt) else "checkpoints/round-*"
        if any(folder.glob(needed)):
            stop.add_note(f"To continue: p2prec resume {shlex.quote(str(folder))}")
        raise


@contextmanager
def _repeatable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as stop:
        stop.add_note(f"To continue: {shlex.join(['p2prec', *sys.argv[1:]])}")
        raise


def _say(message: str, cause: BaseException, status: int) -> int:
    print(display.lines(message, *getattr(cause, "__notes__", ())), file=sys.stderr)
    return status
