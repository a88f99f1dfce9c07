"""A user's own methods: found from anywhere, loaded afresh when edited, refused when mistaken."""

import pickle
import runpy
import sys
from textwrap import dedent, indent

import pytest

import p2prec
from p2prec.config.parsing import nested, parse
from p2prec.config.plugins import Plugin

TINY = {"actors": 0, "rounds": 3, "data": {"users": 12, "items": 60}}

ROLES = """
import numpy as np

import p2prec
from lab_constants import FACTOR


class Push(p2prec.Attack):
    def craft(self, peer):
        return p2prec.Gradient(peer.targets, -FACTOR * peer.user_vector[None])


class Cap(p2prec.Defense):
    limit: float = p2prec.Field(1.0, gt=0)

    def filter(self, peer: p2prec.Peer, inbox: p2prec.Inbox) -> p2prec.Inbox:
        return inbox.clip(self.limit * FACTOR)


class Weighted(p2prec.Model):
    def initial_network(self, rng):
        return {"weights": rng.uniform(0.5, 1.5, self.dim)}

    def score(self, user, network, items):
        return items @ (user * self.unpack(network)["weights"])


class Drift(p2prec.NeighborRule):
    def signature(self, profile):
        return (profile.table.read() - profile.start).norm(dim=1).numpy()


class Length(p2prec.Metric):
    times: int = 1

    def measure(self, outcome):
        return self.times * FACTOR * np.mean((outcome.lists >= 0).sum(axis=1))
"""


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """A folder of plug-ins, seen from another folder."""
    for name in "lab", "elsewhere":
        (tmp_path / name).mkdir()
    (tmp_path / "lab/lab_roles.py").write_text(ROLES)
    (tmp_path / "lab/lab_constants.py").write_text("FACTOR = 2\n")
    monkeypatch.chdir(tmp_path / "elsewhere")
    return tmp_path / "lab"


def measured(reference, **settings):
    result = p2prec.run(TINY, evaluation={"metrics": reference, **settings})
    return result.metrics["Length@20"]


def test_all_five_roles_give_the_same_in_actors(lab):
    file = "../lab/lab_roles.py"
    config = TINY | {
        "attack": f"{file}:Push",
        "defense": {"name": f"{file}:Cap", "limit": 0.01},
        "model": {"name": f"{file}:Weighted", "dim": 8},
        "neighbors": {"name": f"{file}:Drift", "count": 4},
        "evaluation": {"metrics": [f"{file}:Length"], "times": 3},
    }
    here, in_actors = p2prec.run(config), p2prec.run(config, actors=2)
    assert (in_actors.summary["actors"], in_actors.digest) == (2, here.digest)
    assert in_actors.metrics["Length@20"] == 3 * 2 * 20
    assert in_actors.config["defense"]["Cap"] == {"limit": 0.01}
    for role, other in ("attack", "none"), ("defense", "none"), ("neighbors", "ring"):
        assert p2prec.run(config | {role: other}).digest != here.digest


def test_a_defense_equals_the_builtin_that_it_imitates(lab):
    own = p2prec.run(TINY, defense={"name": f"{lab}/lab_roles.py:Cap", "limit": 0.01})
    assert own.digest == p2prec.run(TINY, defense={"name": "clip", "limit": 0.02}).digest


@pytest.mark.parametrize("source", ["lab_roles.py", "lab_roles", "lab_package.inner"])
def test_edits_take_effect_in_one_interpreter(lab, monkeypatch, source):
    monkeypatch.chdir(lab)
    file = lab / "lab_roles.py"
    if "package" in source:
        (lab / "lab_package").mkdir()
        (lab / "lab_package/__init__.py").touch()
        file = file.rename(lab / "lab_package/inner.py")
    for factor in 2, 3, 2:
        (lab / "lab_constants.py").write_text(f"FACTOR = {factor}\n")
        assert measured(f"{source}:Length") == factor * 20
    file.write_text(ROLES.replace("times: int = 1", "times: int = 5"))
    assert measured(f"{source}:Length") == 5 * 2 * 20


def test_two_files_of_one_package_stay_importable_together(lab, monkeypatch):
    monkeypatch.chdir(lab)
    (lab / "lab_pair").mkdir()
    for name in "__init__", "first", "second":
        (lab / f"lab_pair/{name}.py").write_text(ROLES)
    kinds = [Plugin.read(f"lab_pair.{name}:Cap").load() for name in ("first", "second")]
    assert pickle.loads(pickle.dumps(kinds)) == kinds


def test_a_node_without_the_files_loads_the_captured_source(lab):
    (lab / "lab_constants.py").write_text("FACTOR = 7\n")
    plugin = pickle.loads(pickle.dumps(Plugin.read(f"{lab}/lab_roles.py:Cap")))
    lab.rename(lab.with_name("gone"))
    assert plugin.load().filter.__globals__["FACTOR"] == 7


