"""The heat map, accuracy against exposure, and the curves by round."""

import math
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from p2prec.results.reporting.canvas import INK, MUTED, defense_colour, new_figure, shade, wrapped
from p2prec.results.reporting.runs import NONE, Measure, most_wrecked
from p2prec.results.reporting.study import Study
from p2prec.results.reporting.tables import ReportTable, measure_title
from p2prec.results.reporting.text import wreckage

_MARKERS = "s^DvP<X>ph*d8H"
_MOST_COLUMNS = 4


def heat_map(study: Study, table: ReportTable) -> Figure:
    assert table.measure is not None
    rows, columns = len(table.rows), len(table.header) - 1
    width = max(1.5 + 1.45 * columns, 5)
    figure = new_figure(study, table.title, width, 1.4 + 0.58 * rows)
    figure.supxlabel(wrapped(table.caption, int(width * 13)), size=8, color=MUTED)
    axes, colours = figure.subplots(), np.zeros((rows, columns, 3))
    for y, row in enumerate(table.rows):
        for x, entry in enumerate(row[1:]):
            background, ink = shade(study, table.measure, entry)
            colours[y, x] = to_rgb(background)
            text = f"{entry.text}\n{wrapped(entry.remarks, 22)}".strip()
            axes.text(x + 0.5, y + 0.5, text, color=ink, size=8, ha="center", va="center")
    axes.pcolormesh(colours, edgecolors="white", linewidth=2)
    if table.footer:
        axes.axhline(rows - table.footer, color=INK, linewidth=1)
    axes.set_xticks(np.arange(columns) + 0.5, [wrapped(name, 18) for name in table.header[1:]])
    axes.set_yticks(np.arange(rows) + 0.5, [wrapped(row[0].text, 20) for row in table.rows])
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    axes.invert_yaxis()
    return figure


def trade_off(study: Study) -> Figure:
    entries = len(study.attacks) + len(study.defenses) + 1
    figure = new_figure(study, "Accuracy against exposure", 8.5, max(4.4, 1 + 0.23 * entries))
    axes = figure.subplots()
    attacks = [attack for attack in study.attacks if attack != NONE]
    markers = {NONE: "o"} | {a: _MARKERS[i % len(_MARKERS)] for i, a in enumerate(attacks)}
    points = []
    for (attack, defense), pairing in study.pairings.items():
        x, y = pairing.estimate(study.exposure), pairing.estimate(study.accuracy)
        if x and y:
            colour = defense_colour(study, defense)
            face = "white" if attack == NONE else colour
            axes.plot(x.mean, y.mean, markers[attack], color=colour, mfc=face, ms=7, zorder=3)
            points.append((x, y, colour))
            _mark(axes, x.mean, y.mean, x.wrecked)
    keys = _defense_keys(study) + _popular_line(study, axes, study.accuracy)
    # Fixed before the bars are drawn: over few seeds they can run far past what a share can be.
    axes.margins(0.08, 0.15)
    right = max(axes.get_xlim()[1], 0.05)
    axes.set(xlim=(-0.04 * right, right), ylim=axes.get_ylim())
    for x, y, colour in points:
        axes.errorbar(x.mean, y.mean, yerr=y.margin, xerr=x.margin, c=colour, lw=0.8, alpha=0.3)
    axes.set_xlabel(f"{measure_title(study, study.exposure)}, lower is better")
    axes.set_ylabel(f"{measure_title(study, study.accuracy)}, higher is better")
    axes.grid()
    for attack in study.attacks:
        label, face = wrapped(study.attack_label(attack), 28), "white" if attack == NONE else MUTED
        keys.append(Line2D([], [], ls="", marker=markers[attack], c=MUTED, mfc=face, label=label))
    figure.legend(keys, [str(key.get_label()) for key in keys], loc="outside right center")
    return figure


def curves(study: Study, measure: Measure) -> Figure:
    """A panel for each attack, with a line for each defense."""
    rows = math.ceil(len(study.attacks) / _MOST_COLUMNS)
    columns = math.ceil(len(study.attacks) / rows)
    validating = any(record.validation for run in study.runs for record in run.rounds)
    on_validation = validating and measure == study.accuracy
    subject = f"{measure_title(study, measure)} by round{', on validation items' * on_validation}"
    keys = _defense_keys(study)
    height = max(0.7 + 2.1 * rows, 1 + 0.23 * len(keys))
    figure = new_figure(study, subject, max(1.9 + 2.2 * columns, 7), height)
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    popular = []
    for axes, attack in zip(panels, study.attacks, strict=False):
        for defense in study.defenses:
            pairing = study.pairings[attack, defense]
            _line(axes, study, defense, curve := pairing.curve(measure.name))
            if curve:
                _mark(axes, max(curve), fmean(curve[max(curve)]), most_wrecked(pairing.runs))
        if measure == study.accuracy and not validating:
            popular = _popular_line(study, axes, measure)
        axes.set_title(wrapped(study.attack_label(attack), 26))
        axes.set(xlabel="round", xlim=(0, study.summaries[0].rounds * 1.02))
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5]))
        axes.grid(axis="y")
    for axes in panels[len(study.attacks) :]:
        axes.set_visible(False)
    for axes in panels[::columns]:
        axes.set_ylabel(measure.name)
    top = max(panels[0].get_ylim()[1], 0.01)
    panels[0].set_ylim(-0.03 * top, top)
    keys += popular
    figure.legend(keys, [str(key.get_label()) for key in keys], loc="outside right center")
    return figure


def _line(axes: Axes, study: Study, defense: str, curve: dict[int, list[float]]) -> None:
    """The band is the seeds' range: an interval over a few of them would fill the panel."""
    rounds, colour = list(curve), defense_colour(study, defense)
    means, lows, highs = np.reshape([(fmean(v), min(v), max(v)) for v in curve.values()], (-1, 3)).T
    # The wider line still shows under that of a defense that changes nothing.
    width = 2.8 if defense == NONE else 1.4
    axes.plot(rounds, means, color=colour, lw=width, marker="o" if len(curve) == 1 else "")
    if (lows < highs).any():
        axes.fill_between(rounds, lows, highs, color=colour, alpha=0.1, linewidth=0)


def _mark(axes: Axes, x: float, y: float, wrecked: int | None) -> None:
    if wrecked:
        axes.annotate(wreckage(wrecked), (x, y), (0, 6), textcoords="offset points", ha="center")


def _defense_keys(study: Study) -> list[Line2D]:
    return [
        Line2D([], [], c=defense_colour(study, d), lw=3, label=wrapped(study.defense_label(d), 28))
        for d in study.defenses
    ]


def _popular_line(study: Study, axes: Axes, measure: Measure) -> list[Line2D]:
    popular = study.popular(measure)
    if popular is None:
        return []
    return [axes.axhline(popular.mean, color=MUTED, ls="--", lw=1, label="most popular")]
