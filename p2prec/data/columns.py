"""Which column holds the users, the items, the ratings, the times and the titles."""

from itertools import product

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
NO_IDS = {
    "lists": r"^(\[.*\]|\{.*\}|\(.*,.*\)|\w*\d([\s,;|]+\w*\d)+)$",
    "`id:value` pairs": r"^\d+:[\d.]*$",
    "fractions": r"^-?\d{1,3}[.,]\d*[1-9]0*$",
}
REVIEW_TEXT = {"text", "review", "reviewtext", "body"}
"""Beside one of these, a `title` is the review's and not the item's."""


def choose_columns(sheet: Sheet, settings: DataSettings) -> dict[str, int]:
    """The position of the column for each role that has one."""
    if len(sheet.columns) < 2:
        raise InputError(
            f"{sheet.origin} has one column, but users and items need two. If it has more, "
            "name their separator with --set data.separator=..."
        )
    asked = {role: getattr(settings, f"{role}_column", None) for role in USUAL_NAMES}
    chosen = {
        role: _locate(sheet, role, value)
        for role, value in asked.items()
        if value is not None and (role in ("user", "item") or str(value).lower() != "none")
    }
    open_roles = [role for role, value in asked.items() if value is None]
    if sheet.names:
        _by_name(sheet, sheet.names, chosen, open_roles, settings.min_rating is not None)
    else:
        _by_content(sheet, chosen, open_roles)
    if chosen["user"] == chosen["item"]:
        both = sheet.label(chosen["user"])
        raise InputError(f"data.user_column and data.item_column both name {both}. Change one.")
    for role, (kind, pattern) in product(("user", "item"), NO_IDS.items()):
        if role in open_roles and _mostly(sheet, chosen[role], pattern, share=0.05):
            raise InputError(
                f"{sheet.label(chosen[role])} of {sheet.origin} holds {kind}, not {role} ids. "
                f"Give one row per interaction, or name the ids with --set data.{role}_column=..."
            )
    if "time" in chosen and (clock := clock_column(sheet, chosen["time"])) is not None:
        chosen["clock"] = clock
    return chosen


def clock_column(sheet: Sheet, dates: int) -> int | None:
    """The column with the time of day, where the column `dates` holds only the day."""
    clocks = [at for at in range(len(sheet.columns)) if _mostly(sheet, at, CLOCK)]
    beside = clocks == [dates + 1] or clocks == [dates - 1]
    bare_days = _mostly(sheet, dates, DATE) and not _mostly(sheet, dates, ":")
    named = beside and plain(sheet.names[clocks[0]] if sheet.names else "time").endswith("time")
    return clocks[0] if named and bare_days else None


def _locate(sheet: Sheet, role: str, value: int | str) -> int:
    names = sheet.names or []
    if value in names:
        return names.index(str(value))
    if str(value).isdecimal() and 1 <= int(value) <= len(sheet.columns):
        return int(value) - 1
    alike = [at for at, name in enumerate(names) if plain(name) == plain(str(value))]
    if len(alike) == 1:
        return alike[0]
    raise InputError(
        f"data.{role}_column is {value!r}, but {sheet.origin} has no such column. Give a "
        f"position from 1 to {len(sheet.columns)}"
        + (f" or one of: {', '.join(filter(None, names))}." if names else "; it has no header.")
    )


def _ask(sheet: Sheet, role: str, among: list[int]) -> InputError:
    options = [f"{sheet.label(at)} (such as {sheet.columns[at][0]!r:.30})" for at in among]
    return InputError(
        f"Cannot tell which column of {sheet.origin} holds the {role}s: "
        f"{', '.join(options) or 'none is left'}. "
        f"Give its name or position with --set data.{role}_column=..."
    )


def _free(sheet: Sheet, chosen: dict[str, int]) -> list[int]:
    return [at for at in range(len(sheet.columns)) if at not in chosen.values()]


def _by_name(
    sheet: Sheet, names: list[str], chosen: dict[str, int], roles: list[str], needs_rating: bool
) -> None:
    for role in roles:
        free = _free(sheet, chosen)
        if role == "title" and "item" in chosen and REVIEW_TEXT & set(map(plain, names)):
            free = [at for at in free if plain(names[at]) != "title"]
        if role == "time":
            free = [at for at in free if not _mostly(sheet, at, CLOCK)]
        found = candidates(role, [name if at in free else "" for at, name in enumerate(names)])
        if len(found) == 1 or (found and role in ("title", "label")):
            chosen[role] = found[0]
        elif found and (role != "rating" or needs_rating):
            raise _ask(sheet, role, found)
    if "item" not in chosen and "title" in chosen and "title" in roles:
        chosen["item"] = chosen.pop("title")
    if "time" in roles and "time" not in chosen:
        dated = [at for at in _free(sheet, chosen) if _mostly(sheet, at, DATE)]
        if len(dated) == 1:
            chosen["time"] = dated[0]
    for role, other in (("user", "item"), ("item", "user")):
        if role not in chosen:
            named = [at for at in _free(sheet, chosen) if names[at]]
            # Where each item has one row, the file describes items: their titles, say.
            if len(named) != 1 or other not in chosen or _never_repeats(sheet, chosen[other]):
                raise _ask(sheet, role, named)
            chosen[role] = named[0]


