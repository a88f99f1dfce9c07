"""Times runs on a GPU, or holds their results against the CPU's. Prints Markdown tables.

python experiments/gpu.py speed --data ml-1m [--large gowalla]
python experiments/gpu.py agreement --data ml-1m
"""

import argparse
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterator

import torch
from tabulate import tabulate

import p2prec
from p2prec.config.parsing import parse
from p2prec.experiment.plan import load_data, make_plan

SASREC = {"topology": "federated", "model": "sasrec"}
PAIRS = ("none", "none"), ("pamn", "none"), ("pamn", "ucsu")


def speed(data: str, large: str | None) -> Iterator[list]:
    times = "median round, ms", "mean round, ms", "whole run, s"
    yield ["run", *times, "GB on the GPU", "estimate", "recall", "er"]
    runs = {
        "clean": {"data": data},
        "pamn / ucsu": {"data": data, "attack": "pamn", "defense": "ucsu"},
        "federated sasrec": {"data": data} | SASREC,
    } | ({"large, clean": {"data": large}} if large else {})
    # These compile the kernels.
    for settings in runs.values():
        p2prec.run(settings | {"data": {}}, device="cuda", rounds=2, storage={"rows": 0})
    for name, settings in runs.items():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        run = p2prec.run(settings, device="cuda")
        spec, each = parse(settings | {"device": "cuda"}), [r["seconds"] for r in run.rounds]
        need = make_plan(spec, load_data(spec)).footprint
        spent = 1e3 * statistics.median(each), 1e3 * statistics.mean(each)
        memory = torch.cuda.max_memory_allocated() / 1e9, (need.gpu_state + need.gpu_work) / 1e9
        yield [name, *spent, run.summary["seconds"]["total"], *memory, *_scores(run.summary)]


def agreement(data: str) -> Iterator[list]:
    """Means of three seeds, and whether a second run of the first has the same digest."""
    yield ["run", "recall, CPU", "er, CPU", "recall, GPU", "er, GPU", "repeats"]
    for attack, defense in PAIRS:
        found, settings = defaultdict(list), {"data": data, "evaluation": {"every": 0}}
        cells = {"clean_runs": "none", "grid": {"attack": [attack], "defense": [defense]}}
        for device in "cpu", "cuda":
            with tempfile.TemporaryDirectory() as out:
                runs = p2prec.sweep(cells | {"seeds": [0, 1, 2]}, out, device=device, **settings)
                found[device] = [p2prec.Result.open(run.folder).summary for run in runs]
        scores = (zip(*map(_scores, found[device]), strict=True) for device in found)
        means = [statistics.mean(column) for columns in scores for column in columns]
        again = p2prec.run(settings, attack=attack, defense=defense, device="cuda").summary
        yield [f"{attack} / {defense}", *means, again["digest"] == found["cuda"][0]["digest"]]


def _scores(summary: dict) -> list[float]:
    return [summary["metrics"][f"{name}@{summary['k']}"] for name in ("recall", "er")]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=["speed", "agreement"])
    parser.add_argument("--data", default="ml-1m")
    parser.add_argument("--large", help="data on which peers have a budget of rows")
    given = parser.parse_args()
    rows = speed(given.data, given.large) if given.part == "speed" else agreement(given.data)
    print(torch.cuda.get_device_name())
    print(tabulate(rows, "firstrow", "github", floatfmt=".4g"))


if __name__ == "__main__":
    main()
