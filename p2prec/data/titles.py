"""Item titles from a file of their own."""

from p2prec.data.delimited import read_delimited
from p2prec.data.files import File, decode
from p2prec.data.names import candidates, plain
from p2prec.data.settings import DataSettings
from p2prec.data.values import as_text
from p2prec.errors import InputError

MOVIELENS = {
    "u.item": DataSettings(separator="|", header=False, quoted=False, encoding="latin-1"),
    "movies.dat": DataSettings(separator="::", header=False),
    "movies.csv": DataSettings(),
}


def titles_beside(ratings: File, files: list[File]) -> File | None:
    """The MovieLens titles among the `files` that lie with `ratings`."""
    own = f"{ratings.name.rsplit('.', 1)[0]}-movies.csv"
    return next((file for name in (own, *MOVIELENS) for file in files if file.name == name), None)


def read_titles(file: File, notes: list[str]) -> dict[str, str]:
    """Item id to title: the columns so named, or else the first two."""
    settings = MOVIELENS.get(file.name, DataSettings())
    text = decode(file.read(), str(file), settings.encoding, notes)
    table = read_delimited(text, str(file), settings)
    if len(table.columns) < 2:
        raise InputError(f"{file} has one column. Give data.titles a file of ids and titles.")
    names = table.names or []
    called_name = [at for at, name in enumerate(names) if plain(name) == "name"]
    title = [*candidates("title", names), *called_name, 1][0]
    item = next(at for at in (*candidates("item", names), 0, 1) if at != title)
    pairs = zip(as_text(table, item), as_text(table, title), strict=True)
    return {item_id: text for item_id, text in pairs if item_id and text}
