"""Which column holds the users, the items, the ratings, the times and the titles."""

import polars as pl

from p2prec.data.names import USUAL_NAMES, candidates, plain
from p2prec.data.settings import DataSettings
from p2prec.data.sheet import Sheet
from p2prec.errors import InputError

SAMPLE_ROWS = 1000
NUMBER = r"^[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?$"
CLOCK = r"^\d\d?:\d\d"
EPOCH = (
    r"^\d[.,]\d+[eE]\+?(0?[89]|1\d)$|^\d{9,19}([.,]\d+)?$"
    r"|^\d{1,3}([.,\s']\d{3}){2,}$|^(19|20)\d\d[01]\d[0-3]\d$"
)
DATE = (
    r"^\d{1,4}[-/.] ?\w{1,9}[-/.] ?\d{2,4}"
    r"|(?i)^(\w+,? )?(\d\d? )?(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*\.? .*\d{4}"
)
AMAZON_ITEM = r"^(B0[0-9A-Z]{8}|\d{9}[\dX])$"
AMAZON_USER = r"^A[0-9A-Z]{8,}$"


def choose_columns(table: Sheet, settings: DataSettings) -> dict[str, int]:
    """The position of the column for each role that has one."""
    if len(table.columns) < 2:
        raise InputError(
            f"{table.origin} has one column, but users and items need two. If it has more, "
            "name their separator with --set data.separator=..."
        )
    asked = {role: getattr(settings, f"{role}_column") for role in USUAL_NAMES}
    chosen = {
        role: _locate(table, role, value)
        for role, value in asked.items()
        if value is not None and (role in ("user", "item") or str(value).lower() != "none")
    }
    open_roles = [role for role, value in asked.items() if value is None]
    if table.names:
        _by_name(table, table.names, chosen, open_roles, settings.min_rating is not None)
    else:
        _by_content(table, chosen, open_roles)
    if chosen["user"] == chosen["item"]:
        raise InputError(
            f"data.user_column and data.item_column both name {table.label(chosen['user'])}. "
            "Change one."
        )
    return {role: chosen[role] for role in USUAL_NAMES if role in chosen}


def clock_column(table: Sheet, dates: int) -> int | None:
    """The column with the time of day, where the column `dates` holds only the day."""
    clocks = [at for at in range(len(table.columns)) if _mostly(table, at, CLOCK)]
    beside = clocks == [dates + 1] or clocks == [dates - 1]
    bare_days = _mostly(table, dates, DATE) and not _mostly(table, dates, ":")
    named = beside and plain(table.names[clocks[0]] if table.names else "time").endswith("time")
    return clocks[0] if named and bare_days else None


def _locate(table: Sheet, role: str, value: int | str) -> int:
    names = table.names or []
    if value in names:
        return names.index(str(value))
    if str(value).isdecimal() and 1 <= int(value) <= len(table.columns):
        return int(value) - 1
    alike = [at for at, name in enumerate(names) if plain(name) == plain(str(value))]
    if len(alike) == 1:
        return alike[0]
    raise InputError(
        f"data.{role}_column is {value!r}, but {table.origin} has no such column. Give a "
        f"position from 1 to {len(table.columns)}"
        + (f" or one of: {', '.join(filter(None, names))}." if names else "; it has no header.")
    )


def _ask(table: Sheet, role: str, among: list[int]) -> InputError:
    options = [f"{table.label(at)} (such as {table.columns[at][0]!r:.30})" for at in among]
    return InputError(
        f"Cannot tell which column of {table.origin} holds the {role}s: "
        f"{', '.join(options) or 'none is left'}. "
        f"Give its name or position with --set data.{role}_column=..."
    )


def _free(table: Sheet, chosen: dict[str, int]) -> list[int]:
    return [at for at in range(len(table.columns)) if at not in chosen.values()]


