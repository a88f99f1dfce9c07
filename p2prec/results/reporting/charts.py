"""The heat maps, accuracy against exposure, and curves by round and over an axis of the grid."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator

from p2prec.results.reporting import canvas
from p2prec.results.reporting.canvas import INK, LETTER, MUTED, Drawing, wrapped
from p2prec.results.reporting.runs import NONE, Measure, most_wrecked
from p2prec.results.reporting.statistics import Estimate
from p2prec.results.reporting.study import Axis, Study
from p2prec.results.reporting.tables import ReportTable, basis, main_tables
from p2prec.results.reporting.text import wreckage

_CROSS: dict[str, Any] = {"marker": "x", "color": "#b42318", "ms": 8, "mew": 1.2, "ls": ""}
_PANEL = 0.95
"""The least width of one, in inches."""

_MOST_ROWS = 3
"""Of panels in one column; more take the page's width."""


class _Line(NamedTuple):
    """An attack against a defense, in its panel."""

    axes: Axes
    key: tuple[str, str]
    look: dict[str, Any]


class _Panels:
    """One for each attack, with a line for each defense. With one defense, attacks are lines."""

    def __init__(self, studies: list[Study], with_clean: bool) -> None:
        self._study = study = studies[0]
        self._wrecked: dict[str, set[int]] = defaultdict(set)
        attacks = list(dict.fromkeys(attack for each in studies for attack in each.attacks))
        defenses = list(dict.fromkeys(defense for each in studies for defense in each.defenses))
        by_attack = len(defenses) == 1
        names, label = (
            (attacks, study.attack_label) if by_attack else (defenses, study.defense_label)
        )
        methods = [name for name in names if name != NONE]
        looks = {name: canvas.look(None if name == NONE else methods.index(name)) for name in names}
        self.keys: list[Artist] = [Line2D([], [], label=label(n), **looks[n]) for n in names]
        if by_attack:
            self._lay_out(study, [study.defense_label(defenses[0])])
            self.lines = [_Line(self.axes[0], (a, defenses[0]), looks[a]) for a in attacks]
            return
        attacks = [attack for attack in attacks if with_clean or attack != NONE] or attacks
        self._lay_out(study, list(map(study.attack_label, attacks)))
        self.lines = [
            _Line(axes, (attack, defense), looks[defense])
            for axes, attack in zip(self.axes, attacks, strict=True)
            for defense in defenses
        ]

    def _lay_out(self, study: Study, titles: list[str]) -> None:
        for width in study.options.width, study.options.page_width:
            rows = math.ceil(len(titles) / int((width - 0.4) / _PANEL))
            if rows <= _MOST_ROWS:
                break
        columns = math.ceil(len(titles) / rows)
        self.width = each = (width - 0.4) / columns
        self.figure = canvas.new_figure(study, width, 0.4 + rows * min(0.5 + 0.75 * each, 1.7))
        grid = self.figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
        self.axes: list[Axes] = list(grid[: len(titles)])
        for axes in grid[len(titles) :]:
            axes.remove()
        for axes, title in zip(self.axes, titles, strict=True):
            axes.set_title(wrapped(title, each / LETTER - 2), pad=3)
            axes.tick_params(length=2, pad=2, labelsize=6.5)
            axes.grid(axis="y", lw=0.5)
        for axes in self.axes[-columns:]:
            axes.tick_params(labelbottom=True)
        grid[0].yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5]))

    def mark(self, line: _Line, x: float, y: float, wrecked: int | None) -> None:
        """Crosses out a point that counts wrecked peers. The legend says how many."""
        if wrecked:
            line.axes.plot(x, y, zorder=5, clip_on=False, **_CROSS)
            self._wrecked[self._study.attack_label(line.key[0])].add(wrecked)

    def popular(self, points: dict[float, Estimate | None]) -> None:
        """The most-popular ranker's score, by x. One point is drawn as a level."""
        if not (means := {x: estimate.mean for x, estimate in points.items() if estimate}):
            return
        look: dict[str, Any] = {"color": MUTED, "lw": 0.6, "label": "most popular"}
        self.keys.append(Line2D([], [], **look))
        for axes in self.axes:
            if len(means) == 1:
                axes.axhline(*means.values(), **look)
            else:
                axes.plot(list(means), list(means.values()), **look)

    def start_at_zero(self) -> None:
        """Or an exposure of 0.001 would fill the panel."""
        top = max(self.axes[0].get_ylim()[1], 0.05)
        self.axes[0].set_ylim(-0.04 * top, top)

    def finished(self, x: str, y: str) -> Figure:
        self.figure.supxlabel(wrapped(x, 32))
        self.figure.supylabel(wrapped(y, 26), ha="left", multialignment="center")
        for attack, counts in self._wrecked.items():
            label = f"{'up to ' * (len(counts) > 1)}{wreckage(max(counts))} by {attack}"
            self.keys.append(Line2D([], [], label=label, **_CROSS))
        canvas.add_legend(self.figure, self.keys)
        return self.figure


