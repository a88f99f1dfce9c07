"""A user's own method, captured as source so that any actor on any node can load it."""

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
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import ClassVar

from p2prec.errors import InputError, unknown
from p2prec.version import code_hash

_sources: dict[str, bytes] = {}
"""By name, the text from which each module of a plug-in was imported."""

_roots: set[Path] = set()
"""The folders from which plug-ins have been loaded."""

_loading: set[str] = set()


class _Beside:
    """Finds the modules that plug-ins import from their own folders, if no library has the name.

    With a whole folder on the import path, a library's optional `import coverage` would get the
    user's coverage.py.
    """

    folders: ClassVar[dict[str, Path]] = {}

    @classmethod
    def find_spec(cls, name: str, *_: object) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(cls.folders[name])]) if name in cls.folders else None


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
        if Path(f"{source}.py").is_file():
            # By its path, it is found again when the run is resumed from another folder.
            source += ".py"
        if source.endswith(".py"):
            path = Path(source).expanduser().resolve()
            if not path.is_file():
                raise InputError(f"The plug-in file {path} does not exist. Check its path.")
            root, reference, start = path.parent, f"{path}:{name}", [path]
        else:
            top = source.partition(".")[0]
            importlib.invalidate_caches()
            folders = [str(Path.cwd()), *sys.path]
            spec = PathFinder.find_spec(top, folders) if top.isidentifier() else None
            if spec is None:
                raise InputError(
                    f"No module {top!r} is installed or in this folder. Check {reference}, or "
                    "give a path, as in folder/file.py:Class."
                )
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

    @cached_property
    def code(self) -> str:
        """The same, but blind to comments, docstrings and layout."""
        entry = Path(self.reference.rpartition(":")[0]).name
        return code_hash(self.files, entry)

    def load(self) -> object:
        source, _, name = self.reference.rpartition(":")
        if self.digest in _loading:
            raise InputError(
                'It starts a run as it is imported. Put that under `if __name__ == "__main__":`.'
            )
        _loading.add(self.digest)
        try:
            module = self._import(source)
        except (Exception, SystemExit) as error:
            raise InputError(f"Cannot load {self.reference}: {self.explain(error)}") from error
        finally:
            _loading.discard(self.digest)
        if not hasattr(module, name):
            own = [
                key
                for key, value in vars(module).items()
                if isinstance(value, type) and not value.__module__.startswith("p2prec.")
            ]
            if not own:
                raise InputError(f"{source} defines no class. Has the file been saved?")
            raise unknown(f"class in {source}:", name, own)
        return getattr(module, name)

    def forget(self) -> None:
        """Make the next `load` import it anew, as another process would."""
        sys.modules.pop(self._alias, None)
        for name in self._imported():
            del sys.modules[name]

    def explain(self, error: BaseException) -> str:
        """One line on an exception, with the place in this plug-in where it arose."""
        text = str(error).partition("\n")[0]
        if getattr(error, "code", None) == "model-field-missing-annotation":
            text = text.partition(". All")[0] + ". A setting needs a type: `limit: float = 1.0`."
        elif not isinstance(error, InputError):
            text = f"{type(error).__name__}: {text}"
        own = {str(self.root / key) for key in self.files}
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in own]
        return f"{text} ({frames[-1].filename}, line {frames[-1].lineno})" if frames else text

    @property
    def _alias(self) -> str:
        """The module name of its file. Two files of one name can so take part in one run."""
        return f"p2prec_plugin_{self.digest[:16]}"

    @property
    def _texts(self) -> dict[str, bytes]:
        return {
            key.removesuffix(".py").removesuffix("/__init__").replace("/", "."): text
            for key, text in self.files.items()
        }

    def _imported(self) -> list[str]:
        """Its modules that are imported now, in any version; never a library of the same name."""
        folders = {self.root, *_roots}
        paths = {str(folder / key) for folder in folders for key in self.files}
        return [
            name
            for name in self._texts
            if getattr(sys.modules.get(name), "__file__", None) in paths
        ]

    def _import(self, source: str) -> ModuleType:
        texts, imported = self._texts, self._imported()
        if any(_sources.get(name) != texts[name] for name in imported):
            for name in imported:
                del sys.modules[name]
        _sources.update(texts)
        name = self._alias if source.endswith(".py") else source
        if name in sys.modules:
            return sys.modules[name]

        _roots.add(root := self._folder())
        wanted = {top for key, text in self.files.items() for top in _imports(root / key, text)}
        wanted.add(name.partition(".")[0])
        _Beside.folders |= dict.fromkeys(wanted & {own.partition(".")[0] for own in texts}, root)
        if _Beside not in sys.meta_path:
            sys.meta_path.append(_Beside)
        importlib.invalidate_caches()
        # Cached bytecode is keyed by size and second, so it can miss a quick edit.
        before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            if name == source:
                return importlib.import_module(name)
            spec = spec_from_file_location(name, Path(root, Path(source).name))
            assert spec is not None and spec.loader is not None
            module = sys.modules[name] = module_from_spec(spec)
            spec.loader.exec_module(module)
            return module
        except BaseException:
            sys.modules.pop(name, None)
            raise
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


def _imports(path: Path, source: bytes) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except SyntaxError as error:
        raise InputError(f"Cannot load {path}: {error.msg} (line {error.lineno}).") from error
    except ValueError as error:
        raise InputError(f"Cannot load {path}: {error}. Save it as UTF-8.") from error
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
