"""Classes that have no file, as in a notebook."""

import subprocess
import sys

import pytest

import p2prec
from p2prec.config.classes import reference_to

CELL = """
import p2prec, torch

SCALE = torch.tensor(0.5)

def scaled(limit):
    return float(SCALE) * limit

class Cap(p2prec.Defense):
    limit: float = p2prec.Field(1.0, gt=0)

    def filter(self, peer, inbox):
        return inbox.clip(scaled(self.limit))
"""


def defined(cell):
    exec(cell, names := {"__name__": "a notebook"})
    return names["Cap"]


def test_its_identity_follows_what_it_does_and_uses():
    assert reference_to(defined(CELL)) == reference_to(defined(f"# Run again\n{CELL}"))
    edits = ("0.5", "0.6"), ("* limit", "/ limit"), ("1.0", "2.0"), ("clip", "scale"), ("", "")
    assert len({reference_to(defined(CELL.replace(*edit))) for edit in edits}) == 5


def test_it_passes_the_contract_and_a_misspelt_hook_is_found():
    p2prec.testing.check(defined(CELL), {"topology": "p2p"})
    with pytest.raises(p2prec.InputError, match="Did you mean accepts"):
        p2prec.run(defense=defined(f"{CELL}    def acepts(self, peer, senders): ..."))


def test_it_runs_on_actors_and_in_a_sweep(tiny_settings, tmp_path):
    settings = tiny_settings({"rounds": 2})
    script = f"""{CELL}
settings = {settings} | {{"actors": 2}}
print(p2prec.run(settings, defense={{"name": Cap, "limit": 0.2}}).digest)
axes = {{"defense": [Cap], "defense.limit": [0.2, 9]}}
grid = settings | {{"actors": "auto", "evaluation.keep_state": True, "grid": axes}}
runs = p2prec.sweep(grid, "sweep")
last = p2prec.Result.open(runs[-1].folder)
assert len(p2prec.peer(last, [*last.recommendations][0]).neighbors) == 4
print(*(p2prec.Result.open(run.folder).digest for run in runs if run.cell.defense == "Cap"))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    alone, swept, other = printed.split()
    assert alone == swept == p2prec.run(settings, defense={"name": "clip", "limit": 0.1}).digest
    assert other != alone
    with pytest.raises(p2prec.InputError, match="defined in a notebook"):
        p2prec.pack(tmp_path / "sweep")
