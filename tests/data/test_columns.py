import pytest

from p2prec.data.loading import inspect
from p2prec.data.settings import DataSettings
from p2prec.errors import InputError


@pytest.fixture
def look(saved):
    return lambda text, **settings: inspect(DataSettings(source=str(saved(text)), **settings))


def test_the_surest_name_wins_and_the_rest_are_listed(look):
    found = look("user_name,userId,content,movie,score\nAnn,1,fine,Heat,4\n")
    assert found["columns"] == {"user": "userId", "item": "movie", "rating": "score"}
    assert "not used: user_name, content" in found["notes"][0]


def test_a_tie_names_the_setting_that_settles_it(look):
    text = "user,book_id,movie_id\na,1,2\n"
    with pytest.raises(InputError, match=r"book_id.*movie_id.*data\.item_column"):
        look(text)
    assert look(text, item_column="Movie ID")["columns"]["item"] == "movie_id"
    assert look(text, item_column=2)["columns"]["item"] == "book_id"


def test_unknown_names_are_not_guessed(look):
    with pytest.raises(InputError, match=r"data\.user_column"):
        look("wer,was,note\na,b,1\nc,d,2\n")
    assert look("wer,was\na,b\nc,d\n", user_column="wer")["rows"] == 2


def test_a_first_row_that_may_be_a_header_is_pointed_out(look):
    assert "data.header" in look("wer,was\nann,heat\nann,up\n")["notes"][0]


def test_snap_check_ins(look):
    found = look("0\t2010-10-19T23:55:27Z\t30.2\t-97.7\t22\n0\t2010-10-18T22:17:43Z\t3.1\t9.7\t4\n")
    assert found["columns"] == {"user": "column 1", "item": "column 5", "time": "column 2"}


def test_amazon_ratings_have_the_item_first(look):
    found = look("".join(f"B00000000X,A00000000{n}ZZ,5.0,100000000{n}\n" for n in range(3)))
    assert (found["users"], found["items"]) == (3, 1)
    assert "data.user_column=2" in found["notes"][1]


def test_columns_that_look_swapped_are_pointed_out(look):
    text = "".join(f"{n % 2},{100 + 7 * n}\n" for n in range(40))
    assert "may be swapped" in look(text)["notes"][1]
    assert look(text, user_column=2)["users"] == 40


def test_ratings_are_not_taken_for_items(look):
    with pytest.raises(InputError, match=r"data\.item_column"):
        look("1,4.5,10\n1,3.0,11\n")


def test_ids_that_look_alike_stay_apart_with_a_note(look):
    found = look("user,item\nann,a\nANN,a\n")
    assert found["users"] == 2
    assert "'ANN' and 'ann'" in found["notes"][1]


def test_a_column_without_times_is_ignored_with_a_note(look):
    found = look("user,item,day\na,b,Monday\na,c,Friday\n")
    assert not found["ordered"]
    assert found["notes"][1] == "Found no times in day, and ignored it."


def test_a_short_row_is_kept_and_named(look):
    found = look("user,item,rating\na,x,4\na,y\nb,x,5\n")
    assert found["rows"] == 3
    assert "1 short row, from line 3" in found["notes"][1]


def test_titles_come_from_a_column_a_named_file_or_movielens(read, saved):
    assert read("user,item,title\na,1,Heat\na,2,\n").titles == {"1": "Heat"}
    ratings = "user,item\na,1\na,2\n"
    names = saved('name,id\n"Up, Up",2\nUnseen,3\n', "names.csv")
    assert read(ratings, titles=str(names)).titles == {"2": "Up, Up"}
    saved("1|Arrivé près|1995\n".encode("latin-1"), "u.item")
    assert read(ratings).titles == {"1": "Arrivé près"}
