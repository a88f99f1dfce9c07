"""The neighbour graph of each attacked cell, laid out, and the poison's way through it."""

from __future__ import annotations

from typing import NamedTuple, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from pydantic import BaseModel, Field, NonNegativeInt, model_validator

from p2prec.errors import InputError
from p2prec.results.folder import RunFolder
from p2prec.results.reporting.canvas import FAINT, INK, new_figure, wrapped
from p2prec.results.reporting.embedding import embed, likeness
from p2prec.results.reporting.runs import NONE, Run, checked
from p2prec.results.reporting.study import Study

STATES = {
    "not reached": "#b4c0d0",
    "has had a poisoned message": "#f5b942",
    "is recommended a target": "#d7301f",
    "adversary": INK,
}
"""Of a peer, with its colour."""

_LINKS_DRAWN = 3
_MOST_FRAMES = 60


class _Node(BaseModel):
    user: str
    index: int
    adversary: bool
    reached: int | None
    senders: list[int]


class _Graph(BaseModel):
    nodes: list[_Node] = Field(min_length=1, max_length=2000)
    contacts: list[tuple[NonNegativeInt, NonNegativeInt, int]]
    exposed: dict[int, list[NonNegativeInt]] = Field(min_length=1)

    @model_validator(mode="after")
    def _refer_to_nodes(self) -> Self:
        places = [*(contact[:2] for contact in self.contacts), *self.exposed.values()]
        if any(max(some, default=0) >= len(self.nodes) for some in places):
            raise ValueError("it refers to a node that it lacks")
        return self


class Scene(NamedTuple):
    """One run. Peers are referred to by their position."""

    attack: str
    defense: str
    seed: int
    users: list[str]
    points: list[list[float]]
    links: list[tuple[int, int]]
    contacts: list[tuple[int, int, int]]
    """(adversary, peer, round) of the first poisoned message that a peer got from one drawn."""

    frames: dict[int, str]
    """By measured round: a digit for each peer, its place in `STATES`."""


def scenes(study: Study) -> list[Scene]:
    """Of each attacked cell's first seed. One seed has one layout, so that cells compare."""
    found, layouts = [], {}
    for cell in study.cells.values():
        run = min((r for r in cell.runs if r.summary), key=lambda r: r.seed, default=None)
        graph = _read(run) if run else None
        if run is None or graph is None:
            continue
        key = run.seed, *(node.index for node in graph.nodes)
        if key not in layouts:
            # The clean run comes first, where adversaries have not yet moved to their victims.
            layouts[key] = embed(likeness([[n.index, *n.senders] for n in graph.nodes]))
        if run.attack != NONE:
            found.append(_scene(run, graph, layouts[key]))
    return found


def _read(run: Run) -> _Graph | None:
    """None if there is none to draw. The run's figures stand without it."""
    try:
        content = RunFolder(run.folder).graph()
        return None if content is None else checked(_Graph, content, run.folder / "graph.json")
    except InputError:
        return None


def _scene(run: Run, graph: _Graph, points: np.ndarray) -> Scene:
    place = {node.index: position for position, node in enumerate(graph.nodes)}
    distances = np.linalg.norm(points[:, None] - points, axis=2).tolist()
    links = set()
    for own, node in enumerate(graph.nodes):
        senders = [place[sender] for sender in node.senders if sender in place]
        for other in sorted(senders, key=distances[own].__getitem__)[:_LINKS_DRAWN]:
            links.add((min(own, other), max(own, other)))
    first = {contact[1]: contact for contact in sorted(graph.contacts, key=lambda c: -c[2])}
    rounds, frames = sorted(graph.exposed), {}
    reached = np.array([node.reached or np.inf for node in graph.nodes])
    for at in rounds[:: -1 - (len(rounds) - 1) // _MOST_FRAMES][::-1]:
        states = (reached <= at).astype(int)
        states[graph.exposed[at]] = 2
        states[[node.adversary for node in graph.nodes]] = 3
        frames[at] = "".join(map(str, states.tolist()))
    users, places = [node.user for node in graph.nodes], points.astype(float).round(3).tolist()
    drawn = sorted(links), list(first.values()), frames
    return Scene(run.attack, run.defense, run.seed, users, places, *drawn)


def spread_figure(study: Study, ranked: list[Scene]) -> Figure:
    """The first scene, and below it the same attack under the defense that holds it best."""
    defended = [s for s in ranked[1:] if s.attack == ranked[0].attack and s.defense != NONE]
    chosen = [ranked[0], *defended[-1:]]
    rounds = list(chosen[0].frames)
    columns = min(len(rounds), 3)
    subject = f"Spread of {study.attack_label(chosen[0].attack)}, seed {chosen[0].seed}"
    figure = new_figure(study, subject, max(3.2 * columns, 7), 0.8 + 3 * len(chosen))
    rows = figure.subplots(len(chosen), columns, squeeze=False)
    for panels, scene in zip(rows, chosen, strict=True):
        rounds = list(scene.frames)
        shown = [rounds[0], rounds[max(len(rounds) // 3, 1) % len(rounds)], rounds[-1]]
        for axes, at in zip(panels, dict.fromkeys(shown), strict=False):
            _draw(axes, scene, at)
            axes.set_title(wrapped(f"{study.defense_label(scene.defense)}, round {at}", 38))
    keys = [
        Line2D([], [], ls="", marker="D" if state == "adversary" else "o", color=colour)
        for state, colour in STATES.items()
    ]
    figure.legend(keys, list(STATES), loc="outside lower center", ncols=len(keys))
    return figure


def by_harm(study: Study, found: list[Scene]) -> list[Scene]:
    """Undefended scenes first, and among equals the most harmful."""

    def rank(scene: Scene) -> tuple[bool, float]:
        measure = (study.headline or [study.accuracy])[0]
        estimate = study.cells[scene.attack, scene.defense].estimate(measure)
        return scene.defense != NONE, -study.harm(measure, estimate) if estimate else 0

    return sorted(found, key=rank)


def _draw(axes: Axes, scene: Scene, at: int) -> None:
    points, states = np.array(scene.points), np.array(list(map(int, scene.frames[at])))
    colours = np.array(list(STATES.values()))
    paths = [contact[:2] for contact in scene.contacts if contact[2] <= at]
    for pairs, colour, alpha in (scene.links, FAINT, 1), (paths, colours[1], 0.3):
        lines = [points[list(pair)] for pair in pairs]
        axes.add_collection(LineCollection(lines, color=colour, lw=0.5, alpha=alpha, zorder=0))
    for kept, marker, size in (states < 3, "o", 16), (states == 3, "D", 30):
        x, y = points[kept].T
        axes.scatter(x, y, s=size, c=colours[states[kept]], marker=marker, lw=0.4, ec="white")
    axes.set(xticks=[], yticks=[], frame_on=False)
