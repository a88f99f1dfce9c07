"""Receipts are condensed in the actors, and the figures stay."""

import pytest

import p2prec
from p2prec.experiment.evaluator import Evaluator
from p2prec.receipts import Links

SETTINGS = {
    "data.users": 60,
    "neighbors.count": 30,
    "evaluation.sample": 2,
    "attack.fraction": 0.02,
}


@pytest.mark.parametrize("more", [{}, {"network.delay": 1, "defense.adoption": 0.5}], ids=str)
def test_condensed_links_give_the_same_figures(tiny_settings, tmp_path, monkeypatch, more):
    (tmp_path / "mine.py").write_text(
        "import p2prec\n"
        "class Short(p2prec.Defense):\n"
        "    def filter(self, peer, inbox):\n"
        "        return inbox.keep(inbox.lengths() < 20 + peer.id % 15)\n"
    )
    settings = tiny_settings(
        SETTINGS | more | {"attack": "pamn", "defense": f"{tmp_path}/mine.py:Short"}
    )
    condensed = p2prec.run(settings, out=tmp_path / "a").summary
    monkeypatch.setattr(Links, "condensed", lambda links, *_: links)
    whole = p2prec.run(settings, out=tmp_path / "b").summary
    assert 0 < whole["detection"]["false_positive_rate"] < 1
    assert all(condensed[key] == whole[key] for key in ("detection", "reach", "notes"))
    assert (tmp_path / "a/graph.json").read_text() == (tmp_path / "b/graph.json").read_text()


def test_the_driver_gets_a_few_entries_for_each_peer(stage):
    seated = stage(SETTINGS)
    Evaluator(seated.plan, seated.topology)
    links = seated.play()[0].links
    assert links.copies.sum() == 60 * 30
    assert len(links.copies) <= 2 * 60 + 3 * (30 + 59)
