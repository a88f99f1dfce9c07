"""What makes two runs the same. Resume, checkpoints, sweeps and reports all ask here.

It works on the content of run.json, so that a report needs to load no plug-in.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from p2prec.config.catalog import ROLES, label, references
from p2prec.config.spec import SECTIONS, Spec, ignored, kept_length
from p2prec.settings import Incidental, Layer, OnlyIf, Settings

DATA, EDGES, ENGINE, CODE = "data.hash", "neighbors.edges", "engine", ".code"


class Identity(dict[str, Any]):
    """By dotted key, each setting that affects results, and the hashes of data and code.

    Methods stand by their labels, in order. A plug-in's hash is under `SECTION.LABEL.code`.
    """

    @property
    def key(self) -> str:
        return hashlib.sha256(json.dumps(self, sort_keys=True).encode()).hexdigest()[:16]

    def differences(self, other: Identity) -> list[str]:
        return sorted(key for key in self.keys() | other.keys() if self.get(key) != other.get(key))


def identity(run: Mapping[str, Any]) -> Identity:
    """`run` is what run.json holds."""
    settings = run["settings"]
    found = Identity({key: value for key, value, counts in leaves(settings) if counts})
    for section in ROLES:
        if (key := f"{section}.name") in found:
            names = references(section, settings[section])
            found[key] = "+".join(map(label, names)) or "none"
            own = (name for name in names if name in run["code"])
            found |= {f"{section}.{label(name)}{CODE}": run["code"][name] for name in own}
    # What only scores a finished run is left out, since that can be done again.
    k = settings["evaluation"].get("k", 20)
    found["evaluation.kept"] = kept_length(k)
    if settings["evaluation"].get("report") == "best":
        found["evaluation.k"] = k if isinstance(k, int) else k[0]
    found |= {DATA: run["data"], EDGES: run["edges"], ENGINE: run["engine"]}
    return found


def leaves(settings: Layer) -> Iterator[tuple[str, Any, bool]]:
    """All but the incidental settings, each with whether it has an effect here."""

    def walk(kind: type[Settings], values: Layer, prefix: str) -> Iterator[tuple[str, Any, bool]]:
        for name, value in values.items():
            marks = kind.model_fields[name].metadata if name in kind.model_fields else []
            if isinstance(value, dict) and prefix == "evaluation.":
                continue
            if isinstance(value, dict):
                role = ROLES.get(prefix[:-1])
                inner = (role.builtin if role else SECTIONS).get(name, Settings)
                yield from walk(inner, value, f"{prefix}{name}.")
            elif not any(isinstance(mark, Incidental) for mark in marks):
                met = all(mark.holds(values) for mark in marks if isinstance(mark, OnlyIf))
                yield prefix + name, value, met and not ignored(settings["topology"], prefix + name)

    return walk(Spec, settings, "")
