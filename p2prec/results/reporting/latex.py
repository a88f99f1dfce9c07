"""Tables and figures as LaTeX floats that need only booktabs and graphicx, and a whole document."""

import math
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from tabulate import LATEX_ESCAPE_RULES

from p2prec.results.reporting.tables import Entry, ReportTable
from p2prec.results.reporting.text import printable

_GREEK = {
    unicodedata.lookup(f"GREEK {case} LETTER {name.upper().replace('MBD', 'MD')}"): name
    for case, names in (
        ("SMALL", "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi"),
        ("SMALL", "rho sigma tau upsilon phi chi psi omega"),
        ("CAPITAL", "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"),
    )
    for name in names.split()
}
_SYMBOLS = _GREEK | {"±": "pm", "↑": "uparrow", "↓": "downarrow", "≤": "le", "≥": "ge"}
_ESCAPES = (
    LATEX_ESCAPE_RULES
    # After a row's end, `[` and `*` would be read as its options.
    | {sign: "{" + sign + "}" for sign in "[]*"}
    | {sign: f"$\\{name}$" for sign, name in _SYMBOLS.items()}
    | {"|": r"\textbar{}", "`": r"\textasciigrave{}", "°": r"$^\circ$"}
)
_OTHER_LETTERS = "ßæÆøØœŒłŁ\N{EN DASH}\N{EM DASH}“”\N{RIGHT SINGLE QUOTATION MARK}"
_LINES_ON_A_PAGE = 48

# Inches, at \footnotesize in Times.
_CHARACTER, _PADDING = 0.052, 0.11
_SQUEEZE = 1.08
"""A table that is this much too wide is still scaled to fit, and a wider one is split."""


class _Block(NamedTuple):
    """Some rows and columns of a table, which make one tabular."""

    groups: list[str]
    header: list[str]
    rows: list[list[Entry]]
    footer: int


def escaped(text: str) -> str:
    text = re.sub("-(?=-)", "-{}", "".join(map(_character, printable(text))))
    return re.sub(r"(?<![^\s}])-(?=\d)", "$-$", text)


def _character(sign: str) -> str:
    base = unicodedata.normalize("NFD", sign)
    accented = re.fullmatch("[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]", base)
    if (
        sign in _ESCAPES
        or sign.isascii()
        or (accented and sign < "\u0180")
        or sign in _OTHER_LETTERS
    ):
        return _ESCAPES.get(sign, sign)
    # pdflatex would stop at a script that it has no font for. Unicode engines get the real one.
    return rf"\ifdefined\pdftexversion{{[U+{ord(sign):04X}]}}\else {sign}\fi{{}}"


_TEMPLATES = Environment(
    loader=PackageLoader("p2prec.results.reporting"),
    # jinja's own delimiters are made of LaTeX's braces.
    block_start_string="<%",
    block_end_string="%>",
    variable_start_string="<<",
    variable_end_string=">>",
    comment_start_string="<#",
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters["tex"] = escaped


def table_float(table: ReportTable, scope: str, label: str, placement: str = "tbp") -> str:
    """`scope` names the data. A table too large for a page goes on in further floats."""
    prose = table.labels == len(table.header)
    blocks = list(_blocks(table))
    together = max(_LINES_ON_A_PAGE // (len(blocks[0].rows) + 3), 1)
    wide = prose or sum(_widths(table)) > table.options.width * _SQUEEZE
    return _TEMPLATES.get_template("table.tex").render(
        table=table,
        caption=f"{table.title}{f'; {scope}' * bool(scope)}.",
        floats=[blocks[start : start + together] for start in range(0, len(blocks), together)],
        kind="table*" if wide else "table",
        prose=prose,
        label=label,
        placement=placement,
    )


def figure_float(path: str, caption: str, label: str, wide: bool) -> str:
    kind = "figure*" if wide else "figure"
    return _TEMPLATES.get_template("figure.tex").render(
        path=path, caption=caption, label=label, kind=kind
    )


def document(parts: list[str]) -> str:
    return _TEMPLATES.get_template("report.tex").render(parts=parts)


def _widths(table: ReportTable) -> list[float]:
    """Of each column, roughly, in inches. Spreads and notes are set smaller."""

    def length(entry: Entry) -> float:
        remarks = table.remarks(entry)
        return (
            len(entry.text) + 0.8 * len(entry.spread.replace(" ", "") + remarks) + 3 * bool(remarks)
        )

    lengths = [list(map(length, row)) for row in table.rows]
    columns = zip(map(len, table.header), *lengths, strict=True)
    return [_PADDING + _CHARACTER * max(column) for column in columns]


def _blocks(table: ReportTable) -> Iterator[_Block]:
    """Columns that the page cannot hold go into further blocks, of about equal width."""
    left, widths = table.labels, _widths(table)
    units = len(table.groups) or len(table.header) - left or 1
    span = (len(table.header) - left) // units
    room = table.options.page_width * _SQUEEZE - sum(widths[:left])
    for count in range(1, units + 1):
        step = math.ceil(units / count)
        starts = range(left, len(widths), step * span or 1)
        if all(sum(widths[start : start + step * span]) <= room for start in starts):
            break
    # The last column of a table of words is wrapped, so each of its rows takes several lines.
    height = _LINES_ON_A_PAGE - 3 if span else _LINES_ON_A_PAGE // 3
    for first in range(0, units, step):
        numbers = slice(left + first * span, left + (first + step) * span)
        header = table.header[:left] + table.header[numbers]
        for top in range(0, len(table.rows), height):
            rows = [row[:left] + row[numbers] for row in table.rows[top : top + height]]
            footer = table.footer if top + height >= len(table.rows) else 0
            yield _Block(table.groups[first : first + step], header, rows, footer)
