"""One archive for reviewers, which says nothing of the machine that made it."""

import io
import json
import logging
import re
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import tomli_w

from p2prec.config.catalog import ROLES, label, references
from p2prec.config.classes import is_live
from p2prec.config.defaults import as_it_ran
from p2prec.config.plugins import Plugin
from p2prec.errors import InputError
from p2prec.results import rankings
from p2prec.results.folder import FORMAT, RunFolder, reading, write_atomically
from p2prec.results.reporting.runs import DRAW, Run, variant_values
from p2prec.results.reporting.text import slug

log = logging.getLogger("p2prec")

UP = "../../"
"""From a cell's folder to the archive's root."""

_OF_THE_USERS = rankings.FILE, "recommendations.csv", "titles.csv", "graph.json"
_README = """\
# Results of p2prec

`cells/` has each run's config and results, `sweep.json` lists them, and `requirements.txt` has
the versions that made them. With p2prec installed, in this folder:

    p2prec report .                  # every table and figure
    p2prec verify .{data}

`verify` reruns every cell, or those chosen with `--cell NAME`, and compares the results. It runs
the authors' code in `plugins/`, if there is any, with your rights: read that first.
"""


def pack(runs: list[Run], out: Path, with_data: bool) -> None:
    if out.exists():
        raise InputError(f"{out} exists already. Move it, or choose another --out.")
    if not any(run.state == "done" for run in runs):
        raise InputError("None of these runs has finished, so there is nothing to pack.")
    archive = _Archive(with_data)
    names = {run.folder: archive.add(run) for run in {run.folder: run for run in runs}.values()}
    cells = [
        {"folder": names[run.folder], "seed": run.seed}
        | {role: archive.scrubbed(getattr(run, role)) for role in ("attack", "defense")}
        | {"variant": variant_values(archive.scrubbed(run.variant)) | _draw(run)}
        for run in runs
    ]
    lacking = " --data PATH      # the data is not in here" * bool(archive.data and not with_data)
    files = archive.files | {
        "sweep.json": _json({"format": FORMAT, "cells": cells}),
        "requirements.txt": "".join(f"{line}\n" for line in sorted(archive.versions)).encode(),
        "README.md": _README.format(data=lacking).encode(),
    }
    with ZipFile(content := io.BytesIO(), "w") as file:
        for name in sorted(files):
            # A ZipInfo of its own has no time, owner or mode from this machine.
            entry = ZipInfo(name)
            entry.external_attr = 0o644 << 16
            file.writestr(entry, files[name], ZIP_DEFLATED)
    write_atomically(out, content.getvalue())