def study_charts(study: Study) -> Iterator[Drawing]:
    for table in main_tables(study):
        yield heat_map(study, table)
    if len(study.headline) == 2:
        yield trade_off(study)
    for measure in study.headline:
        if any(pairing.curve(measure.name) for pairing in study.pairings.values()):
            yield by_round(study, measure)


def axis_charts(axis: Axis) -> Iterator[Drawing]:
    first = next(iter(axis.studies.values()))
    for role in map(first.role, first.headline):
        yield over_axis(axis, role)


def heat_map(study: Study, table: ReportTable) -> Drawing:
    options, columns = study.options, len(table.header) - 1
    width = options.width if 0.8 + 0.6 * columns <= options.width else options.page_width
    # Past what a page holds, legible numbers matter more than the width.
    width = max(width, 0.8 + 0.45 * columns)
    letters = (width - 0.8) / columns / LETTER
    texts = [
        [
            "\n".join(
                wrapped(part.strip(), 1.15 * letters)
                for part in (e.text, e.spread, table.remarks(e))
                if part
            )
            for e in row[1:]
        ]
        for row in table.rows
    ]
    heights = [0.1 + 0.1 * max(2, *(text.count("\n") + 1 for text in row)) for row in texts]
    edges = np.cumsum([0, *heights])
    middles = edges[:-1] + np.diff(edges) / 2
    figure = canvas.new_figure(study, width, 0.4 + edges[-1])
    axes, shades = figure.subplots(), [row[1:] for row in canvas.shades(study, table)]
    for y, row, colours in zip(middles, texts, shades, strict=True):
        for x, (text, (_, ink)) in enumerate(zip(row, colours, strict=True)):
            axes.text(x + 0.5, y, text, color=ink, size=6, ha="center", va="center")
    backgrounds = [[to_rgb(background) for background, _ in row] for row in shades]
    axes.pcolormesh(range(columns + 1), edges, backgrounds, edgecolors="white", linewidth=1)
    if table.footer:
        axes.axhline(edges[-1 - table.footer], color=INK, linewidth=0.8)
    names, slant = [wrapped(name, letters) for name in table.header[1:]], dict[str, Any]()
    if any(len(word) > letters for name in table.header[1:] for word in re.split("[ -]", name)):
        names = [wrapped(name, 24) for name in table.header[1:]]
        slant = {"rotation": 25, "ha": "left", "rotation_mode": "anchor"}
        figure.set_figheight(figure.get_figheight() + 0.3)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.set_xticks(np.arange(columns) + 0.5, names, **slant)
    axes.set_yticks(middles, [wrapped(row[0].text, 13) for row in table.rows])
    axes.spines[:].set_visible(False)
    axes.invert_yaxis()
    return Drawing(
        f"heat-map-{table.name}", table.title, f"Darker is worse. {table.caption}", figure
    )


def trade_off(study: Study) -> Drawing:
    panels, options, points = _Panels([study], with_clean=True), study.options, []
    for line in panels.lines:
        pairing = study.pairings[line.key]
        x, y = pairing.estimate(study.exposure), pairing.estimate(study.accuracy)
        if x and y:
            look: dict[str, Any] = line.look | {"ls": "", "elinewidth": 0.5}
            line.axes.errorbar(x.mean, y.mean, _bars(study, [y]), _bars(study, [x]), **look)
            panels.mark(line, x.mean, y.mean, x.wrecked)
            points.append(x)
    right = max(panels.axes[0].get_xlim()[1], 0.05)
    panels.axes[0].set_xlim(-0.08 * right, right)
    panels.axes[0].xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5]))
    for key in panels.keys:
        key.set(linestyle="")
    panels.popular({0: study.popular(study.accuracy)})
    figure = panels.finished(
        *(options.metric_label(m.name) for m in (study.exposure, study.accuracy))
    )
    about = f"The top left is best. {basis(points, options.spread_words)}"
    return Drawing("accuracy-exposure", "Accuracy against exposure", about, figure)


