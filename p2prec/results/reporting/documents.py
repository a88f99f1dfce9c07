"""The report as plain text, Markdown, LaTeX, and one HTML page that asks for nothing outside."""

from base64 import b64encode
from collections.abc import Callable
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from tabulate import tabulate

from p2prec.results.reporting import canvas, network, tables
from p2prec.results.reporting.study import Study
from p2prec.results.reporting.tables import Entry, ReportTable
from p2prec.results.reporting.text import latex, markdown, printable
from p2prec.version import __version__

_LAST_LATIN = "\u017f"


class Section(NamedTuple):
    study: Study
    prefix: str
    """Of its figures' paths."""

    pictures: dict[str, bytes]
    """PNG files, by the figure's name."""

    scenes: list[network.Scene]


def documents(sections: list[Section]) -> dict[str, str]:
    templates = Environment(
        loader=PackageLoader("p2prec.results.reporting"),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"latex": latex, "tabular": _tabular}
    templates.filters["base64"] = lambda content: b64encode(content).decode()
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.globals.update(tables=tables, shade=canvas.shade, states=network.STATES)
    overviews = tables.overview_tables([section.study for section in sections])
    content = {"sections": sections, "overviews": overviews, "version": __version__}
    names = "report.html", "report.tex"
    texts = {name: templates.get_template(name).render(content) for name in names}
    texts["report.md"] = _as_markdown(sections, overviews)
    # pdflatex would stop at a script that it has no font for. Unicode engines skip these lines.
    stand_ins = [
        rf"\ifdefined\pdftexversion\DeclareUnicodeCharacter{{{code}}}{{[U+{code}]}}\fi" + "\n"
        for code in sorted({f"{ord(s):04X}" for s in texts["report.tex"] if s > _LAST_LATIN})
    ]
    return texts | {"report.tex": "".join(stand_ins) + texts["report.tex"]}


def as_text(studies: list[Study]) -> str:
    parts = []
    for study in studies:
        parts.append(f"{printable(study.title)}\n{printable(study.description)}")
        for table in tables.main_tables(study) + tables.unfinished_tables(study):
            header, *rows = _written(table, printable, "{}")
            body = tabulate(rows, header, "plain", disable_numparse=True)
            parts.append(f"{table.title}. {table.caption}\n{body}")
    return "\n\n".join([*parts, "Means over n seeds ± half the 95% confidence interval.\n"])


def _as_markdown(sections: list[Section], overviews: list[ReportTable]) -> str:
    parts = ["# Attacks and defenses", tables.METHOD, *map(_pipes, overviews)]
    for study, prefix, pictures, _ in sections:
        parts += [f"## {markdown(study.title)}", markdown(study.description)]
        parts += map(_pipes, tables.all_tables(study))
        parts += [f"![{name}]({prefix}{name}.png)" for name in pictures]
    return "\n\n".join(parts) + "\n"


def _written(table: ReportTable, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    def written(entry: Entry) -> str:
        text = bold.format(escape(entry.text)) if entry.strong else escape(entry.text)
        return f"{text} ({escape(entry.remarks)})" if entry.remarks else text

    return [list(map(escape, table.header)), *(list(map(written, row)) for row in table.rows)]


def _pipes(table: ReportTable) -> str:
    header, *rows = _written(table, markdown, "**{}**")
    sides = ["left" if place < table.labels else "right" for place in range(len(header))]
    body = tabulate(rows, header, "pipe", disable_numparse=True, colalign=sides)
    return f"### {markdown(table.title)}\n\n{markdown(table.caption)}\n\n{body}"


def _tabular(table: ReportTable) -> list[list[str]]:
    return _written(table, latex, r"\textbf{{{}}}")
