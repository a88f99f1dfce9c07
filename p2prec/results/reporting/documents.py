"""The report as plain text, Markdown, LaTeX, and one HTML page that asks for nothing outside."""

from base64 import b64encode
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from tabulate import tabulate

from p2prec.results.reporting import canvas, latex, network, tables
from p2prec.results.reporting.paper import paper_tables
from p2prec.results.reporting.study import Study
from p2prec.results.reporting.tables import Entry, ReportTable
from p2prec.results.reporting.text import markdown, printable, slug
from p2prec.version import __version__


class Picture(NamedTuple):
    name: str
    path: str
    """Of its files, without the extension."""

    title: str
    caption: str
    wide: bool
    png: bytes


@dataclass
class Section:
    """One study; or, without one, what sets the studies side by side."""

    study: Study | None
    prefix: str
    """Of its files' names."""

    tables: list[ReportTable]
    scenes: list[network.Scene] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)

    @property
    def title(self) -> str:
        return self.study.title if self.study else "All variants"

    @property
    def remarks(self) -> list[str]:
        return [self.study.description, *self.study.warnings] if self.study else []


def notices(studies: Iterable[Study | None]) -> list[str]:
    return list(dict.fromkeys(s.notice for s in studies if s and s.summaries and s.notice))


def as_text(studies: list[Study]) -> str:
    parts = notices(studies)
    for study in studies:
        parts.append("\n".join(map(printable, [study.title, study.description])))
        for table in tables.leading_tables(study):
            header, *rows = _written(table, printable, "{}*")
            body = tabulate(rows, header, "plain", disable_numparse=True)
            caption = f"{table.title}. {table.caption}".replace("Bold:", "*:")
            parts.append(f"{printable(caption)}\n{body}")
        parts += map(printable, study.warnings)
    return "\n\n".join(parts) + "\n"


def as_markdown(sections: list[Section]) -> str:
    parts = ["# Attacks and defenses", *notices(s.study for s in sections), tables.METHOD]
    for section in sections:
        parts += [f"## {markdown(section.title)}", *map(markdown, section.remarks)]
        for table in section.tables:
            header, *rows = _written(table, markdown, "**{}**")
            sides = ["left" if place < table.labels else "right" for place in range(len(header))]
            body = tabulate(rows, header, "pipe", disable_numparse=True, colalign=sides)
            parts += [f"### {markdown(table.title)}", markdown(table.caption), body]
        for picture in section.pictures:
            title = markdown(picture.title)
            parts += [f"![{title}]({picture.path}.png)", f"{title}. {markdown(picture.caption)}"]
    return "\n\n".join(parts) + "\n"


def as_latex(sections: list[Section], data: str) -> dict[str, str]:
    """report.tex, and a file for each float. Labels start with `data`, so two reports can mix."""
    files, parts = {}, [latex.escaped(tables.METHOD)]
    for section in sections:
        study = section.study
        scope, warnings = (study.title, study.warnings) if study else ("", [])
        parts += [rf"\section*{{{latex.escaped(section.title)}}}"]
        parts += map(latex.escaped, section.remarks)
        for table in (paper_tables(study) if study else []) + section.tables:
            name = section.prefix + slug(table.name)
            label = slug(f"{data} {name}")
            comments = "".join(f"% {printable(warning)}\n" for warning in warnings)
            files[f"tables/{name}.tex"] = comments + latex.table_float(table, scope, label)
            parts.append(latex.table_float(table, scope, label, "!htbp"))
        parts.append(r"\clearpage")
        for picture in section.pictures:
            label = slug(f"{data} {picture.path.removeprefix('figures/')}")
            caption = f"{picture.title}{f'; {scope}' * bool(scope)}. {picture.caption}"
            files[f"{picture.path}.tex"] = latex.figure_float(
                f"{picture.path}.pdf", caption, label, picture.wide
            )
    return files | {"report.tex": latex.document(parts)}


def as_html(sections: list[Section]) -> str:
    templates = Environment(
        loader=PackageLoader("p2prec.results.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["base64"] = lambda content: b64encode(content).decode()
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates.get_template("report.html").render(
        sections=sections,
        notices=notices(section.study for section in sections),
        tables=tables,
        shades=canvas.shades,
        states=network.STATES,
        version=__version__,
    )


def _written(table: ReportTable, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    def written(entry: Entry) -> str:
        text = escape(entry.text + entry.spread)
        text = bold.format(text) if entry.strong else text
        return f"{text} ({escape(remarks)})" if (remarks := table.remarks(entry)) else text

    return [list(map(escape, table.header)), *(list(map(written, row)) for row in table.rows)]