@pytest.mark.parametrize("source", ["lab_roles.py", "lab_roles"])
def test_a_config_file_finds_the_plugin_beside_it(lab, source):
    (lab / "config.toml").write_text(f'defense = "{source}:Cap"')
    result = p2prec.run(lab / "config.toml", **TINY, out="first")
    assert result.config["defense"]["name"] == f"{lab}/lab_roles.py:Cap"
    assert p2prec.run("first/config.toml", defense="clip").summary["defense"] == "clip"


def test_a_script_may_pass_its_own_class(lab, monkeypatch):
    start = f"RESULT = p2prec.run({TINY}, evaluation={{'metrics': [Length]}})\n"
    monkeypatch.setattr(sys, "path", [str(lab), *sys.path])
    monkeypatch.delitem(sys.modules, "lab_constants", raising=False)
    script = lab / "script.py"
    script.write_text(f"{ROLES}\nif __name__ == '__main__':\n    {start}")
    assert runpy.run_path(str(script), run_name="__main__")["RESULT"].metrics["Length@20"] == 40
    script.write_text(f"{ROLES}\n{start}")
    with pytest.raises(p2prec.InputError, match="starts a run as it is imported"):
        runpy.run_path(str(script), run_name="__main__")


FILTER = "def filter(self, peer, inbox):\n    return inbox\n"


def write(folder, base, body):
    head = f"import p2prec\n\nclass Mine(p2prec.{base}):\n"
    (folder / "mine.py").write_text(head + indent(dedent(body), "    "))
    return f"{folder}/mine.py:Mine"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (FILTER.replace("filter", "filtre"), "defines filtre, .* Did you mean filter"),
        (FILTER + "def accept(self, peer, senders): ...", "Did you mean accepts"),
        ("def something(self): ...", "would do nothing. Define one of: filter"),
        (FILTER.replace("peer, ", ""), r"as filter\(self, peer, inbox\)"),
        (FILTER.replace("return", "self.last ="), "sets self.last in line 5, .* peer.state"),
        (FILTER.replace("return inbox", "self._seen += 1"), "sets self._seen"),
        (FILTER + "def __init__(self, limit): ...", "Declare its settings as fields"),
        (FILTER + "limit = 1.0", "A setting needs a type"),
        (FILTER + "limit: float", "defense.limit has no default"),
        (FILTER + "limit: p2prec.Peer = None", "a type that a config cannot hold"),
        (FILTER + "name: str = 'mine'", "defense.name means something else"),
        (FILTER + "import no_such_library", r"No module named 'no_such_library' \(.*line 6\)"),
        (FILTER + "raise SystemExit(3)", "SystemExit: 3"),
        (FILTER + "def (", r"invalid syntax \(line 6\)"),
    ],
)
def test_mistakes_are_refused_before_a_run(tmp_path, body, message):
    with pytest.raises(p2prec.InputError, match=message) as refusal:
        parse(nested({"defense": write(tmp_path, "Defense", body)}))
    assert "\n" not in str(refusal.value)


def test_a_helper_that_is_named_like_a_hook_is_fine(tmp_path):
    body = FILTER.replace("return inbox", "return self.accept(inbox)")
    reference = write(tmp_path, "Defense", body + "def accept(self, inbox): return inbox")
    assert parse(nested({"defense": reference})).defense.name == reference


def test_a_network_that_is_no_dict_is_refused(tmp_path):
    body = "def initial_network(self, rng): return [1]\ndef score(self, user, network, items): ..."
    with pytest.raises(p2prec.InputError, match="must return a dict of arrays"):
        parse(nested({"model": write(tmp_path, "Model", body)}))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("lab_roles.py", "Name the defense's class too"),
        ("lab_roles.py:cap", "Did you mean 'Cap'"),
        ("lab_roles.py:Push", "is no defense: make it a subclass of p2prec.Defense"),
        ("lab_constants.py:Cap", "defines no class"),
        ("missing.py:Cap", "missing.py does not exist"),
        ("no_such_module:Cap", "No module 'no_such_module' is installed or in this folder"),
    ],
)
def test_wrong_references(lab, monkeypatch, name, message):
    monkeypatch.chdir(lab)
    with pytest.raises(p2prec.InputError, match=message):
        parse(nested({"defense": name}))


def test_a_failing_hook_is_named_with_its_line(tmp_path):
    reference = write(tmp_path, "Defense", FILTER.replace("return inbox", "return 1 / 0"))
    with pytest.raises(p2prec.RunError, match=r"Mine failed .* round 1: Zero.*mine.py, line 5"):
        p2prec.run(TINY, defense=reference)
