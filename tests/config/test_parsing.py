"""From what a user wrote to a config."""

import pytest

from p2prec.config.defaults import merged
from p2prec.config.parsing import assignment, parse, read_config
from p2prec.errors import InputError


def config(*assignments):
    return parse(merged(*map(assignment, assignments)))


@pytest.mark.parametrize(
    ("text", "targets"),
    [
        ("007", ("007",)),
        ("1.50", ("1.50",)),
        ("Heat, Part 2", ("Heat, Part 2",)),
        ("[007, 1.50,x]", ("007", "1.50", "x")),
        ('["007", "a, b"]', ("007", "a, b")),
        ('"[REC]"', ("[REC]",)),
        ("[]", ()),
    ],
)
def test_ids_stay_text(text, targets):
    assert config(f"attack.targets={text}").attack.targets == targets


def test_values_take_the_type_of_their_setting():
    found = config("rounds=7", "training.own_gradient=false", "model.layers=[16,8]")
    assert (found.rounds, found.training.own_gradient) == (7, False)
    assert found.model.methods["ncf"].layers == (16, 8)


def test_each_method_of_a_chain_gets_its_own_settings():
    found = config("defense=clip+ucsu", "defense.clip.limit=2", "defense.share=0.5").defense.methods
    assert (found["clip"].limit, found["ucsu"].limit, found["ucsu"].share) == (2, 1, 0.5)


def test_a_value_overrides_the_preset_and_the_topology():
    assert config("preset=paper").training.table_optimizer == "adam"
    assert config("preset=paper", "training.table_optimizer=sgd").training.table_optimizer == "sgd"
    assert config("topology=federated").evaluation.k == 5
    assert config("topology=federated", "evaluation.k=9").evaluation.k == 9


def test_a_file_with_a_byte_order_mark_and_paths_beside_it(tmp_path):
    (tmp_path / "ratings.csv").touch()
    (tmp_path / "c.toml").write_bytes(b'\xef\xbb\xbfrounds = 4\r\ndata = "ratings.csv"\r\n')
    found = parse(read_config(tmp_path / "c.toml"))
    assert (found.rounds, found.data.source) == (4, str(tmp_path / "ratings.csv"))


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        ("neighbours.count=3", "Did you mean 'neighbors'?"),
        ("neighbors.cont=3", "Did you mean 'neighbors.count'?"),
        ("fraction=0.1", "Did you mean 'attack.fraction'?"),
        ("training.rounds=3", "Did you mean 'rounds'?"),
        ("defense.limit=1", "Unknown setting 'defense.limit'. With defense none"),
        ("defense=clip defense.clip.limt=1", "Did you mean 'defense.clip.limit'?"),
        ("defense=clip+ucsu defense.limit=1", "defense.clip.limit or defense.ucsu.limit"),
        ("defense=median+ucsu", "cannot be chained"),
        ("defense=clip+clip", "names one method twice"),
        ("attack=PAMN", "Did you mean 'pamn'?"),
        ("attack.fraction=5%", "attack.fraction cannot be '5%': should be a valid number."),
        ("attack.fraction=nan", "attack.fraction cannot be 'nan'"),
        ("attack.fraction=1", "should be less than 1"),
        ("attack.start=31", "the attack ends with round 30"),
        ("training=1", "training is a section"),
        ("rounds", "--set takes section.key=value"),
        ('attack.targets=["a"', "Write it as in TOML"),
    ],
)
def test_refusals(assignments, message):
    with pytest.raises(InputError) as refusal:
        config(*assignments.split())
    assert message in str(refusal.value)