def _by_content(sheet: Sheet, chosen: dict[str, int], roles: list[str]) -> None:
    """Without a header: user, item, then a rating and a time in either order; or SNAP's layout."""
    dated = [at for at in _free(sheet, chosen) if _mostly(sheet, at, DATE)]
    snap = len(sheet.columns) == 5 and dated == [1]
    snap = snap and _mostly(sheet, 2, NUMBER) and _mostly(sheet, 3, NUMBER)
    guessed: list[str] = [role for role in ("user", "item") if role in roles]
    for role in guessed:
        free = [at for at in _free(sheet, chosen) if at not in dated]
        if not free:
            raise _ask(sheet, role, _free(sheet, chosen))
        chosen[role] = free[-1] if snap and role == "item" else free[0]
        spare = free[1 + ("item" not in chosen) :]
        if spare and not snap and _cannot_be_ids(sheet, chosen[role], spare[0]):
            raise _ask(sheet, role, free)
    if len(guessed) == 2:
        _check_for_swap(sheet, chosen)

    free = _free(sheet, chosen)
    times = [at for at in free if at in dated or _mostly(sheet, at, EPOCH)]
    ratings = [at for at in free if at not in times and not snap and _mostly(sheet, at, NUMBER)]
    if len(ratings) > 1:
        ratings = [at for at in ratings if _all_ratings(sheet, at)]
    if "time" in roles and len(times) > 1:
        raise _ask(sheet, "time", times)
    for role, found in (("time", times), ("rating", ratings)):
        if role in roles and len(found) == 1:
            chosen[role] = found[0]


def _mostly(sheet: Sheet, column: int, pattern: str, share: float = 0.5) -> bool:
    """Most, not all, so that a broken row is reported as such and hides no column."""
    sample = sheet.columns[column].head(SAMPLE_ROWS).drop_nulls()
    if sample.dtype.is_nested() or sample.dtype in (pl.Binary, pl.Object, pl.Duration):
        return False
    sample = sample.cast(pl.String)
    sample = sample.filter(sample != "")
    return sample.str.contains(pattern).sum() > len(sample) * share


def _never_repeats(sheet: Sheet, column: int) -> bool:
    values = sheet.columns[column]
    return len(values) > 2 and values.n_unique() == len(values)


def _all_ratings(sheet: Sheet, column: int) -> bool:
    return _mostly(sheet, column, r"^[0-5]([.,]\d+)?$", share=0.999)


def _cannot_be_ids(sheet: Sheet, column: int, spare: int) -> bool:
    """Row numbers, times or ratings that stand before a `spare` column which may have the ids."""
    if _all_ratings(sheet, spare) or _mostly(sheet, spare, EPOCH):
        return False
    steps = sheet.columns[column].cast(pl.Float64, strict=False).diff()[1:]
    counts_rows = len(steps) >= 50 and (steps == 1).fill_null(False).all()
    times = _mostly(sheet, column, r"^1\d{9}(\d{3})?$", share=0.999)
    return counts_rows or times or (_all_ratings(sheet, column) and (steps < 0).any())


def _check_for_swap(sheet: Sheet, chosen: dict[str, int]) -> None:
    user, item = chosen["user"], chosen["item"]

    def settings(first: int, second: int) -> str:
        return f"--set data.user_column={first + 1} --set data.item_column={second + 1}"

    if _mostly(sheet, user, AMAZON_ITEM) and _mostly(sheet, item, AMAZON_USER):
        chosen.update(user=item, item=user)
        sheet.notes.append(
            "The columns look swapped, with Amazon product ids first and reviewers second, and "
            f"were read that way. {settings(item, user)} settles it."
        )
        return
    users, items = (sheet.columns[at].head(100_000) for at in (user, item))
    lopsided = items.n_unique() > max(5 * users.n_unique(), 0.8 * len(items))
    if lopsided or _mostly(sheet, item, r"(?i)^u(ser)?[-_ ]?\d+$"):
        sheet.notes.append(
            f"The columns may be swapped: {sheet.label(item)} looks more like users than items. "
            f"If so, {settings(item, user)}."
        )
