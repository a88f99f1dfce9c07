"""The base of every group of settings, and the marks that say whether one affects results."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

Layer = dict[str, Any]
"""Values by section, as in a config file."""


class Settings(BaseModel):
    """Frozen, validated fields. Each is documented by the docstring below it."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
        use_attribute_docstrings=True,
    )


class Choice[M](Settings):
    """A section that names methods. Its other keys in a config are their settings."""

    methods: dict[str, M] = Field(default_factory=dict, exclude=True)
    """Those chosen, by label, in order."""

    @property
    def method(self) -> M:
        (only,) = self.methods.values()
        return only


@dataclass(frozen=True)
class Incidental:
    """Marks a setting that says where or how a run is carried out, and changes no result."""


@dataclass(frozen=True)
class File(Incidental):
    """Marks a path. What the file holds affects results, and where it lies does not."""


@dataclass(frozen=True)
class OnlyIf:
    """Marks a setting that has no effect unless its section's values meet a condition."""

    holds: Callable[[Mapping[str, Any]], object]
