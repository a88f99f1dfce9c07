"""Puts a report's files in place of an earlier report's, and touches no others."""

import os
import re
from pathlib import Path

from p2prec.errors import InputError
from p2prec.results.folder import write_atomically, writing

_LEDGER = ".p2prec-report"
# The ledger may come with a stranger's folder, so it can name only what a report can write.
_OWN = re.compile(r"report\.(html|md|tex)|\w+\.csv|figures/[\w-]+\.(png|pdf)")


def save(files: dict[str, bytes], out: Path) -> None:
    figures = out / "figures"
    try:
        earlier = _earlier(out)
        taken = [name for name in sorted(files.keys() - earlier) if os.path.lexists(out / name)]
        if figures.is_symlink() or figures.is_file():
            taken.append(figures.name)
        if taken:
            raise InputError(
                f"{out / taken[0]} was not written by a report. Move it, or choose another --out."
            )
        figures.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write to {out}: {error.strerror}. Choose another folder with --out."
        ) from error
    # Claimed first, so that the next report can clear up after one that is interrupted.
    write_atomically(out / _LEDGER, "\n".join(sorted(earlier | files.keys())))
    with writing(out):
        for name in earlier:
            (out / name).unlink(missing_ok=True)
        for name, content in files.items():
            (out / name).write_bytes(content)
    write_atomically(out / _LEDGER, "\n".join(sorted(files)))


def _earlier(out: Path) -> set[str]:
    if not (out / _LEDGER).exists():
        return set()
    return set(filter(_OWN.fullmatch, (out / _LEDGER).read_text("utf-8", "replace").split()))
