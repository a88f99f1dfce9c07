"""Writes the tables, the figures and the page for a sweep or for some runs."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from matplotlib.figure import Figure

from p2prec.results.reporting import canvas, charts, network
from p2prec.results.reporting.documents import Section, as_text, documents
from p2prec.results.reporting.finding import find_runs
from p2prec.results.reporting.saving import save
from p2prec.results.reporting.sheets import sheets
from p2prec.results.reporting.study import Study, studies
from p2prec.results.reporting.tables import main_tables


@dataclass(frozen=True)
class Report:
    page: Path
    text: str = field(repr=False)
    """The main tables, for a terminal."""

    files: list[Path] = field(repr=False)


def report(folder: str | os.PathLike, out: str | os.PathLike | None = None) -> Report:
    """Report on a sweep folder, a run folder, or a folder of those. No plug-in is loaded.

    The files go to `out`, by default `folder/report`, and replace an earlier report's.
    """
    found = studies(find_runs(Path(folder)))
    out = Path(folder, "report") if out is None else Path(out)
    files, sections = dict[str, bytes](), []
    with canvas.styled():
        for number, study in enumerate(found, 1):
            slug = re.sub(r"\W+", "-", study.variant, flags=re.ASCII)[-60:].strip("-")
            prefix = f"figures/{number}-{slug}-" if len(found) > 1 else "figures/"
            section = Section(study, prefix, {}, network.scenes(study))
            for name, figure in _figures(study, section.scenes):
                formats = canvas.rendered(figure)
                files |= {f"{prefix}{name}.{kind}": content for kind, content in formats.items()}
                section.pictures[name] = formats["png"]
            sections.append(section)
    texts = sheets(found) | documents(sections)
    files |= {name: text.encode(errors="backslashreplace") for name, text in texts.items()}
    save(files, out)
    return Report(out / "report.html", as_text(found), [out / name for name in files])


def _figures(study: Study, scenes: list[network.Scene]) -> Iterator[tuple[str, Figure]]:
    for table in main_tables(study):
        yield f"heat-map-{study.role(table.measure)}", charts.heat_map(study, table)
    if len(study.headline) == 2:
        yield "accuracy-exposure", charts.trade_off(study)
    if any(run.rounds for run in study.runs):
        for measure in study.headline:
            yield f"curves-{study.role(measure)}", charts.curves(study, measure)
    if scenes:
        yield "spread", network.spread_figure(study, scenes)
