"""A method given as a class object. One without a file, as in a notebook, travels by value."""

import dis
import hashlib
import io
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from p2prec.config.plugins import Plugin
from p2prec.errors import InputError

_PREFIX = "<notebook-"
_classes: dict[str, type] = {}
"""By reference, those that this process has been given."""


@dataclass(frozen=True)
class LivePlugin(Plugin):
    """It goes to this run's actors, and into no file."""

    pickled: bytes

    @cached_property
    def digest(self) -> str:
        return self.reference.removeprefix(_PREFIX).partition(">")[0]

    @cached_property
    def code(self) -> str:
        return self.digest

    def load(self) -> object:
        """A subclass in a module of its own, so that its instances pickle as a file's do."""
        name = self.reference.rpartition(":")[2]
        if self._alias not in sys.modules:
            base, module = _classes.get(self.reference), ModuleType(self._alias)
            base = base or cloudpickle.loads(self.pickled)
            own = {"__module__": self._alias, "__doc__": base.__doc__}
            setattr(module, name, type(name, (base,), own))
            sys.modules[self._alias] = module
        return getattr(sys.modules[self._alias], name)


def reference_to(kind: type) -> str:
    """How a config names it."""
    if _has_a_file(kind):
        module = sys.modules[kind.__module__]
        package = module.__package__ and kind.__module__ != "__main__"
        return f"{kind.__module__ if package else module.__file__}:{kind.__name__}"
    try:
        _Outline(outline := io.BytesIO()).dump(kind)
    except Exception as error:
        raise _unsendable(kind, error) from error
    reference = f"{_PREFIX}{hashlib.sha256(outline.getvalue()).hexdigest()[:16]}>:{kind.__name__}"
    _classes[reference] = kind
    return reference


def is_live(reference: str) -> bool:
    return reference.startswith(_PREFIX)


def read_plugin(reference: str) -> Plugin:
    if not is_live(reference):
        return Plugin.read(reference)
    name = reference.rpartition(":")[2]
    if isinstance(defined := getattr(sys.modules["__main__"], name, None), type):
        reference_to(defined)
    if (kind := _classes.get(reference)) is None:
        raise InputError(
            f"{name} was defined in a notebook, and no run keeps its code. Run its cell again, "
            "unchanged, and go on from there."
        )
    try:
        return LivePlugin(reference, Path(), {}, cloudpickle.dumps(kind))
    except Exception as error:
        raise _unsendable(kind, error) from error


def _unsendable(kind: type, error: Exception) -> InputError:
    return InputError(
        f"{kind.__name__} uses something that cannot be sent to an actor ({error}). Take that "
        "out of it, or define the class at the top level of a .py file."
    )


def _has_a_file(own: type | FunctionType) -> bool:
    module = sys.modules.get(own.__module__)
    found = hasattr(module, "__file__") and Path(str(vars(module)["__file__"])).is_file()
    return (found or own.__module__ in sys.builtin_module_names) and "<" not in own.__qualname__


class _Outline(cloudpickle.Pickler):
    """Writes what a class does, with all that it uses, and not in which cell it stands."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._seen: set[object] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            return tuple, ([value.co_code, value.co_consts, value.co_names],)
        if type(value).__module__.startswith("torch") and hasattr(type(value), "untyped_storage"):
            # A tensor's own pickle holds its address.
            return tuple, ([value.numpy(force=True)],)
        if not isinstance(value, type | FunctionType):
            return super().reducer_override(value)
        if value in (tuple, str):
            return NotImplemented
        if value in self._seen or (value.__module__ != "__main__" and _has_a_file(value)):
            return str, (f"{value.__module__}.{value.__qualname__}",)
        self._seen.add(value)
        if isinstance(value, FunctionType):
            used = [(name, value.__globals__.get(name)) for name in _names(value.__code__)]
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return tuple, ([value.__code__, value.__defaults__, value.__kwdefaults__, used, cells],)
        own = {
            name: entry
            for name, entry in vars(value).items()
            # Python's own function for the annotations holds the whole namespace.
            if (isinstance(entry, FunctionType) and not name.startswith("__annotate"))
            or not name.startswith(("__", "_abc_", "model_config"))
        }
        fields = getattr(value, "model_fields", {}).items()
        settings = [(name, repr((field.default, field.metadata))) for name, field in fields]
        return tuple, ([value.__name__, value.__bases__, own, settings],)


def _names(code: CodeType) -> list[str]:
    """The global names that it reads, in its inner functions too."""
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    own = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    return own + [name for each in inner for name in _names(each)]
