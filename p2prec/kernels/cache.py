"""Keeps compiled kernels on disk, each in a file named after all that its machine code depends on.

numba's own cache looks only at a kernel's own file, and so misses a change to what it inlines. It
numbers its files, so that two processes can mix up their signatures or processors. And it fails
where neither the package nor the home can be written to.
"""

import os
import pickle
import stat
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

_HERE = Path(__file__).parent

SOURCES = [*sorted(_HERE.glob("*.py")), _HERE.parent / "streams.py"]
"""All of our code that a kernel may inline."""

# Another installation may share the folder, so its files are not removed at once.
_KEEP_SECONDS = 7 * 24 * 3600


def _digest(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:24]


_EDITION = _digest(
    [path.read_bytes() for path in SOURCES], numba.__version__, sys.implementation.cache_tag
)


class KernelCache(NullCache):
    """What a numba dispatcher asks before it compiles, and tells afterwards."""

    def __init__(self, function: Callable[..., Any]) -> None:
        code = function.__code__
        enclosed = dumps([cell.cell_contents for cell in function.__closure__ or ()])
        source = Path(code.co_filename).read_bytes()
        self._function = _digest(function.__module__, code.co_firstlineno, source, enclosed)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        if (path := self._path(signature, context)) is None:
            return None
        try:
            with path.open("rb") as file:
                # Whoever may write above the folder could have swapped it since it was checked.
                if not _private(os.fstat(file.fileno())):
                    return None
                content = pickle.load(file)
        except OSError, EOFError, pickle.UnpicklingError:
            return None
        return CompileResult._rebuild(context, *content)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        path = self._path(signature, compiled.target_context)
        # Dynamic globals are addresses in this process.
        if path is None or compiled.library.has_dynamic_globals:
            return
        # A full disk costs the next run some time, and nothing else.
        with suppress(OSError):
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
                draft.write(dumps(compiled._reduce()))
            Path(draft.name).replace(path)
            for old in path.parent.iterdir():
                if not old.name.startswith(_EDITION) and _age(old) > _KEEP_SECONDS:
                    old.unlink()

    def _path(self, signature: Any, context: Any) -> Path | None:
        target = context.codegen().magic_tuple(), numba.config.BOUNDSCHECK, numba.config.OPT
        place = folder()
        return place and place / f"{_EDITION}-{_digest(self._function, signature, target)}"


def folder() -> Path | None:
    """The first place that this user, and no other, can write to: the files are pickles.

    Every process of one user comes to the same answer, so a run's actors share the folder.
    """
    for candidate in _candidates():
        with suppress(OSError):
            candidate.mkdir(0o700, parents=True, exist_ok=True)
            if _private(candidate.lstat()) and os.access(candidate, os.W_OK):
                return candidate
    return None


def _candidates() -> Iterator[Path]:
    if os.name != "posix":
        return
    name = f"p2prec-kernels-{os.getuid()}"
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR, name)
    yield _HERE / "__pycache__" / name
    with suppress(RuntimeError):  # A user whom the system does not list has no home.
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", name)
    # Here another user may have taken the name.
    for spare in range(10):
        yield Path(tempfile.gettempdir(), f"{name}-{spare}")


def _private(status: os.stat_result) -> bool:
    shared = stat.S_ISLNK(status.st_mode) or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return status.st_uid == os.getuid() and not shared


def _age(path: Path) -> float:
    return time.time() - path.lstat().st_mtime
