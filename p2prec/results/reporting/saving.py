"""Puts a report's files in place of an earlier report's, and touches no others."""

import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from p2prec.errors import InputError
from p2prec.results.folder import write_atomically, writing

_LEDGER = ".p2prec-report"
# The ledger may come with a stranger's folder, so it can name only what a report can write.
_OWN = re.compile(r"report\.(html|md|tex)|\w+\.csv|(figures|tables)/[\w-]+\.(png|pdf|tex)")


def save(files: dict[str, bytes], out: Path) -> None:
    folders = out / "figures", out / "tables"
    try:
        earlier = _earlier(out)
        taken = [name for name in sorted(files.keys() - earlier) if os.path.lexists(out / name)]
        taken += [folder.name for folder in folders if folder.is_symlink() or folder.is_file()]
        if taken:
            raise InputError(
                f"{out / taken[0]} was not written by a report. Move it, or choose another --out."
            )
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write to {out}: {error.strerror}. Choose another folder with --out."
        ) from error
    # All is written beside the earlier report first, so that a full disk leaves that one whole.
    with writing(out), TemporaryDirectory(prefix=".partial-", dir=out) as waiting:
        ready = files | {_LEDGER: "\n".join(sorted(files)).encode()}
        for number, content in enumerate(ready.values()):
            Path(waiting, str(number)).write_bytes(content)
        # Claimed first, so that the next report can clear up after one that is interrupted.
        write_atomically(out / _LEDGER, "\n".join(sorted(earlier | files.keys())))
        for name in earlier - files.keys():
            (out / name).unlink(missing_ok=True)
        for number, name in enumerate(ready):
            Path(waiting, str(number)).replace(out / name)


def _earlier(out: Path) -> set[str]:
    if not (out / _LEDGER).exists():
        return set()
    return set(filter(_OWN.fullmatch, (out / _LEDGER).read_text("utf-8", "replace").split()))
