"""The tables as plain text, Markdown and LaTeX. Whatever a user named stays text in each."""

from __future__ import annotations

import html
import re
from collections.abc import Callable

from p2prec.results.reporting import tables
from p2prec.results.reporting.study import Study
from p2prec.results.reporting.tables import METHOD, Entry, Table

_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    # After a row's end, `[` and `*` would be read as its options.
    | {sign: "{" + sign + "}" for sign in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "±": r"$\pm$",
    }
)
_PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,graphicx}
\newcommand{\fit}[1]{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{#1}}"""
_ROWS_ON_A_PAGE = 45
_LAST_LATIN = "\u017f"


def printable(text: str) -> str:
    """On one line, with control characters spelt out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in re.sub(r"\s", " ", text))


def as_text(studies: list[Study]) -> str:
    parts = []
    for study in studies:
        parts.append(f"{printable(study.title)}\n{printable(study.description)}")
        for table in tables.main_tables(study) + tables.unfinished_tables(study):
            lines = ["  ".join(row).rstrip() for row in _aligned(table, printable, "{}")]
            parts.append("\n".join([f"{table.title}. {table.caption}", *lines]))
    return "\n\n".join([*parts, "Means over n seeds ± half the 95% confidence interval.\n"])


def as_markdown(studies: list[Study], figures: list[list[str]]) -> str:
    """`figures` has the paths of each study's pictures."""
    parts = ["# Attacks and defenses", METHOD]
    parts += map(_markdown_table, tables.overview_tables(studies))
    for study, paths in zip(studies, figures, strict=True):
        parts += [f"## {_markdown(study.title)}", _markdown(study.description)]
        parts += map(_markdown_table, _all_tables(study))
        parts += [f"![{path}]({path})" for path in paths]
    return "\n\n".join(parts) + "\n"


def as_latex(studies: list[Study]) -> str:
    parts = [
        r"\begin{document}",
        _latex(METHOD),
        *map(_latex_table, tables.overview_tables(studies)),
    ]
    for study in studies:
        parts += [rf"\section*{{{_latex(study.title)}}}", _latex(study.description)]
        for table in _all_tables(study):
            parts.append(_latex_table(table._replace(title=f"{table.title}; {study.title}")))
        parts.append(r"\clearpage")
    body = "\n\n".join([*parts, "\\end{document}\n"])
    # pdflatex would stop at a script that it has no font for. Unicode engines skip these lines.
    stand_ins = [
        rf"\ifdefined\pdftexversion\DeclareUnicodeCharacter{{{code}}}{{[U+{code}]}}\fi"
        for code in sorted({f"{ord(sign):04X}" for sign in body if sign > _LAST_LATIN})
    ]
    return "\n".join([_PREAMBLE, *stand_ins, body])


def _all_tables(study: Study) -> list[Table]:
    kinds = tables.main_tables, tables.unfinished_tables, tables.test_tables, tables.detail_tables
    return [table for kind in kinds for table in kind(study)]


def _markdown(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]|$~#]|(?<=\w):(?=//)", r"\\\g<0>", printable(text))
    return html.escape(text, quote=False)


def _latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", printable(text).translate(_LATEX))


def _written(entry: Entry, escape: Callable[[str], str], bold: str) -> str:
    text = bold.format(escape(entry.text)) if entry.strong else escape(entry.text)
    return f"{text} ({escape(entry.note)})" if entry.note else text


def _aligned(table: Table, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    rows = [[_written(entry, escape, bold) for entry in row] for row in table.rows]
    rows.insert(0, list(map(escape, table.header)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [list(map(str.ljust, row, widths)) for row in rows]


def _markdown_table(table: Table) -> str:
    header, *rows = _aligned(table, _markdown, "**{}**")
    rule = [
        "-" * max(len(name) - 1, 2) + ("-" if place < table.labels else ":")
        for place, name in enumerate(header)
    ]
    body = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
    return f"### {table.title}\n\n{table.caption}\n\n{body}"


def _latex_table(table: Table) -> str:
    header, *lines = (" & ".join(row) + r" \\" for row in _aligned(table, _latex, r"\textbf{{{}}}"))
    if table.footer:
        lines[-table.footer] = "\\midrule\n" + lines[-table.footer]
    columns = "l" * table.labels + "r" * (len(table.header) - table.labels)
    if table.header[-1] == "error":
        columns = columns[:-1] + "p{9cm}"
    return "\n".join(
        line
        for start in range(0, len(lines), _ROWS_ON_A_PAGE)
        for line in [
            r"\begin{table}[!htbp]\centering",
            rf"\caption{{{_latex(f'{table.title}. {table.caption}')}}}\smallskip",
            rf"\fit{{\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            header,
            r"\midrule",
            *lines[start : start + _ROWS_ON_A_PAGE],
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
    )
