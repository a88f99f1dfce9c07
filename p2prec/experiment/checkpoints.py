"""Checkpoints: every party's state, in pieces, so that no process holds more than a few.

An actor writes its own pieces, or on a node that shares no disk, hands them to the driver.
A checkpoint is a folder of safetensors pieces with a manifest of their hashes. It gets its name
only when it is complete. The two newest are kept, so that a damaged one is not the only one.
"""

import json
import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from xxhash import xxh3_128_hexdigest

from p2prec.errors import InputError
from p2prec.protocol import snapshot
from p2prec.protocol.party import Party
from p2prec.results.folder import (
    FORMAT,
    Damaged,
    RunFolder,
    check_format,
    read_json,
    reading,
    write_atomically,
    writing,
)
from p2prec.runtime.cluster import Actor, Cluster

log = logging.getLogger("p2prec")

# Pieces in flight at once; they must fit in the smallest object store.
_AT_ONCE = 4
_DRIVER = "driver.safetensors"
FINAL = "state"
"""The folder of a checkpoint whose driver's part says `final`. It outlasts the run."""


class Parties(Protocol):
    """What a checkpoint needs of a topology."""

    @property
    def cluster(self) -> Cluster: ...

    @property
    def parties(self) -> Sequence[Actor[Party]]: ...


class Checkpoints:
    def __init__(self, run: RunFolder) -> None:
        self._run, self._root = run, run.path / "checkpoints"

    @property
    def present(self) -> bool:
        return self._root.exists()

    def _complete(self) -> list[Path]:
        """Newest first."""
        return sorted(self._root.glob("round-*"), reverse=True)

    def newest_good(self) -> Saved | None:
        for folder in self._complete():
            try:
                return Saved(folder)
            except Damaged as error:
                log.warning(f"The checkpoint {folder} is damaged ({error}); going further back.")
                shutil.rmtree(folder, ignore_errors=True)
        return None

    def refuse_foreign(self, key: str | None) -> None:
        """Raise unless each checkpoint is of the run that began under `key`, or is damaged."""
        for folder in self._complete():
            with suppress(Damaged):
                if not self._is_own(Saved(folder, pieces=False).driver, key):
                    raise InputError(
                        f"{folder} is a checkpoint of another run. Move {self._root} away, and "
                        "put this run's own back or let it start over."
                    )

    def _is_own(self, driver: dict[str, Any], key: str | None) -> bool:
        if "key" in driver:
            return driver["key"] == key
        # Format 1 does not name its run, but holds its log, whose timings no other run shares.
        with reading(path := self._run.path / "rounds.jsonl"):
            first = path.read_bytes().partition(b"\n")[0]
        return first == json.dumps(driver["records"][0]).encode()

    def room_for(self, size: float) -> bool:
        old = sum(file.stat().st_size for c in self._complete()[1:] for file in c.iterdir())
        return shutil.disk_usage(self._root.parent).free + old > 1.1 * size

    def save(self, round: int, topology: Parties, driver: dict) -> None:
        partial, driver = self._root / "partial", driver | {"key": self._run.record()["key"]}
        parties = list(range(len(topology.parties)))
        with writing(partial):
            try:
                for old in [partial, *self._complete()[1:]]:
                    _discard(old)
                partial.mkdir(parents=True)
                hashes = {_DRIVER: snapshot.write(partial / _DRIVER, snapshot.dump(driver))}
                for first in range(0, len(parties), _AT_ONCE):
                    hashes |= _drain(partial, topology, parties[first : first + _AT_ONCE])
                manifest = {"format": FORMAT, "files": len(hashes), "hashes": hashes}
                write_atomically(partial / "manifest.json", json.dumps(manifest))
                if driver.get("final"):
                    _discard(self._run.path / FINAL)
                    partial.rename(self._run.path / FINAL)
                else:
                    partial.rename(self._root / f"round-{round:09d}")
            finally:
                shutil.rmtree(partial, ignore_errors=True)

    def remove(self) -> None:
        shutil.rmtree(self._root, ignore_errors=True)