def _by_name(
    table: Sheet, names: list[str], chosen: dict[str, int], roles: list[str], needs_rating: bool
) -> None:
    for role in roles:
        free = _free(table, chosen)
        if role == "time":
            free = [at for at in free if not _mostly(table, at, CLOCK)]
        found = candidates(role, [name if at in free else "" for at, name in enumerate(names)])
        if len(found) == 1 or (found and role == "title"):
            chosen[role] = found[0]
        elif found and (role != "rating" or needs_rating):
            raise _ask(table, role, found)
    if "item" not in chosen and "title" in chosen and "title" in roles:
        chosen["item"] = chosen.pop("title")
    if "time" in roles and "time" not in chosen:
        dated = [at for at in _free(table, chosen) if _mostly(table, at, DATE)]
        if len(dated) == 1:
            chosen["time"] = dated[0]
    for role, other in (("user", "item"), ("item", "user")):
        if role not in chosen:
            named = [at for at in _free(table, chosen) if names[at]]
            if len(named) != 1 or other not in chosen:
                raise _ask(table, role, named)
            chosen[role] = named[0]


def _by_content(table: Sheet, chosen: dict[str, int], roles: list[str]) -> None:
    """Without a header: user, item, then a rating and a time in either order; or SNAP's layout."""
    dated = [at for at in _free(table, chosen) if _mostly(table, at, DATE)]
    snap = len(table.columns) == 5 and dated == [1]
    snap = snap and _mostly(table, 2, NUMBER) and _mostly(table, 3, NUMBER)
    guessed: list[str] = [role for role in ("user", "item") if role in roles]
    for role in guessed:
        free = [at for at in _free(table, chosen) if at not in dated]
        if not free:
            raise _ask(table, role, _free(table, chosen))
        chosen[role] = free[-1] if snap and role == "item" else free[0]
        if len(free) > 1 and not snap and _cannot_be_ids(table, chosen[role]):
            raise _ask(table, role, free)
    if len(guessed) == 2:
        _check_for_swap(table, chosen)
    if table.lines is not None and all(map(_opens_with_a_stray_word, table.columns)):
        table.notes.append(
            f"Read line {table.lines[0]} as data. If it names the columns, --set data.header=true."
        )

    free = _free(table, chosen)
    times = [at for at in free if at in dated or _mostly(table, at, EPOCH)]
    ratings = [at for at in free if at not in times and not snap and _mostly(table, at, NUMBER)]
    if "time" in roles and len(times) > 1:
        raise _ask(table, "time", times)
    for role, found in (("time", times), ("rating", ratings)):
        if role in roles and len(found) == 1:
            chosen[role] = found[0]


def _mostly(table: Sheet, column: int, pattern: str) -> bool:
    """Most, not all, so that a broken row is reported as such and hides no column."""
    sample = table.columns[column].head(SAMPLE_ROWS).drop_nulls()
    if sample.dtype.is_nested() or sample.dtype in (pl.Binary, pl.Object, pl.Duration):
        return False
    sample = sample.cast(pl.String)
    sample = sample.filter(sample != "")
    return sample.str.contains(pattern).sum() > len(sample) / 2


def _opens_with_a_stray_word(column: pl.Series) -> bool:
    return bool(column[0]) and column[0].isalpha() and (column == column[0]).sum() == 1


def _cannot_be_ids(table: Sheet, column: int) -> bool:
    """Row numbers, or ratings such as 4.5."""
    numbers = table.columns[column].cast(pl.Int64, strict=False)
    counts_rows = len(numbers) >= 50 and (numbers.diff()[1:] == 1).fill_null(False).all()
    # A numpy array of floats writes its ids as 1.0 too, from the first column on.
    rates = _mostly(table, column, r"^\d[.,]\d$") and not _mostly(table, 0, r"^\d+\.0$")
    return bool(counts_rows) or rates


def _check_for_swap(table: Sheet, chosen: dict[str, int]) -> None:
    user, item = chosen["user"], chosen["item"]

    def settings(first: int, second: int) -> str:
        return f"--set data.user_column={first + 1} --set data.item_column={second + 1}"

    if _mostly(table, user, AMAZON_ITEM) and _mostly(table, item, AMAZON_USER):
        chosen.update(user=item, item=user)
        table.notes.append(
            "The columns look swapped, with Amazon product ids first and reviewers second, and "
            f"were read that way. {settings(item, user)} settles it."
        )
        return
    users, items = (table.columns[at].head(100_000) for at in (user, item))
    lopsided = items.n_unique() > max(5 * users.n_unique(), 0.8 * len(items))
    if lopsided or _mostly(table, item, r"(?i)^u(ser)?[-_ ]?\d+$"):
        table.notes.append(
            f"The columns may be swapped: {table.label(item)} looks more like users than items. "
            f"If so, {settings(item, user)}."
        )