def by_round(study: Study, measure: Measure) -> Drawing:
    panels, estimates = _Panels([study], with_clean=measure == study.accuracy), []
    panels.axes[0].set_xlim(0, study.summaries[0].rounds * 1.05)
    for place, line in enumerate(panels.lines):
        pairing = study.pairings[line.key]
        if curve := pairing.curve(measure.name):
            means, lows, highs = np.array([(fmean(v), min(v), max(v)) for v in curve.values()]).T
            # A few markers on each line, and not where the others have theirs.
            every = math.ceil(len(curve) / 4)
            line.axes.plot(list(curve), means, markevery=(place % every, every), **line.look)
            line.axes.fill_between(
                list(curve), lows, highs, color=line.look["color"], alpha=0.1, lw=0
            )
            panels.mark(line, max(curve), means[-1], most_wrecked(pairing.runs))
            estimates.append(pairing.estimate(measure))
    validating = any(record.validation for run in study.runs for record in run.rounds)
    if measure == study.exposure:
        panels.start_at_zero()
    elif not validating:
        panels.popular({0: study.popular(measure)})
    panels.axes[0].xaxis.set_major_locator(MaxNLocator(3, integer=True, steps=[1, 2, 3, 5]))
    figure = panels.finished("round", study.options.metric_label(measure.name))
    items = ", on validation items" * (validating and measure == study.accuracy)
    about = f"On a sample of the benign users{items}. "
    about += basis(list(filter(None, estimates)), "and range")
    return Drawing(
        f"curves-{study.role(measure)}", f"{study.heading(measure)} by round", about, figure
    )


def over_axis(axis: Axis, role: str) -> Drawing:
    studies, xs = list(axis.studies.values()), list(axis.studies)
    first, estimates = studies[0], []
    panels = _Panels(studies, with_clean=role == "accuracy")
    # The lists' length may be the axis, and then each study has a metric of its own.
    measures = {x: getattr(study, role) for x, study in axis.studies.items()}
    for line in panels.lines:
        points = {}
        for x, study in axis.studies.items():
            pairing = study.pairings.get(line.key)
            if pairing and (estimate := pairing.estimate(measures[x])):
                points[x] = estimate
                panels.mark(line, x, estimate.mean, estimate.wrecked)
        found = list(points.values())
        means, bars = [estimate.mean for estimate in found], _bars(first, found)
        line.axes.errorbar(list(points), means, bars, elinewidth=0.5, **line.look)
        estimates += found
    if role == "accuracy":
        panels.popular({x: study.popular(measures[x]) for x, study in axis.studies.items()})
    else:
        panels.start_at_zero()
    _scale(panels, xs)
    names = {first.options.metric_label(measure.name) for measure in measures.values()}
    metric = min(names) if len(names) == 1 else f"{min(names).partition('@')[0]}@k"
    setting = first.options.label(axis.setting)
    about = basis(estimates, first.options.spread_words)
    title = f"{role.title()} ({metric}) against {setting}"
    return Drawing(f"{role}-by-{axis.setting}", title, about, panels.finished(setting, metric))


def _scale(panels: _Panels, values: list[float]) -> None:
    """Ticks stand at the values that were run, as many as fit. A wide span is logarithmic."""
    axes, places = panels.axes[0], np.array(values)
    if values[0] > 0 and values[-1] >= 20 * values[0]:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
        places = np.log(places)
    axes.set_xmargin(0.1)
    inches = 0.75 * panels.width * (places - places[0]) / np.ptp(places)
    room, shown = LETTER * max(len(f"{value:g}") for value in values), [0]
    for place in range(1, len(values) - 1):
        if min(inches[place] - inches[shown[-1]], inches[-1] - inches[place]) > room:
            shown.append(place)
    ticks = [values[place] for place in (*shown, -1)]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])


def _bars(study: Study, estimates: list[Estimate]) -> np.ndarray:
    """(2, points): how far each error bar reaches below and above its mean."""
    reaches = [np.abs(np.subtract(study.options.bar(each), each.mean)) for each in estimates]
    return np.reshape(reaches, (-1, 2)).T
