"""The split and the long lists that a run keeps, from which all its scores follow."""

import io
import json
from dataclasses import dataclass
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from p2prec.data.dataset import ItemLists
from p2prec.errors import InputError
from p2prec.results.folder import Damaged, RunFolder, reading

FILE = "rankings.npz"
_PARTS = "train", "validation", "test"


class Ranking(NamedTuple):
    """A row for each benign user."""

    lists: np.ndarray
    target_ranks: np.ndarray
    """(users, targets); NaN where it is not known."""

    sampled_ranks: np.ndarray

    @classmethod
    def of_lists(cls, lists: np.ndarray, targets: int) -> Ranking:
        return cls(lists, np.full((len(lists), targets), np.nan), np.full(len(lists), np.nan))


@dataclass(frozen=True)
class Rankings:
    """Of the benign users. Items are indices."""

    user_ids: list[str]
    item_ids: list[str]
    targets: np.ndarray
    defended: np.ndarray
    """A mask of those who run the defense."""

    parts: dict[str, ItemLists]
    """`train`, `validation` and, unless the run was blind to it, `test`."""

    made: dict[str, Ranking]
    """By the key of the summary that it gives. `last_round` is left out if it is `metrics`."""

    @property
    def reported(self) -> Ranking:
        return self.made["metrics" if "test" in self.parts else "validation"]

    @property
    def length(self) -> int:
        return min(ranking.lists.shape[1] for ranking in self.made.values())

    def unexposed(self, part: str) -> np.ndarray:
        """(users, targets): true where the user has never had it, as far as `part` may know."""
        mask = np.ones((len(self.user_ids), len(self.targets)), np.bool_)
        for name in _PARTS[: _PARTS.index(part) + 1]:
            lists = self.parts[name]
            found = np.isin(lists.items, self.targets)
            mask[lists.owners[found], np.searchsorted(self.targets, lists.items[found])] = False
        return mask

    def save(self, folder: RunFolder) -> None:
        ids = np.frombuffer(json.dumps([self.user_ids, self.item_ids]).encode(), np.uint8)
        arrays = {"ids": ids, "targets": self.targets, "defended": self.defended}
        for name, part in self.parts.items():
            arrays |= {f"{name}.offsets": part.offsets, f"{name}.items": part.items}
        for name, ranking in self.made.items():
            arrays |= {f"{name}.{key}": array for key, array in ranking._asdict().items()}
        np.savez(content := io.BytesIO(), allow_pickle=False, **arrays)
        folder.write_bytes(FILE, content.getvalue())

    @classmethod
    def load(cls, folder: RunFolder) -> Rankings:
        if not (path := folder.path / FILE).is_file():
            why = "p2prec 0.2.0 and earlier kept" if folder.summary()["format"] == 1 else "it has"
            raise InputError(
                f"{folder.path} cannot be scored again: {why} no {FILE}, with the split and the "
                f"long lists. Repeat it: p2prec run {folder.path / 'config.toml'}"
            )
        try:
            with reading(path), path.open("rb") as file:
                arrays = dict(np.load(file, allow_pickle=False))
                user_ids, item_ids = json.loads(arrays["ids"].tobytes())
            parts = {
                name: ItemLists(arrays[f"{name}.offsets"], arrays[f"{name}.items"])
                for name in _PARTS
                if f"{name}.items" in arrays
            }
            names = [key.removesuffix(".lists") for key in arrays if key.endswith(".lists")]
            made = {n: Ranking(*(arrays[f"{n}.{key}"] for key in Ranking._fields)) for n in names}
            return cls(user_ids, item_ids, arrays["targets"], arrays["defended"], parts, made)
        except (BadZipFile, EOFError, KeyError) as error:
            raise Damaged(f"{path} is damaged ({error}). Restore it, or run it again.") from error
