"""A user's own method, captured as source so that any actor on any node can load it."""

from __future__ import annotations

import ast
import atexit
import hashlib
import importlib
import shutil
import sys
import tempfile
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib.machinery import PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from p2prec.errors import InputError, unknown

_loaded: dict[str, ModuleType] = {}
"""By digest, so an edited file is loaded afresh and an unchanged one only once."""


@dataclass(frozen=True)
class Plugin:
    reference: str
    """`/absolute/file.py:Class` or `module:Class`."""

    root: Path
    files: dict[str, bytes]
    """By path under `root`: its own file, and the modules beside it that it imports."""

    @classmethod
    def read(cls, reference: str) -> Plugin:
        source, _, name = reference.rpartition(":")
        if source.endswith(".py"):
            path = Path(source).expanduser().resolve()
            if not path.is_file():
                raise InputError(f"The plug-in file {path} does not exist. Check its path.")
            root, reference, start = path.parent, f"{path}:{name}", [path]
        else:
            top = source.partition(".")[0]
            spec = PathFinder.find_spec(top, [str(Path.cwd()), *sys.path]) if top else None
            if spec is None:
                raise InputError(f"No module {top!r} is installed or in this folder ({reference}).")
            places = spec.submodule_search_locations or [str(spec.origin)]
            root = Path(next(iter(places))).resolve().parent
            start = list(_modules(root, top))
        # An installed package's neighbours are other packages, which every node has anyway.
        follow = root.name not in ("site-packages", "dist-packages")
        files: dict[str, bytes] = {}
        while start:
            path = start.pop()
            if (key := path.relative_to(root).as_posix()) not in files:
                files[key] = path.read_bytes()
                for imported in _imports(path, files[key]) if follow else ():
                    start += _modules(root, imported)
        return cls(reference, root, dict(sorted(files.items())))

    @cached_property
    def digest(self) -> str:
        """A hash of its source, wherever that lies."""
        entry = Path(self.reference.rpartition(":")[0]).name
        return hashlib.sha256(repr((entry, self.files)).encode()).hexdigest()

    def load(self) -> object:
        source, _, name = self.reference.rpartition(":")
        if self.digest not in _loaded:
            try:
                _loaded[self.digest] = self._import(source)
            except Exception as error:
                frames = traceback.extract_tb(error.__traceback__)
                own = [f for f in frames if f.filename.startswith(str(self.root))] or frames
                raise InputError(
                    f"Cannot load {self.reference}: {type(error).__name__}: {error} "
                    f"({own[-1].filename}, line {own[-1].lineno})"
                ) from error
        members = vars(_loaded[self.digest])
        if name not in members:
            classes = [key for key, value in members.items() if isinstance(value, type)]
            raise unknown(f"class in {source}:", name, classes)
        return members[name]

    def _import(self, source: str) -> ModuleType:
        root = self._folder()
        modules = {key.removesuffix(".py").removesuffix("/__init__") for key in self.files}
        for name in (module.replace("/", ".") for module in modules):
            # Drop an earlier version of a helper module, but never a library of the same name.
            origin = getattr(sys.modules.get(name), "__file__", None) or ""
            if any(Path(origin).is_relative_to(folder) for folder in _roots):
                del sys.modules[name]
        _roots.add(root)
        sys.path[:] = [entry for entry in sys.path if entry != str(root)]
        others = [i for i, entry in enumerate(sys.path) if Path(entry) in _roots]
        sys.path.insert(others[0] if others else len(sys.path), str(root))
        importlib.invalidate_caches()
        # Cached bytecode is keyed by size and second, so it can miss a quick edit.
        before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            if not source.endswith(".py"):
                return importlib.import_module(source)
            name = f"p2prec_plugin_{self.digest[:16]}"
            spec = spec_from_file_location(name, root / Path(source).name)
            assert spec is not None and spec.loader is not None
            module = sys.modules[name] = module_from_spec(spec)
            spec.loader.exec_module(module)
            return module
        finally:
            sys.dont_write_bytecode = before

    def _folder(self) -> Path:
        """Where the files lie: their own folder, or a copy if this node has other ones or none."""
        paths = {self.root / key: content for key, content in self.files.items()}
        if all(path.is_file() and path.read_bytes() == text for path, text in paths.items()):
            return self.root
        copy = Path(tempfile.mkdtemp(prefix="p2prec-plugin-"))
        atexit.register(shutil.rmtree, copy, ignore_errors=True)
        for key, content in self.files.items():
            (copy / key).parent.mkdir(parents=True, exist_ok=True)
            (copy / key).write_bytes(content)
        return copy


_roots: set[Path] = set()


def _imports(path: Path, source: bytes) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except SyntaxError as error:
        raise InputError(f"Cannot load {path}: {error.msg} (line {error.lineno}).") from error
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _modules(root: Path, name: str) -> Iterator[Path]:
    """The source of the module or package `name`, if it lies in `root`."""
    if name != "p2prec":
        yield from root.glob(f"{name}.py")
        yield from root.glob(f"{name}/**/*.py")
