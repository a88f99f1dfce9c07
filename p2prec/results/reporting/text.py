"""Words for a terminal, Markdown and file names. Whatever a user named stays text in each."""

import html
import re

WRECKED = (
    "A wrecked peer is a benign one that the attack left with NaN, infinite or runaway values, "
    "or cut off with all others. Low exposure there is no sign of a defense."
)


def wreckage(peers: int | None) -> str:
    """The mark on every figure that counts a run with wrecked peers."""
    return f"{peers:,} wrecked" if peers else ""


def printable(text: str) -> str:
    """On one line, with control characters spelt out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in re.sub(r"\s", " ", text))


def markdown(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]|$~#]|(?<=\w):(?=//)", r"\\\g<0>", printable(text))
    return html.escape(text, quote=False)


def slug(text: str) -> str:
    """For the name of a file, or a LaTeX label."""
    return re.sub(r"\W+", "-", text, flags=re.ASCII).strip("-")
