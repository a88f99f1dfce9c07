"""The names that columns usually have."""

import re

USUAL_NAMES = {
    "user": (
        "user uid reviewer customer member visitor client person reader listener viewer player "
        "buyer shopper student subscriber",
        "u account profile",
        "session",
    ),
    "item": (
        "item iid movie product parentasin isbn book track song business venue poi article game "
        "anime recipe sku film stockcode",
        "asin",  # Below `parent_asin`, which all colours and sizes of a product share.
        "i location loc place video app news content course",
        "artist album",
    ),
    "rating": (
        "rating overall stars star bookrating userrating starrating",
        "score rate weight playcount plays",
    ),
    "label": ("label", "click clicked isclick liked"),
    "time": (
        "timestamp unixreviewtime unixtime unixtimestamp datetime ts epoch eventtime checkintime "
        "utctime utctimestamp timestampms",
        "time",
        "date createdat created ratedat reviewdate reviewtime ratingdate invoicedate orderdate "
        "purchasedate eventdate when day",
    ),
    "title": (
        "title movietitle itemtitle booktitle producttitle itemname productname moviename "
        "trackname",
    ),
}
"""For each role, names from the surest to the least sure, as `plain` spells them."""

ID_SUFFIXES = ("id", "idx", "index", "key", "no", "number", "code", "", "name", "title")


def plain(name: str) -> str:
    """A name without case, punctuation, a unit in brackets or RecBole's `:type`."""
    return re.sub(r":(token|float)(_seq)?$|\(.*\)|[\W_]", "", name.strip().casefold())


def _spellings(role: str) -> dict[str, tuple[int, int]]:
    suffixes = ID_SUFFIXES if role in ("user", "item") else ("",)
    return {
        # `user_id` is surer than `user`, and that than `user_name`.
        word + suffix: (tier, max(place, suffixes.index("") - 1))
        for tier, words in enumerate(USUAL_NAMES[role])
        for word in words.split()
        for place, suffix in enumerate(suffixes)
    }


SPELLINGS = {role: _spellings(role) for role in USUAL_NAMES}


def candidates(role: str, names: list[str]) -> list[int]:
    """The positions of the names that fit `role` best. More than one is a tie."""
    spellings = SPELLINGS[role]
    ranks = {
        at: spellings[key] for at, name in enumerate(names) if (key := plain(name)) in spellings
    }
    return [at for at, rank in ranks.items() if rank == min(ranks.values())]


def roles_named(names: list[str]) -> int:
    return sum(bool(candidates(role, names)) for role in USUAL_NAMES)


def real_names(names: list[str]) -> list[str] | None:
    """None for the numbers that pandas and polars give to columns without names."""
    return None if all(name.removeprefix("column_").isdigit() for name in names) else names
