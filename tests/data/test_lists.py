"""Per-user lists and train/test folders."""

import shutil

import pytest

from p2prec.data.loading import load
from p2prec.data.settings import DataSettings
from p2prec.errors import InputError

LISTS = "1 30 10 20\n2 20 10\n3 10 40 30 20\n"


@pytest.mark.parametrize(
    "text",
    [
        LISTS,
        LISTS.replace(" ", "\t"),
        LISTS.replace(" ", ","),
        LISTS.replace("\n", "  \r\n\r\n"),
        "1\t30 10 20\n2\t20 10\n3\t10 40 30 20",
        "1: 30 10 20\n2: 20 10\n3: 10 40 30 20",
        "user_id:token\titem_id_list:token_seq\n1\t30 10 20\n2\t20 10\n3\t10 40 30 20",
        "who watched what\n" + LISTS,
    ],
)
def test_lists_are_oldest_first(text, read, by_id):
    dataset = read(text, split="last")
    assert by_id(dataset, "train") == {"1": ["30", "10"], "2": ["20"], "3": ["10", "40", "30"]}
    assert by_id(dataset, "test") == {"1": ["20"], "2": ["10"], "3": ["20"]}


def test_lists_sorted_by_id_claim_no_order(read):
    text = "".join(f"{user} {' '.join(map(str, range(20 + user)))}\n" for user in range(9))
    assert not read(text).ordered
    assert read(text, ordered=True).ordered


@pytest.mark.parametrize("rating", ["5", "4,5"])
def test_a_table_with_spaces_is_not_taken_for_lists(rating, read):
    text = "".join(f"{n % 400 * 2} {n // 400} {rating}\n" for n in range(800))
    assert read(text).item_ids == ["0", "1"]


@pytest.fixture
def folder(saved):
    saved("1 10 20 20\n2 10 30\n", "split/train.txt")
    return saved("1 20 30\n2\n3 10\n", "split/test.txt").parent


def test_a_folder_is_a_given_split_without_leaks(folder, by_id):
    dataset = load(DataSettings(source=str(folder)), 0, default_split="last")
    assert by_id(dataset, "train") == {"1": ["10", "20"], "2": ["10", "30"], "3": []}
    assert by_id(dataset, "test") == {"1": ["30"], "2": [], "3": ["10"]}
    assert (dataset.settings.split, dataset.settings.min_interactions) == ("given", 1)
    assert not dataset.ordered
    assert any("1 pair found in several" in note for note in dataset.notes)


def test_a_zipped_folder_is_the_same(folder):
    archive = shutil.make_archive(str(folder), "zip", folder.parent, folder.name)
    zipped, plain = (load(DataSettings(source=str(path)), 0) for path in (archive, folder))
    assert zipped.fingerprint == plain.fingerprint


def test_a_folder_can_be_split_anew_or_give_validation_items(folder):
    anew = load(DataSettings(source=str(folder), split="random"), 0)
    assert anew.test.lengths.tolist() == [1, 1, 0]
    tuned = load(DataSettings(source=str(folder), validation_items=5), 0)
    assert tuned.train.lengths.tolist() == tuned.validation.lengths.tolist() == [1, 1, 0]


def test_a_test_file_takes_the_format_of_the_train_file(saved, by_id):
    saved("1 10 5\n1 20 4\n2 10 3\n", "split/train.txt")
    folder = saved("1 30 5\n2 20 4\n", "split/test.txt").parent
    assert by_id(load(DataSettings(source=str(folder)), 0), "test") == {"1": ["30"], "2": ["20"]}


def test_half_a_split_is_refused(folder):
    (folder / "test.txt").write_text("")
    with pytest.raises(InputError, match=r"test\.txt is empty"):
        load(DataSettings(source=str(folder)), 0)
    (folder / "test.txt").unlink()
    with pytest.raises(InputError, match=r"data\.train=.*data\.test="):
        load(DataSettings(source=str(folder)), 0)
