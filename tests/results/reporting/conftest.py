import pytest

import p2prec
from p2prec.results.reporting import canvas

from .made_up import write_sweep


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    return p2prec.report(write_sweep(tmp_path_factory.mktemp("sweep")))


@pytest.fixture
def figures(monkeypatch):
    """The figures that a report draws, unrendered, in their order."""
    drawn = []
    monkeypatch.setattr(canvas, "rendered", lambda figure: drawn.append(figure) or {"png": b""})
    return drawn


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing is most of a report's time, and these tests look at no picture."""
    monkeypatch.setattr(canvas, "rendered", lambda figure: {"png": b"", "pdf": b""})
