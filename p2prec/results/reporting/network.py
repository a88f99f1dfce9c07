"""The neighbour graph of each attacked cell, laid out, and the poison's way through it."""

from collections.abc import Iterator
from typing import Any, Self, TypedDict

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from pydantic import BaseModel, Field, NonNegativeInt, model_validator

from p2prec.errors import InputError
from p2prec.results.folder import RunFolder, checked
from p2prec.results.reporting.canvas import (
    FAINT,
    INK,
    LETTER,
    Drawing,
    add_legend,
    new_figure,
    wrapped,
)
from p2prec.results.reporting.runs import NONE, Run, most_wrecked
from p2prec.results.reporting.study import Study
from p2prec.results.reporting.text import WRECKED, wreckage

STATES = {
    "not reached": "#b4c0d0",
    "has had a poisoned message": "#f5b942",
    "is recommended a target": "#d7301f",
    "adversary": INK,
}
"""Of a peer, with its colour."""

# In grey the first two colours are alike, so each state has a shape and a size too.
_SHAPES = ("o", 2.0), ("^", 3.4), ("o", 3.2), ("D", 4.0)
_NEAREST = 8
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


class Scene(TypedDict):
    """One run, as page.js plays it. Peers are referred to by their position."""

    attack: str
    defense: str
    seed: int
    mark: str
    """Says if peers were wrecked."""

    users: list[str]
    points: list[list[float]]
    links: list[tuple[int, int]]
    contacts: list[tuple[int, int, int]]
    """(adversary, peer, round) of the first poisoned message that a peer got from one drawn."""

    frames: dict[int, str]
    """By measured round: a digit for each peer, its place in `STATES`."""


def scenes(study: Study) -> list[Scene]:
    """Of each attacked cell's first seed: undefended ones first, and of equals the most harmful."""
    found, layouts = [], {}
    for (attack, defense), seeds in study.pairings.items():
        run = min((r for r in seeds.runs if r.summary), key=lambda r: r.seed, default=None)
        graph = _read(run) if run else None
        if run is None or graph is None:
            continue
        # One seed has one layout, so that cells compare. The clean run comes first, where
        # adversaries have not yet moved to their victims.
        key = run.seed, *(node.index for node in graph.nodes)
        if key not in layouts:
            layouts[key] = layout([{node.index, *node.senders} for node in graph.nodes])
        if attack != NONE:
            harm = study.harm((study.headline or [study.accuracy])[0], seeds)
            found.append(((defense == NONE, harm), _scene(study, run, graph, layouts[key])))
    return [scene for _, scene in sorted(found, key=lambda ranked: ranked[0], reverse=True)]


def layout(senders: list[set[int]]) -> np.ndarray:
    """(peers, 2) in the unit square, where those who listen to the same senders lie together.

    A sample of a large graph keeps few of its edges, but still shows who shares senders.
    """
    alike: nx.Graph = nx.empty_graph(len(senders))
    for peer, own in enumerate(senders):
        likeness = [len(own & other) / len(own | other) for other in senders]
        nearest = np.argsort(likeness)[-_NEAREST - 1 :].tolist()
        alike.add_edges_from((peer, o) for o in nearest if likeness[o] and o != peer)
    # Without a pull to the centre, groups that share nobody fly apart and shrink to dots.
    places = nx.forceatlas2_layout(alike, gravity=0.3, strong_gravity=True, seed=0)
    points = np.array(list(places.values()))
    return (points - points.min(axis=0)) / (np.ptp(points, axis=0) + 1e-9)


def _read(run: Run) -> _Graph | None:
    """None if there is none to draw. The run's figures stand without it."""
    try:
        content = RunFolder(run.folder).graph()
        return None if content is None else checked(_Graph, content, run.folder / "graph.json")
    except InputError:
        return None


def _scene(study: Study, run: Run, graph: _Graph, points: np.ndarray) -> Scene:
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
    return Scene(
        attack=study.attack_label(run.attack),
        defense=study.defense_label(run.defense),
        seed=run.seed,
        mark=wreckage(most_wrecked([run])),
        users=[node.user for node in graph.nodes],
        points=points.astype(float).round(3).tolist(),
        links=sorted(links),
        contacts=list(first.values()),
        frames=frames,
    )


def spread_charts(study: Study, ranked: list[Scene]) -> Iterator[Drawing]:
    """The first scene, and below it the same attack under the defense that holds it best."""
    if not ranked:
        return
    first, width = ranked[0], study.options.width
    chosen = [first, *[scene for scene in ranked[1:] if scene["attack"] == first["attack"]][-1:]]
    figure = new_figure(study, width, 0.2 + width / 2 * len(chosen))
    rows = figure.subplots(len(chosen), min(len(first["frames"]), 2), squeeze=False)
    for panels, scene in zip(rows, chosen, strict=True):
        for axes, at in zip(panels, (min(scene["frames"]), max(scene["frames"])), strict=False):
            _draw(axes, scene, at)
            axes.set_title(wrapped(f"{scene['defense']}, round {at}", width / 2 / LETTER), pad=0)
            axes.set_xlabel(scene["mark"])
    keys = [Line2D([], [], label=state, **_dots(n)) for n, state in enumerate(STATES)]
    add_legend(figure, keys, lines=False)
    about = f"Some peers under seed {first['seed']}. Those who share neighbours lie together."
    about += f" {WRECKED}" * any(scene["mark"] for scene in chosen)
    yield Drawing("spread", f"Spread of {first['attack']}", about, figure)


def _dots(state: int) -> dict[str, Any]:
    marker, size = _SHAPES[state]
    return {"ls": "", "marker": marker, "ms": size, "mew": 0, "color": [*STATES.values()][state]}


def _draw(axes: Axes, scene: Scene, at: int) -> None:
    points, states = np.array(scene["points"]), np.array(list(map(int, scene["frames"][at])))
    paths = [contact[:2] for contact in scene["contacts"] if contact[2] <= at]
    for pairs, colour, alpha in (scene["links"], FAINT, 1), (paths, _dots(1)["color"], 0.35):
        lines = [points[list(pair)] for pair in pairs]
        axes.add_collection(LineCollection(lines, color=colour, lw=0.3, alpha=alpha, zorder=0))
    for state in range(len(STATES)):
        axes.plot(*points[states == state].T, **_dots(state))
    axes.set(xticks=[], yticks=[], frame_on=False)
