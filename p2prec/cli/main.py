"""The command line's arguments and exit statuses. It imports the rest only once they are read."""

import argparse
import os
import signal
import sys
from typing import NoReturn

from p2prec.errors import InputError, RunError
from p2prec.version import __version__

FLAGS = {
    "data": ("PATH|NAME", "a file, a folder, or ml-100k, ml-1m, amazon-music, gowalla"),
    "attack": ("NAME", "from `p2prec list`, or file.py:Class"),
    "defense": ("NAME", "from `p2prec list`, or file.py:Class; a+b chains two"),
    "model": ("NAME", "from `p2prec list`, or file.py:Class"),
    "topology": ("p2p|federated", "peers, or clients and a server"),
    "preset": ("recipe|paper", "our defaults, or the PAMN paper's read literally"),
    "rounds": ("N", "30 between peers and 6000 with a server, unless set"),
    "seed": ("N", "decides every random draw"),
    "actors": ("auto|per-user|N", "Ray actors that host the users; 0 runs without Ray"),
    "address": ("HOST:PORT", "join this Ray cluster"),
    "device": ("cpu|cuda", "only cpu is implemented"),
}
"""Options that set the config key of the same name."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[:1].upper()}{message[1:]}. See `{self.prog} --help`.")


def _parser() -> argparse.ArgumentParser:
    about = "A laboratory for poisoning attacks and defenses in decentralized recommenders."
    top = _Parser(prog="p2prec", description=about)
    top.add_argument("--version", action="version", version=__version__)
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, text: str, *flags: str, within: argparse._SubParsersAction = commands
    ) -> argparse.ArgumentParser:
        parser = within.add_parser(name, help=text, description=text, allow_abbrev=False)
        for flag in flags:
            if flag == "set":
                meaning = "any setting from `p2prec list settings`; may be repeated"
                parser.add_argument("--set", action="append", metavar="KEY=VALUE", help=meaning)
            elif flag == "json":
                parser.add_argument(
                    "--json", action="store_true", help="print JSON and nothing else"
                )
            else:
                parser.add_argument(f"--{flag}", metavar=FLAGS[flag][0], help=FLAGS[flag][1])
        return parser

    run = command("run", "Run one experiment.", *FLAGS, "set", "json")
    run.add_argument("config", nargs="?", metavar="CONFIG.toml")
    run.add_argument("--out", metavar="DIR", help="the run folder; by default a new one in runs/")
    demo = command(
        "demo", "Compare a clean, an attacked and a defended run.", "data", "actors", "set"
    )
    demo.add_argument("--out", metavar="DIR", help="keep the runs here")
    resume = command("resume", "Finish an interrupted run.", "address", "json")
    resume.add_argument("folder", metavar="RUN_DIR")
    sweep = command("sweep", "Run a grid of experiments.", "data", "actors", "address", "set")
    sweep.add_argument("grid", metavar="GRID.toml")
    sweep.add_argument("--out", metavar="DIR", required=True, help="finished cells here are kept")
    sweep.add_argument("--dry-run", action="store_true", help="only estimate time and memory")
    sweep.add_argument("--shard", metavar="I/N", default="1/1", help="run part I of N, from 1")
    report = command("report", "Write tables, figures and a page for a sweep or a run.")
    report.add_argument("folder", metavar="DIR")
    report.add_argument("--out", metavar="DIR", help="by default DIR/report")
    recommend = command("recommend", "Show one user's list.")
    recommend.add_argument("folder", metavar="RUN_DIR")
    recommend.add_argument("user", metavar="USER")
    data = command("data", "Look at a data set.").add_subparsers(required=True, metavar="inspect")
    inspect = command("inspect", "Show its counts and a run's memory.", "set", "json", within=data)
    inspect.add_argument("data", metavar="SOURCE", help=FLAGS["data"][1])
    listing = command("list", "Show every method and its settings.")
    meaning = "`settings` for the general ones; or one method, or file.py:Class"
    listing.add_argument("name", nargs="?", metavar="WHAT", help=meaning)
    return top


def main(argv: list[str] | None = None) -> int:
    # A scheduler's SIGTERM stops a run as tidily as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        arguments = _parser().parse_args((sys.argv[1:] if argv is None else argv) or ["--help"])
        from p2prec.cli.commands import COMMANDS

        return COMMANDS[arguments.command](arguments) or 0
    except (InputError, RunError) as error:
        _say("Error:", error, *getattr(error, "__notes__", ()))
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt as stop:
        _say("Stopped.", *getattr(stop, "__notes__", ()))
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


def _say(*parts: object) -> None:
    from p2prec.cli.text import plain

    print(plain(" ".join(map(str, parts)).replace(" \n", "\n")), file=sys.stderr)
