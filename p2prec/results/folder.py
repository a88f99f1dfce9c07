"""The run folder: plain text files, each replaced whole or not at all."""

import csv
import io
import json
import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import BaseModel, ValidationError

from p2prec.errors import InputError, RunError
from p2prec.results.cells import csv_text, unguarded
from p2prec.results.schemas import RunRecord, Summary

FORMAT = 2

IMPLIED: dict[str, dict[str, Any]] = {
    "network": {"precision": "float32"},
    "data": {"ties": "rows", "keep_negatives": True, "validation": "none"},
    "storage": {"rows": 0},
    "neighbors": {"compared": "all"},
    "defense.ucsu": {"adaptive_on": "applied", "share_of": "items", "most_rows": 0},
    "defense.bounded": {"affinity": 0.0, "total": 0.0},
}
"""By table of the config: what a run of format 1 used, if that table lacks these."""

UNNAMED_ENGINE = "0.2.0 or earlier"
"""Format 1 does not say which code wrote it."""

# What a run that was killed before it had written its config can leave behind.
_PRELIMINARY = {".lock", "run.json", "data.parquet", "failure.txt"}


class Damaged(InputError):
    """A file that p2prec wrote is no longer whole."""


class Busy(InputError):
    """Another process is writing to the folder."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Reports a failed write in plain words."""
    try:
        yield
    except OSError as error:
        raise RunError(
            f"Cannot write {path}: {error.strerror}. What was saved before is intact."
        ) from error


def write_atomically(path: Path, content: str | bytes) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    with writing(path):
        try:
            with partial.open("wb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(path.read_text(encoding="utf-8"))


def check_format(content: Any, path: Path) -> None:
    found = content.get("format") if isinstance(content, dict) else None
    if not isinstance(found, int) or found < 1:
        raise Damaged(f"{path} is damaged: it has no format number.")
    if found > FORMAT:
        raise InputError(f"{path} has format {found}, and this p2prec reads {FORMAT}. Upgrade it.")


def checked[T: BaseModel](kind: type[T], content: Any, path: Path) -> T:
    """`content` is what was read from `path`: parsed, or still as bytes of JSON."""
    try:
        read = kind.model_validate_json if isinstance(content, bytes) else kind.model_validate
        return read(content)
    except ValidationError as error:
        first = error.errors()[0]
    place = ".".join(map(str, first["loc"])) or "its content"
    raise Damaged(f"{path} is damaged ({place}: {first['msg']}). Restore it, or run it again.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise Damaged(f"{path} is damaged: {error}") from error


@dataclass(frozen=True)
class RunFolder:
    """Reading one imports and runs nothing that it names."""

    path: Path

    @property
    def started(self) -> bool:
        return (self.path / "config.toml").is_file() and (self.path / "run.json").is_file()

    @property
    def finished(self) -> bool:
        """Whether it has a summary. Reading it may still show that to be damaged."""
        return self.started and (self.path / "summary.json").is_file()

    def refuse_if_used(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give --out a new folder.")
        if self.started:
            advice = "" if self.finished else f", or continue it: p2prec resume {self.path}"
            raise InputError(f"{self.path} already holds a run. Choose another --out{advice}")
        names = {entry.name for entry in self.path.glob("*") if entry.suffix != ".partial"}
        if names - (_PRELIMINARY if ".lock" in names else set()):
            raise InputError(f"{self.path} is not empty. Give --out a new or empty folder.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The sole right to write here. The system releases it if the process dies."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.path / ".lock", timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise Busy(f"Another p2prec is writing to {self.path}. Wait for it.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}.") from error
        try:
            for abandoned in self.path.glob(".*.partial"):
                abandoned.unlink()
            yield
        finally:
            lock.release()

    def begin(self, record: dict[str, Any]) -> None:
        """`record` has all that decides the run: its settings, and hashes of its data and code."""
        self.write_json("run.json", {"format": FORMAT, **record})
        write_atomically(self.path / "config.toml", tomli_w.dumps(record["settings"]))

    def write_json(self, name: str, content: Any, indent: int | None = 2) -> None:
        text = json.dumps(content, indent=indent, ensure_ascii=False, allow_nan=False)
        write_atomically(self.path / name, text + "\n")

    def write_bytes(self, name: str, content: bytes) -> None:
        write_atomically(self.path / name, content)

    def write_csv(self, name: str, rows: list[tuple]) -> None:
        write_atomically(self.path / name, csv_text(rows))

    def restart_log(self, records: list[dict[str, Any]]) -> None:
        write_atomically(self.path / "rounds.jsonl", "".join(map(_line, records)))

    def log(self, record: dict[str, Any]) -> None:
        path = self.path / "rounds.jsonl"
        with writing(path), path.open("a", encoding="utf-8") as file:
            file.write(_line(record))

    def config(self) -> dict[str, Any]:
        with reading(self.path / "config.toml"):
            return tomllib.loads((self.path / "config.toml").read_text(encoding="utf-8"))

    def completed(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Those of config.toml, with what format 1 leaves unsaid there, as its record has it."""
        recorded = self.record()["settings"]
        for path, values in IMPLIED.items():
            had = table_at(recorded, path)
            fill_in(settings, {path: {key: v for key, v in values.items() if had.get(key) == v}})
        return settings

    def record(self) -> dict[str, Any]:
        """run.json, with what format 1 lacks filled in."""
        content = self._versioned("run.json", RunRecord)
        if content["format"] == 1:
            fill_in(content["settings"], IMPLIED)
        return {"code": content["plugins"], "engine": UNNAMED_ENGINE, "key": None} | content

    def summary(self) -> dict[str, Any]:
        return self._versioned("summary.json", Summary)

    def rounds(self) -> list[dict[str, Any]]:
        with reading(self.path / "rounds.jsonl"):
            return list(map(json.loads, (self.path / "rounds.jsonl").read_bytes().splitlines()))

    def graph(self) -> dict[str, Any] | None:
        """None in the federated mode."""
        path = self.path / "graph.json"
        return read_json(path) if path.exists() else None

    def recommendations(self) -> dict[str, list[str]]:
        lists: dict[str, list[str]] = {}
        with reading(self.path / "recommendations.csv"):
            for user, _, item in self._rows("recommendations.csv"):
                lists.setdefault(unguarded(user), []).append(unguarded(item))
        return lists

    def titles(self) -> dict[str, str]:
        if not (self.path / "titles.csv").exists():
            return {}
        with reading(self.path / "titles.csv"):
            return {unguarded(item): unguarded(title) for item, title in self._rows("titles.csv")}

    def _rows(self, name: str) -> list[list[str]]:
        text = (self.path / name).read_bytes().decode()
        if not text.endswith("\n"):
            raise ValueError("it ends within a row.")
        return list(csv.reader(io.StringIO(text, newline="")))[1:]

    def _versioned(self, name: str, kind: type[BaseModel]) -> dict[str, Any]:
        content = read_json(self.path / name)
        check_format(content, self.path / name)
        checked(kind, content, self.path / name)
        return content


def fill_in(settings: dict[str, Any], implied: dict[str, dict[str, Any]]) -> None:
    for path, values in implied.items():
        own = table_at(settings, path)
        own.update(values | own)


def table_at(settings: dict[str, Any], path: str) -> dict[str, Any]:
    """An empty one if there is none."""
    for name in path.split("."):
        settings = settings[name] if isinstance(settings.get(name), dict) else {}
    return settings


def _line(record: dict[str, Any]) -> str:
    return json.dumps(record) + "\n"
