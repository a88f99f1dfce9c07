"""Dates and clock times, in their usual spellings, as numbers that sort."""

import polars as pl

from p2prec.data.database import connect
from p2prec.data.sheet import Sheet

CLOCK = (
    r"(?i)(?:^|[T\s,_]+)(?:at )?"
    r"(\d\d?:\d\d[\d:.,]*\s*(?:[ap]\.?m\.?)?\s*(?:Z|UTC|GMT)?\s*(?:[-+][\d:]+)?)"
)
CLOCKS = [
    f"{hour}:%M{rest}%z"
    for hour, half in (("%H", ""), ("%I", "%p"))
    for rest in (f":%S{half}", f":%S.%f{half}", half)
]
DAYS = [
    day.replace("%b", month)
    for day in ("%d %b %y", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%b %Y")
    for month in ("%b", "%B")
]
ORDERS = {"dmy": ["%d %m %y", "%d %m %Y"], "mdy": ["%m %d %y", "%m %d %Y"], "ymd": ["%y %m %d"]}
"""A year of two digits comes first only where nothing else fits."""

YEAR_1000 = -30_610_224_000_000_000


def read_dates(text: pl.Series, sheet: Sheet, date_order: str | None) -> pl.Series:
    """Microseconds from a fixed moment, or null where a cell is no date. Without a zone, UTC."""
    days, clocks = text.str.replace(CLOCK, " "), text.str.extract(CLOCK).fill_null("0:00")
    day = pl.first().str.replace_all(
        r"(?i)\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(\d)(st|nd|rd|th)\b", "$2"
    )
    day = day.str.replace_all(r"\W+", " ").str.strip_chars()
    readings = {
        order: _parse(days, day, [*ORDERS[order], *DAYS, "%Y %m %d", "%Y %m"])
        for order in ([date_order] if date_order else ORDERS)
    }
    best = min(readings.values(), key=pl.Series.null_count)
    other = readings.get("mdy", best)
    if not other.has_nulls() and not other.equals(best) and not other.rank().equals(best.rank()):
        sheet.refuse(
            best != other,
            text,
            "{} may have the day or the month first. Say which with "
            "--set data.date_order=dmy or --set data.date_order=mdy.",
        )
    clock = pl.first().str.replace_all(r"(?i)\s|Z|UTC|GMT|([ap])\.|(m)\.|(\d{6})\d+", "$1$2$3")
    # Always with a zone: DuckDB would carry the last one seen over to a time without.
    clock = clock.str.replace(",", ".").str.replace(r"^[^-+]*$", "${0}+00")
    return best + _parse(clocks, clock, CLOCKS)


def _parse(text: pl.Series, cleaning: pl.Expr, formats: list[str]) -> pl.Series:
    """Many rows share a day or a time of day, so only the distinct ones are parsed."""
    distinct = text.unique()
    cleaned = distinct.to_frame().select(text=cleaning)
    parsed = (
        connect()
        .from_arrow(cleaned.__arrow_c_stream__())
        .select(f"epoch_us(try_strptime(text, {formats}))")
    )
    moments = pl.DataFrame(parsed).to_series()
    return text.replace_strict(distinct, moments.set(moments < YEAR_1000, None))
