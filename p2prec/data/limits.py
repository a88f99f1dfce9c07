"""How much input is accepted. Each limit is checked before the work that it bounds."""

from p2prec.errors import InputError

MAX_ROWS = 50_000_000
MAX_BYTES = 2_000_000_000
"""Of one text file, unpacked."""


def check_rows(rows: int, origin: str) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{origin} has {rows:,} rows; the limit is {MAX_ROWS:,}. Use fewer users.")


def check_bytes(size: int, origin: str) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{origin} holds more than {MAX_BYTES:,} bytes unpacked, which is the limit. "
            "Keep only the user, item, rating and time columns, or save it as Parquet."
        )
