"""Plain text for a terminal."""

import re
from collections.abc import Sequence

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def plain(text: object) -> str:
    """With control characters spelt out, so that an id cannot drive the terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], str(text))


def table(rows: Sequence[Sequence[object]], left: int = 1) -> str:
    """Aligned columns; the first `left` of them to the left."""
    cells = [[plain(f"{c:.4f}" if isinstance(c, float) else c) for c in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if place < left else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    )


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
