"""One HTML page that holds its styles, script and pictures, and asks for nothing outside."""

from __future__ import annotations

from base64 import b64encode
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from p2prec.results.reporting import tables
from p2prec.results.reporting.canvas import shade
from p2prec.results.reporting.network import STATES, Scene
from p2prec.results.reporting.study import Study
from p2prec.version import __version__


class Section(NamedTuple):
    study: Study
    pictures: dict[str, bytes]
    """PNG files, by the figure's name."""

    scenes: list[Scene]
    """The most telling first."""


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
    return templates.get_template("page.html").render(
        sections=sections,
        tables=tables,
        shade=shade,
        states=STATES,
        player=_player,
        version=__version__,
    )


def _player(section: Section) -> dict[str, Any]:
    """What page.js draws from."""
    study = section.study
    return {
        "colours": list(STATES.values()),
        "states": list(STATES),
        "scenes": [
            scene._asdict()
            | {"attack": study.attack_label(scene.attack)}
            | {"defense": study.defense_label(scene.defense)}
            for scene in section.scenes
        ],
    }