class Saved:
    """A checkpoint whose every piece has been verified."""

    def __init__(self, folder: Path, pieces: bool = True) -> None:
        """Without `pieces`, only the driver's part is verified."""
        self._folder = folder
        if not (path := folder / "manifest.json").is_file():
            raise Damaged("it has no manifest")
        check_format(manifest := read_json(path), path)
        try:
            hashes, count = dict(manifest["hashes"]), manifest["files"]
        except (ValueError, LookupError, TypeError) as error:
            raise Damaged("its manifest cannot be read") from error
        if len(hashes) != count or _DRIVER not in hashes:
            raise Damaged("its manifest has changed")
        self._names = sorted(hashes)
        self._hashes = hashes
        for name in hashes if pieces else ():
            self._read(name)
        self.driver: dict[str, Any] = snapshot.load(self._read(_DRIVER))

    def _read(self, name: str) -> bytes:
        with reading(path := self._folder / name):
            content = path.read_bytes() if path.is_file() else b""
        if xxh3_128_hexdigest(content) != self._hashes[name]:
            raise Damaged(f"{name} is missing or has changed")
        return content

    def pieces(self, party: int) -> Iterator[tuple[str, Any]]:
        own = (name for name in self._names if Path(name).stem.endswith(f"-party-{party}"))
        return (snapshot.load(self._read(name)) for name in own)

    def restore(self, topology: Parties) -> None:
        pieces = [name for name in self._names if name != _DRIVER]
        for first in range(0, len(pieces), _AT_ONCE):
            for name in pieces[first : first + _AT_ONCE]:
                content = np.fromfile(self._folder / name, np.uint8)
                party = int(Path(name).stem.rpartition("-")[2])
                topology.parties[party].call(Party.restore_piece, content)
            topology.cluster.wait([])


def _drain(folder: Path, topology: Parties, parties: list[int]) -> dict[str, str]:
    hashes, number = {}, 0
    while parties:
        paths = {p: folder.resolve() / f"piece-{number:06d}-party-{p}.safetensors" for p in parties}
        calls = [topology.parties[p].call(Party.save_piece, number == 0, paths[p]) for p in parties]
        pieces = dict(zip(parties, topology.cluster.wait(calls), strict=True))
        parties, number = [party for party in parties if pieces[party] is not None], number + 1
        for party in parties:
            piece, path = pieces[party], paths[party]
            hashes[path.name] = (
                snapshot.write(path, piece.data) if isinstance(piece, np.ndarray) else str(piece)
            )
            # Raises if its node has another folder under this path.
            path.stat()
    return hashes


def _discard(folder: Path) -> None:
    """Take its name away first, so that a half-deleted checkpoint is never seen."""
    if folder.exists():
        shutil.rmtree(folder.rename(folder.with_name("partial")))


class Schedule:
    """When to save: every so many rounds, or by the clock so that it costs under a tenth."""

    _SHORTEST_GAP = 60.0
    _BYTES_PER_SECOND = 250e6

    def __init__(self, every: int | None, rounds: int, size: float) -> None:
        self._every, self._rounds, self._size = every, rounds, size
        self._cost = size / self._BYTES_PER_SECOND
        self._unsaved_seconds, self._unsaved_rounds = 0.0, 0

    def due(self, round: int, seconds: float, store: Checkpoints) -> bool:
        """Call once after each round, with the time that it took."""
        self._unsaved_seconds += seconds
        self._unsaved_rounds += 1
        if round == self._rounds:
            return False
        if self._every is not None:
            return self._every > 0 and round % self._every == 0
        left = self._unsaved_seconds / self._unsaved_rounds * (self._rounds - round)
        if self._unsaved_seconds < max(self._SHORTEST_GAP, 12 * self._cost) or left < self._cost:
            return False
        if not store.room_for(self._size):
            log.warning(f"No checkpoint: the disk has no room for {self._size / 1e9:.1f} GB.")
            self.saved(self._cost)
            return False
        return True

    def saved(self, cost: float) -> None:
        self._cost, self._unsaved_seconds, self._unsaved_rounds = cost, 0.0, 0
