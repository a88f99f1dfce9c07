"""Finding files, in folders and zip archives, and reading their bytes."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import duckdb

from p2prec.data import limits
from p2prec.errors import InputError

File = Path | zipfile.Path

PARQUET_MAGIC = b"PAR1"
PARTS = {"train": "train(ing)?", "validation": "val|valid|validation|dev", "test": "test(ing)?"}
PART_NAME = r"(.*[._-])?({})([._-]?(set|data|ratings|interactions))?(\.(?!negative)\w+)?"
USUAL_NAME = r"u\.data|(ratings|sequences|interactions)\.\w+|.*\.inter"
DATA_NAME = r"(?!readme|licen[cs]e).*\.(csv|tsv|txt|dat|data|jsonl?|ndjson|parquet|mtx|npz)"
FOLDER_DEPTH = 4


def locate(name: str | Path) -> File:
    """A zip archive counts as a folder, so `all.zip/a.csv` names a member."""
    path = Path(name).expanduser().resolve()
    for archive in (path, *path.parents):
        if archive.is_file() and zipfile.is_zipfile(archive):
            root = zipfile.Path(archive)
            if (root / "[Content_Types].xml").exists() or (root / "content.xml").exists():
                raise InputError(f"{archive} is a workbook. Save its sheet as CSV.")
            if not (root / "format.npy").exists():  # scipy's matrices are zips too.
                return root.joinpath(*path.relative_to(archive).parts)
    return path


def beside(file: File, name: str) -> File:
    return locate(Path(str(file)).parent / name)


def named(files: list[File], pattern: str) -> list[File]:
    return [file for file in files if re.fullmatch(rf"({pattern})(\.gz)?", file.name.lower())]


def children(folders: list[File]) -> list[File]:
    found = [child for folder in folders if folder.is_dir() for child in folder.iterdir()]
    return sorted((child for child in found if not child.name.startswith((".", "__"))), key=str)


def data_files(folder: File) -> dict[str, File]:
    """The parts of a given split, or else one file as `train`, at the first depth that has any."""
    level, files = [folder], list[File]()
    for _ in range(FOLDER_DEPTH):
        level = children(level)
        parts = {}
        for part, words in PARTS.items():
            found = named(level, PART_NAME.format(words))
            inside = named(children(found), rf"{DATA_NAME}|{PART_NAME.format(words)}")
            parts[part] = [file for file in found if file.is_file()] or inside
        if len(parts["train"]) == len(parts["test"]) == 1 and len(parts["validation"]) <= 1:
            return {part: found[0] for part, found in parts.items() if found}
        files += [file for file in level if file.is_file()]
        if named(files, f"{USUAL_NAME}|{DATA_NAME}"):
            break
    found = named(files, USUAL_NAME) or named(files, DATA_NAME) or files
    if len(found) != 1 or named(found, r"(train|test)\.\w+"):
        listing = ", ".join(file.name for file in found[:10]) or "no files"
        raise InputError(
            f"Cannot tell what to read in {folder}, which holds {listing}. Give the path of one "
            "file in it, or name a split's files with --set data.train=... --set data.test=..."
        )
    return {"train": found[0]}


def read_bytes(file: File) -> bytes:
    """Unpacked, if it is a gz."""
    if not file.exists():
        raise InputError(f"There is no file {file}. Check the path.")
    # A pipe or a device may never end, and a resume could not read it again.
    if not file.is_file():
        raise InputError(f"{file} is not a regular file. Save the data to one.")
    size = file.stat().st_size if isinstance(file, Path) else file.root.getinfo(file.at).file_size
    with file.open("rb") as stream:
        if stream.read(4) != PARQUET_MAGIC:
            limits.check_bytes(size, str(file))
    content = file.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        content = gzip.GzipFile(fileobj=BytesIO(content)).read(limits.MAX_BYTES + 1)
        limits.check_bytes(len(content), str(file))
    return content


@contextmanager
def reading(name: object) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, duckdb.Error) as error:
        raise InputError(f"Cannot read {name}: {error}. Give a complete, readable file.") from None
