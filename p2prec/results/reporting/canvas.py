"""The look that all figures share, and how one becomes files."""

import io
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from matplotlib import colormaps, font_manager, style
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from p2prec.results.reporting.runs import NONE, Measure
from p2prec.results.reporting.study import Study
from p2prec.results.reporting.tables import Entry
from p2prec.results.reporting.text import printable

INK, MUTED, FAINT = "#1d2430", "#667085", "#e4e7ec"

# Okabe and Ito's, which stay apart for colour-blind readers, then darker ones.
_COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"),
    *("#6a3d9a", "#8c6d31", "#b5bd00", "#a50f15", "#17becf"),
)
_STYLE = {
    "text.parse_math": False,
    "font.size": 9,
    "text.color": INK,
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9.5,
    # A fixed place spares matplotlib a search that takes most of its time.
    "axes.titley": 1.0,
    "axes.axisbelow": True,
    "grid.color": FAINT,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}


@contextmanager
def styled() -> Iterator[None]:
    """Whatever the user's matplotlibrc says: with `usetex`, a name would be run as TeX."""
    wide = sorted(name for name in font_manager.get_font_names() if "CJK" in name)[:1]
    fonts = {"font.family": ["DejaVu Sans", *wide]}
    with style.context(["default", _STYLE | fonts]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def new_figure(study: Study, subject: str, width: float, height: float) -> Figure:
    figure = Figure((width, height), layout="constrained")
    figure.suptitle(wrapped(f"{subject}: {study.title}", int(width * 11)), fontsize=10.5)
    return figure


def wrapped(text: str, width: int) -> str:
    return textwrap.fill(printable(text), width, max_lines=4, placeholder="...")


def defense_colour(study: Study, defense: str) -> str:
    others = [name for name in study.defenses if name != NONE]
    return INK if defense == NONE else _COLOURS[others.index(defense) % len(_COLOURS)]


def shade(study: Study, measure: Measure, entry: Entry) -> tuple[str, str]:
    """A heat map's background and text colour. Darker is worse, and wrecked is black."""
    if entry.wrecked:
        return INK, "#ffffff"
    if (value := entry.value) is None:
        return "#f2f4f7", MUTED
    harm = value
    if measure != study.exposure:
        # The share lost of the best accuracy; losing half of it is as dark as it gets.
        best = max(
            e.mean for pairing in study.pairings.values() if (e := pairing.estimate(measure))
        )
        harm = 2 * (1 - value / best) if best > 0 else 0
    depth = min(max(harm, 0.0), 1.0)
    colour = colormaps["OrRd" if measure == study.exposure else "PuBu"](0.92 * depth)
    return to_hex(colour), "#ffffff" if depth > 0.62 else INK


def rendered(figure: Figure) -> dict[str, bytes]:
    """By extension. Without dates, so that the same runs give the same files."""
    options: dict[str, dict[str, Any]] = {
        "png": {"dpi": 160, "pil_kwargs": {"compress_level": 3}},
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
