"""Writes the tables, the figures and the page for a sweep or for some runs."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from p2prec.results.reporting import canvas, charts, documents, network, tables
from p2prec.results.reporting.documents import Picture, Section
from p2prec.results.reporting.finding import find_runs
from p2prec.results.reporting.options import ReportOptions
from p2prec.results.reporting.saving import save
from p2prec.results.reporting.sheets import sheets
from p2prec.results.reporting.study import Study, numeric_axes, studies
from p2prec.results.reporting.text import slug


@dataclass(frozen=True)
class Report:
    page: Path
    text: str = field(repr=False)
    """The main tables, for a terminal."""

    files: list[Path] = field(repr=False)
    warnings: list[str]


def report(
    folder: str | os.PathLike,
    out: str | os.PathLike | None = None,
    *,
    compare: str | None = None,
    names: Mapping[str, str] | None = None,
    k: int | None = None,
    on: Literal["test", "validation"] | None = None,
    spread: Literal["sd", "ci"] | None = None,
    digits: int | None = None,
    width: float | None = None,
) -> Report:
    """Report on a sweep folder, a run folder, or a folder of those. No plug-in is loaded.

    The files go to `out`, by default `folder/report`, and replace an earlier report's.
    `compare` is a defense to test against each other one. `names` maps the names of methods, data,
    metrics and axes to those to show. `spread` follows each mean: the standard deviation (unset),
    or the 95% confidence interval. `digits` are shown after the point (unset: 4). `width` is that
    of the paper's column, in inches (unset: 3.3). The main tables are for lists of length `k`
    (unset: the runs' first), `on` test items or, if the runs compare settings, validation items.
    """
    options = ReportOptions.checked(
        compare=compare, names=names, k=k, on=on, spread=spread, digits=digits, width=width
    )
    found = studies(find_runs(Path(folder)), options)
    out = Path(folder, "report") if out is None else Path(out)
    files: dict[str, bytes] = {}
    with canvas.styled():
        sections = _overview(found, files)
        for number, study in enumerate(found, 1):
            prefix = f"{number}-{slug(study.variant)[-60:].strip('-')}-" if len(found) > 1 else ""
            section = Section(study, prefix, tables.all_tables(study), network.scenes(study))
            for drawing in (
                *charts.study_charts(study),
                *network.spread_charts(study, section.scenes),
            ):
                section.pictures.append(_picture(drawing, prefix, options, files))
            sections.append(section)
    data = next((study.summaries[0].data.name for study in found if study.summaries), "")
    texts = sheets(found) | documents.as_latex(sections, data)
    texts["report.md"] = documents.as_markdown(sections)
    texts["report.html"] = documents.as_html(sections)
    files |= {name: text.encode(errors="backslashreplace") for name, text in texts.items()}
    save(files, out)
    warnings = [warning for study in found for warning in study.warnings]
    paths = [out / name for name in files]
    return Report(out / "report.html", documents.as_text(found), paths, warnings)


def _overview(found: list[Study], files: dict[str, bytes]) -> list[Section]:
    """The section that sets variants side by side, if there is anything to put in it."""
    section, axes = Section(None, "", tables.overview_tables(found)), numeric_axes(found)
    for axis in axes:
        namesakes = [other for other in axes if other.setting == axis.setting]
        prefix = f"{namesakes.index(axis) + 1}-{slug(axis.fixed)[-60:].strip('-')}-"
        for drawing in charts.axis_charts(axis):
            drawing = drawing._replace(title=f"{drawing.title}; {axis.title}")
            picture = _picture(drawing, prefix * (len(namesakes) > 1), found[0].options, files)
            section.pictures.append(picture)
    return [section] if section.tables or section.pictures else []


def _picture(
    drawing: canvas.Drawing, prefix: str, options: ReportOptions, files: dict[str, bytes]
) -> Picture:
    """Adds its files to `files`."""
    path, formats = f"figures/{prefix}{slug(drawing.name)}", canvas.rendered(drawing.figure)
    files.update({f"{path}.{kind}": content for kind, content in formats.items()})
    wide = drawing.figure.get_figwidth() > options.width
    return Picture(drawing.name, path, drawing.title, drawing.caption, wide, formats["png"])
