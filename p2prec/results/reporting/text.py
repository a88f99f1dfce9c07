"""Words for a terminal, Markdown and LaTeX. Whatever a user named stays text in each."""

import html
import re

from tabulate import LATEX_ESCAPE_RULES

WRECKED = (
    "A wrecked peer is a benign one that the attack left with NaN, infinite or runaway values. "
    "Its list may be empty, so low exposure there is no sign of a defense."
)

_LATEX = str.maketrans(
    LATEX_ESCAPE_RULES
    # After a row's end, `[` and `*` would be read as its options.
    | {sign: "{" + sign + "}" for sign in "[]*"}
    | {"|": r"\textbar{}", "`": r"\textasciigrave{}", "±": r"$\pm$"}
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


def latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", printable(text).translate(_LATEX))
