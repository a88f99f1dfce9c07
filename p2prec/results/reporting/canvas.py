"""The look that all figures share, and how one becomes files.

Figures are drawn at the size at which a paper prints them. Colour is never the only difference
between two lines, and a caption stands in place of a title.
"""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from matplotlib import colormaps, font_manager, style
from matplotlib.artist import Artist
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from p2prec.results.reporting.study import Study
from p2prec.results.reporting.tables import Entry, ReportTable
from p2prec.results.reporting.text import printable

INK, MUTED, FAINT = "#1d2430", "#667085", "#e4e7ec"
LETTER = 0.058
"""The width of one, in inches."""

# Okabe and Ito's, which stay apart for colour-blind readers, then darker ones.
_COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"),
    *("#6a3d9a", "#8c6d31", "#b5bd00", "#a50f15", "#17becf"),
)
_MARKERS = "s^DvP<X>p*hd"
_DASHES = (4, 1.5), (1, 1), (5, 1.2, 1, 1.2), (2, 2.5), (7, 1.5)
_STYLE = {
    "text.parse_math": False,
    "text.color": INK,
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.labelsize": "medium",
    # A fixed place spares matplotlib a search that takes most of its time.
    "axes.titley": 1.0,
    "axes.axisbelow": True,
    "grid.color": FAINT,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}


class Drawing(NamedTuple):
    name: str
    title: str
    caption: str
    figure: Figure


@contextmanager
def styled(font_size: float = 7) -> Iterator[None]:
    """Whatever the user's matplotlibrc says: with `usetex`, a name would be run as TeX."""
    wide = sorted(name for name in font_manager.get_font_names() if "CJK" in name)[:1]
    fonts = {"font.family": ["DejaVu Sans", *wide], "font.size": font_size}
    fonts["axes.titlesize"] = font_size + 0.5
    with style.context(["default", _STYLE | fonts]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def new_figure(study: Study, width: float, height: float) -> Figure:
    figure = Figure((width, height), layout="constrained")
    if study.synthetic:
        # Made-up data must not pass for real, even without its caption. The label keeps it room.
        figure.supxlabel(" ")
        figure.text(0.995, 0.04 / height, "synthetic data", color=MUTED, size=6, ha="right")
    return figure


def add_legend(figure: Figure, keys: Sequence[Artist], lines: bool = True) -> None:
    """Above the panels, in as many columns as fit. The figure grows to hold it."""
    width, height = figure.get_size_inches()
    labels = [wrapped(str(key.get_label()), 7 * width) for key in keys]
    handle = 2.6 if lines else 0.8
    longest = max(len(line) for label in labels for line in label.split("\n"))
    rows = -(-len(keys) // max(int(width / (0.1 * handle + 0.12 + 0.9 * LETTER * longest)), 1))
    figure.set_size_inches(width, height + 0.14 * rows + 0.1 * "".join(labels).count("\n"))
    spacing = {"columnspacing": 1, "handletextpad": 0.4, "handlelength": handle, "borderpad": 0}
    figure.legend(keys, labels, loc="outside upper center", ncols=-(-len(keys) // rows), **spacing)


def wrapped(text: str, width: float) -> str:
    return textwrap.fill(printable(text), max(int(width), 6), max_lines=4, placeholder="...")


def look(place: int | None) -> dict[str, Any]:
    """Of the line at `place` among its kind. None is that of no attack or no defense."""
    if place is None:
        # The wider line still shows under that of a defense that changes nothing.
        return {"color": INK, "marker": "o", "lw": 1.5, "ms": 5.2}
    return {
        "color": _COLOURS[place % len(_COLOURS)],
        "marker": _MARKERS[place % len(_MARKERS)],
        "ls": (0, _DASHES[place % len(_DASHES)]),
        **{"lw": 1.0, "ms": 3.6, "mew": 0.9, "mfc": "white" if place % 2 == 0 else None},
    }


def shades(study: Study, table: ReportTable) -> list[list[tuple[str, str]]]:
    """Each entry's background and text colour. Darker is worse, and wrecked is black."""
    exposure = table.measure == study.exposure
    best = max((estimate.mean for estimate in table.estimates), default=0)

    def shade(entry: Entry) -> tuple[str, str]:
        if entry.estimate is None:
            return "#f2f4f7", MUTED
        if entry.wrecked:
            return INK, "#ffffff"
        harm = entry.estimate.mean
        if not exposure:
            # The share lost of the best accuracy; losing half of it is as dark as it gets.
            harm = 2 * (1 - harm / best) if best > 0 else 0
        depth = min(max(harm, 0.0), 1.0)
        colour = colormaps["OrRd" if exposure else "PuBu"](0.92 * depth)
        return to_hex(colour), "#ffffff" if depth > 0.62 else INK

    return [list(map(shade, row)) for row in table.rows]


def rendered(figure: Figure, dpi: int = 300) -> dict[str, bytes]:
    """By extension. Without dates, so that the same runs give the same files."""
    options: dict[str, dict[str, Any]] = {
        "png": {"dpi": dpi, "pil_kwargs": {"compress_level": 3}},
        "pdf": {"metadata": {"CreationDate": None}},
    }
    # Laid out once: left to `savefig`, each file would cost a further drawing.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    files = {}
    for extension, chosen in options.items():
        figure.savefig(buffer := io.BytesIO(), format=extension, **chosen)
        files[extension] = buffer.getvalue()
    return files
