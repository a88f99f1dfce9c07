"""Time the loading of made-up rows, saved in the commonest ways: python experiments/reading.py"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from p2prec.data.loading import load
from p2prec.data.settings import DataSettings

DATES = pl.from_epoch("timestamp").dt.strftime("%d/%m/%Y %H:%M:%S")
LINE = pl.concat_str(pl.all(), separator="::")
LISTS = pl.concat_str("user", pl.col("item").cast(pl.List(pl.String)).list.join(" "), separator=" ")
WRITERS = {
    "CSV": lambda rows, path: rows.write_csv(path),
    "CSV with dates": lambda rows, path: rows.with_columns(DATES).write_csv(path),
    "`::`, no header": lambda rows, path: rows.select(LINE).write_csv(path, include_header=False),
    "Lists": lambda rows, path: (
        rows.group_by("user").agg("item").select(LISTS).write_csv(path, include_header=False)
    ),
    "JSON lines": lambda rows, path: rows.write_ndjson(path),
    "Parquet": lambda rows, path: rows.write_parquet(path),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    count = parser.parse_args().rows
    random = np.random.default_rng(0)
    rows = pl.DataFrame(
        {
            "user": random.integers(max(count // 140, 2), size=count),
            "item": random.integers(10_000, size=count),
            "rating": random.integers(1, 6, size=count),
            "timestamp": random.integers(10**9, 13 * 10**8, size=count),
        }
    )
    print("| File | Seconds | Processor seconds |\n|---|---|---|")
    with TemporaryDirectory() as folder:
        path = Path(folder, "rows")
        for name, write in WRITERS.items():
            write(rows, path)
            wall, processor = time.perf_counter(), time.process_time()
            load(DataSettings(source=str(path)), seed=0)
            wall, processor = time.perf_counter() - wall, time.process_time() - processor
            print(f"| {name} | {wall:.0f} | {processor:.0f} |", flush=True)


if __name__ == "__main__":
    main()
