"""Dates and clock times, in their usual spellings, as numbers that sort."""

import re
from datetime import date, datetime

import polars as pl
from dateutil import parser

from p2prec.data.sheet import Sheet

ISO_FORMATS = ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f")
CLOCK = (
    r"(?i)(?:^|[T\s,_]+)(?:at )?(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?:(?<half>[ap])\.?m\.?)?\s*(?:Z|UTC|GMT)?\s*"
    r"(?:(?<sign>[-+])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?"
)
THREE_NUMBERS = re.compile(r"(\d{1,4})\D{1,2}(\d\d?)\D{1,2}(\d{1,4})\D?")
EPOCH = date(1970, 1, 1)


def read_dates(text: pl.Series, table: Sheet, date_order: str | None) -> pl.Series:
    """Microseconds since 1970, or null where a cell is no date. Without a zone, UTC."""
    for spelling in ISO_FORMATS:
        if text.head(1).str.to_datetime(spelling, strict=False).has_nulls():
            continue
        moments = text.str.to_datetime(spelling, strict=False, time_unit="us")
        if not moments.has_nulls() and text.str.contains(r"^\d{4}").all():
            return moments.to_physical()

    # Many rows share a day, so only the distinct days need the slow, tolerant parser.
    days = text.str.replace(CLOCK, " ").str.strip_chars()
    distinct = days.drop_nulls().unique().to_list()
    readings = {
        order: {day: _day_number(day, order) for day in distinct}
        for order in ([date_order] if date_order else ["dmy", "mdy", "ymd"])
    }
    # A year of two digits comes first only where nothing else fits.
    failures = {order: sum(n is None for n in read.values()) for order, read in readings.items()}
    best, *rivals = [order for order in readings if failures[order] == min(failures.values())]

    def numbered(order: str) -> pl.Series:
        return days.replace_strict(readings[order], default=None, return_dtype=pl.Int64)

    numbers = numbered(best)
    if "mdy" in rivals and not failures[best]:
        other = numbered("mdy")
        if not numbers.rank("dense").equals(other.rank("dense")):
            table.refuse(
                numbers != other,
                text,
                "{} may have the day or the month first. Say which with "
                "--set data.date_order=dmy or --set data.date_order=mdy.",
            )
    return numbers * 86_400_000_000 + _clock_microseconds(text)


def _day_number(text: str, order: str) -> int | None:
    try:
        if match := THREE_NUMBERS.fullmatch(text):
            parts = dict(zip("ymd" if len(match[1]) == 4 else order, match.groups(), strict=True))
            year = "%Y" if len(parts["y"]) == 4 else "%y"
            moment = datetime.strptime("{y} {m} {d}".format(**parts), f"{year} %m %d")
        elif re.search(r"[^\W\d]{3}", text) and re.search(r"\d", text):
            moment = parser.parse(text, default=datetime(1970, 1, 1), ignoretz=True)
        else:
            moment = datetime.strptime(text, "%Y-%m")
    except (ValueError, OverflowError):
        return None
    return (moment.date() - EPOCH).days


def _clock_microseconds(text: pl.Series) -> pl.Series:
    def part(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64).fill_null(0)

    afternoon = pl.col("half").str.to_lowercase() == "p"
    hour = (part("hour") % 12 + 12 * afternoon).fill_null(part("hour"))
    zone = (part("zone_hour") * 60 + part("zone_minute")) * (1 - 2 * pl.col("sign").eq_missing("-"))
    seconds = (hour * 60 + part("minute") - zone) * 60 + part("second")
    clocks = text.str.extract(CLOCK, 0).fill_null("")
    distinct = clocks.unique()
    parts = distinct.str.extract_groups(CLOCK).struct.unnest()
    microseconds = parts.select((seconds * 1e6).round().cast(pl.Int64)).to_series()
    return clocks.replace_strict(distinct, microseconds)
