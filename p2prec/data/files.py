"""Paths to bytes and text: plain files, gz, and the members of a folder or a zip archive."""

import codecs
import gzip
import stat
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from math import inf
from pathlib import Path, PurePosixPath

import charset_normalizer
import polars as pl

from p2prec.data import limits
from p2prec.errors import InputError

ENCODINGS = (
    *("ascii", "utf_8", "utf_16", "utf_32"),
    *("cp1252", "cp1251", "cp932", "gb18030", "cp949", "big5"),
)
"""Ids give too little prose to tell a hundred code pages apart; data.encoding names any other."""

CHUNK_BYTES = 1 << 24
GZIP_MAGIC = b"\x1f\x8b"
ZIP_MAGIC = b"PK\x03\x04"
PARQUET_MAGIC = b"PAR1"


@dataclass(frozen=True)
class File:
    """A file on disk, or the `member` of the zip archive at `path`."""

    path: Path
    member: str | None = None

    def __str__(self) -> str:
        return f"{self.member} in {self.path}" if self.member else str(self.path)

    @property
    def name(self) -> str:
        """In lower case, without a folder or `.gz`."""
        return PurePosixPath(self.member or self.path.name).name.lower().removesuffix(".gz")

    def read(self) -> bytes:
        with _readable(self):
            if self.member is None:
                # A pipe or a device may never end, and a resume could not read it again.
                if not stat.S_ISREG(self.path.stat().st_mode):
                    raise InputError(f"{self} is not a regular file. Save the data to one.")
                limits.check_bytes(self.path.stat().st_size, str(self))
                content = self.path.read_bytes()
            else:
                with zipfile.ZipFile(self.path) as archive:
                    limits.check_bytes(archive.getinfo(self.member).file_size, str(self))
                    content = archive.read(self.member)
            return _gunzip(content, str(self)) if content.startswith(GZIP_MAGIC) else content


def starts_with(path: Path, magic: bytes) -> bool:
    # A pipe can be read only once, so it is never peeked into.
    if not path.is_file():
        return False
    with _readable(File(path)), path.open("rb") as file:
        return file.read(len(magic)) == magic


def members(path: Path) -> list[File] | None:
    """The visible files of a folder or a zip archive. None for any other path."""
    with _readable(File(path)):
        if path.is_dir():
            found = [File(child) for child in sorted(path.iterdir()) if child.is_file()]
        elif starts_with(path, ZIP_MAGIC):
            with zipfile.ZipFile(path) as archive:
                names = sorted(archive.namelist())
            if "[Content_Types].xml" in names or "content.xml" in names:
                raise InputError(f"{path} is a workbook. Save its sheet as CSV.")
            found = [File(path, name) for name in names if not name.endswith("/")]
        else:
            return None
    return [file for file in found if not file.name.startswith(".")]


def decode(content: bytes, origin: str, encoding: str | None, notes: list[str]) -> str:
    """Text with `\\n` line ends and composed accents, however it was saved."""
    limits.check_rows(content.count(b"\n") or content.count(b"\r"), origin)
    try:
        allowed = [codecs.lookup(encoding).name] if encoding else list(ENCODINGS)
    except LookupError:
        raise InputError(
            f"Unknown data.encoding {encoding!r}. Use a name such as utf-8 or cp1252."
        ) from None
    # Ids look like noise to a judge of prose: so no threshold, and valid UTF-8 always wins.
    matches = charset_normalizer.from_bytes(content, cp_isolation=allowed, threshold=inf)
    match = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if match is None:
        raise InputError(
            f"{origin} is not {encoding or 'readable'} text. Give a text, Parquet, gz or zip "
            "file, or name its encoding with --set data.encoding=..."
        )
    if not encoding and not match.encoding.startswith(("ascii", "utf")):
        notes.append(f"Read {origin} as {match.encoding}; data.encoding names another encoding.")
    # Joined files keep their byte-order marks; DOS ends a file with Ctrl-Z.
    text = str(match).replace("\ufeff", "").rstrip("\x1a")
    if text[:1000].count("\0") > 1:
        raise InputError(f"{origin} is not text. Give a text, Parquet, gz or zip file.")
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", text)


def numbered_lines(text: str) -> pl.DataFrame:
    """The `line` number and `text` of every line."""
    return pl.read_lines(text.encode(), name="text", row_index_name="line", row_index_offset=1)


def _gunzip(content: bytes, origin: str) -> bytes:
    # The size in the trailer wraps at 4 GiB and is noise in a cut-off file, so count instead.
    with gzip.GzipFile(fileobj=BytesIO(content)) as stream:
        chunks, size = [], 0
        while chunk := stream.read(CHUNK_BYTES):
            size += len(chunk)
            limits.check_bytes(size, origin)
            chunks.append(chunk)
    return b"".join(chunks)


@contextmanager
def _readable(file: File) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"There is no file {file}. Check the path.") from None
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read {file}: {error}. Check that it is a complete, readable file."
        ) from None
