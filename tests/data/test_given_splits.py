"""Finding the files of a given split, and the members of an archive."""

import shutil

import pytest

from p2prec.data.loading import inspect, load
from p2prec.data.settings import DataSettings
from p2prec.errors import InputError

TRAIN, VALID, TEST = "1,10\n1,20\n2,10\n", "1,30\n2,10\n2,20\n", "1,30\n1,40\n2,30\n"


def loaded(**chosen):
    return load(DataSettings(**{key: str(value) for key, value in chosen.items()}), 0)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    "names",
    [
        ("train.csv", "valid.csv", "test.csv"),
        ("toy.train.inter", "toy.valid.inter", "toy.test.inter"),
        ("training_set.txt", "dev_set.txt", "testing_set.txt"),
        ("Train/a.csv", "Validation/b.csv", "Test/c.csv"),
        ("toy/split/train", "toy/split/val", "toy/split/test"),
    ],
)
def test_usual_names_are_found_and_the_validation_file_is_used(names, packed, saved, by_id):
    for name, text in zip(names, (TRAIN, VALID, TEST), strict=True):
        saved(text, f"data/{name}")
    folder = saved("About", "data/README.txt").parent
    dataset = loaded(source=shutil.make_archive(folder, "zip", folder) if packed else folder)
    assert by_id(dataset, "train") == {"1": ["10", "20"], "2": ["10"]}
    assert by_id(dataset, "validation") == {"1": ["30"], "2": ["20"]}
    assert by_id(dataset, "test") == {"1": ["40"], "2": ["30"]}
    assert load(dataset.settings, 0) == dataset


def test_the_validation_file_can_be_left_out(saved):
    saved(TRAIN, "data/train.csv")
    folder = saved(TEST, "data/test.csv").parent
    without = loaded(source=folder)
    saved(VALID, "data/valid.csv")
    assert loaded(source=folder).fingerprint != without.fingerprint
    for choice in ({"validation": "none"}, {"validation_items": 1}):
        dataset = loaded(source=folder, **choice)
        assert dataset.fingerprint == without.fingerprint
        assert any("Did not read" in note for note in dataset.notes)


def test_the_files_can_be_named_by_path_or_inside_the_source(saved, by_id, tmp_path, monkeypatch):
    for name, text in (("a.base", TRAIN), ("a.tune", VALID), ("a.held", TEST)):
        folder = saved(text, f"data/{name}").parent
    archive = shutil.make_archive(folder, "zip", tmp_path, "data")
    names = {"train": "a.base", "validation": "a.tune", "test": "a.held"}
    datasets = [loaded(source=source, **names) for source in (folder, archive)]
    monkeypatch.chdir(folder)
    datasets.append(loaded(**names))
    monkeypatch.chdir(tmp_path)
    for dataset in datasets:
        assert by_id(dataset, "test") == {"1": ["40"], "2": ["30"]}
        assert (dataset.settings.split, dataset.synthetic) == ("given", False)
        assert load(dataset.settings, 0) == dataset
    assert inspect(DataSettings(source=f"{archive}/data/a.base"))["interactions"] == 3
    with pytest.raises(InputError, match=r"Did you mean 'a\.base'"):
        loaded(source=f"{archive}/data/a.bsae")
    with pytest.raises(InputError, match=r"a\.base, a\.held, a\.tune.*data\.train"):
        loaded(source=archive)


def test_a_validation_file_needs_a_given_split(saved):
    for source in (saved(TRAIN), "synthetic"):
        with pytest.raises(InputError, match="only for a split in files"):
            loaded(source=source, validation=saved(VALID, "valid.csv"))


def test_a_test_file_in_another_layout_is_refused(saved):
    saved("1 10 20 30\n2 10 30\n", "data/train.txt")
    with pytest.raises(InputError, match="not laid out as its train file"):
        loaded(source=saved("1 40 5\n2 20 3\n", "data/test.txt").parent)


def test_movielens_titles_have_the_encoding_of_their_release(saved):
    source = saved("1::7::5::978300760\n1::8::5::978300761\n", "ratings.dat")
    saved("7::Misérables, Les (1995)::Drama|War\n".encode("latin-1"), "movies.dat")
    assert loaded(source=source, min_interactions=1).titles == {"7": "Misérables, Les (1995)"}
    saved("7::Misérables, Les (1995)::Drama|War\n", "movies.dat")
    saved("", "tags.dat")
    assert loaded(source=source, min_interactions=1).titles == {"7": "Misérables, Les (1995)"}


def test_a_test_file_of_one_pair_a_user_needs_no_marks_of_its_own(saved, by_id):
    saved("ann\tToy Story\nann\tUp\nbob\tUp\n", "data/train.tsv")
    folder = saved("ann\tThe Kid\nbob\tToy Story\n", "data/test.tsv").parent
    assert by_id(loaded(source=folder), "test") == {"ann": ["The Kid"], "bob": ["Toy Story"]}