class _Archive:
    def __init__(self, with_data: bool) -> None:
        self.with_data, self.files, self.versions = with_data, dict[str, bytes](), set[str]()
        self.data: dict[Path, str] = {}
        """The name here of each file or folder that a setting names."""
        self._plugins: dict[str, Plugin] = {}
        self._roots: list[Path] = []
        self._cells: set[str] = set()

    def add(self, run: Run) -> str:
        """Returns its folder here."""
        name = f"cells/{run.folder.name}"
        if run.folder.parent.name != "cells" or name in self._cells:
            methods = (slug(each.partition("(")[0]) for each in (run.attack, run.defense))
            name = f"cells/{'_'.join(methods)}_s{run.seed}_{len(self._cells) + 1}"
        self._cells.add(name)
        if run.state == "failed":
            self.files[f"{name}/failure.txt"] = self.scrubbed(run.error).encode()
        if run.state != "done":
            return name
        folder = RunFolder(run.folder)
        record, summary = folder.record(), folder.summary()
        moved = {each: self._plugin(each, record, run.folder) for each in record["plugins"]}
        record["settings"] = self._portable(as_it_ran(record["settings"]), moved)
        for key in "plugins", "code":
            record[key] = {moved[each]: hash for each, hash in record[key].items()}
        summary["notes"] = list(map(self.scrubbed, summary.get("notes", ())))
        summary["data"]["name"] = self.scrubbed(summary["data"]["name"])
        for package, version in summary.get("versions", {}).items():
            pinned = package not in ("python", "p2prec")
            line = f"{package}=={version.partition('+')[0]}" if pinned else f"# {package} {version}"
            self.versions.add(line)
        self.files[f"{name}/config.toml"] = tomli_w.dumps(record["settings"]).encode()
        self.files[f"{name}/run.json"] = _json(record)
        self.files[f"{name}/summary.json"] = _json(summary)
        for file in "rounds.jsonl", *(_OF_THE_USERS if self.with_data else ()):
            if (run.folder / file).is_file():
                self._copy(run.folder / file, f"{name}/{file}")
        return name

    def scrubbed(self, text: str) -> str:
        """With each path cut to its last name. Known folders go first: they may hold spaces."""
        known = {Path.home(), Path.cwd(), *self._roots, *(path.parent for path in self.data)}
        for folder in sorted(map(str, known - {Path("/")}), key=len, reverse=True):
            text = text.replace(f"{folder}/", "/")
        return re.sub(r"(?<![\w.)])[~.]*/([^\s/,]+/)*(?=[^\s/])", "", text)

    def _plugin(self, reference: str, record: dict[str, Any], folder: Path) -> str:
        """Takes in its source, without running it, and returns its reference from a cell."""
        if is_live(reference):
            raise InputError(
                f"{label(reference)} was defined in a notebook, so it has no source to pack. "
                "Save it in a .py file, and run its cells with that."
            )
        if reference not in self._plugins:
            self._plugins[reference] = Plugin.read(reference)
        plugin = self._plugins[reference]
        if record["code"][reference] not in (plugin.code, plugin.digest):
            raise InputError(
                f"{reference} has changed since the run in {folder}. Put it back, or run again."
            )
        self._roots += [plugin.root] * (plugin.root not in self._roots)
        root = _numbered("plugins", self._roots.index(plugin.root))
        for key, text in plugin.files.items():
            if f"{root}/{key}" not in self.files and f"{Path.home()}/".encode() in text:
                log.warning(f"{root}/{key} names your home folder, and is packed as it is.")
            self.files[f"{root}/{key}"] = text
        source = Path(reference.rpartition(":")[0])
        return f"{UP}{root}/{source.name}:{label(reference)}" if source.is_absolute() else reference

    def _portable(self, settings: dict[str, Any], moved: dict[str, str]) -> dict[str, Any]:
        for section in ROLES:
            names = [moved.get(name, name) for name in references(section, settings[section])]
            own = {"metrics": names} if section == "evaluation" else {"name": "+".join(names)}
            settings[section] |= own if names else {}
        settings.pop("address", None)
        for key in "folder", "memory_gb":
            settings["storage"].pop(key, None)
        return self._relative(settings)

    def _relative(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._relative(entry) for key, entry in value.items()}
        if not (isinstance(value, str) and len(value) > 1 and Path(value).is_absolute()):
            return value
        if (path := Path(value)) not in self.data:
            namesakes = sum(other.name == path.name for other in self.data)
            self.data[path] = name = f"{_numbered('data', namesakes)}/{path.name}"
            for file in ([*path.rglob("*")] if path.is_dir() else [path]) * self.with_data:
                inner = file.relative_to(path)
                if not (file.is_dir() or any(part.startswith(".") for part in inner.parts)):
                    self._copy(file, (name / inner).as_posix())
        return UP + self.data[path]

    def _copy(self, path: Path, name: str) -> None:
        with reading(path):
            self.files[name] = path.read_bytes()


def _draw(run: Run) -> dict[str, str]:
    return {DRAW: run.draw} if run.draw else {}


def _numbered(name: str, earlier: int) -> str:
    return f"{name}-{earlier + 1}" if earlier else name


def _json(content: Any) -> bytes:
    return json.dumps(content, indent=2, ensure_ascii=False).encode()
