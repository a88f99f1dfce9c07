"""Adds scores to a finished run. None that it has is lost, unless it is computed anew."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from p2prec.config.catalog import label
from p2prec.config.plugins import Plugin
from p2prec.config.spec import SCORING, Evaluation
from p2prec.errors import InputError
from p2prec.results.folder import RunFolder
from p2prec.results.rankings import Rankings
from p2prec.results.scoring import scores


def rescore(
    folder: RunFolder, asked: Evaluation, plugins: Iterable[Plugin], leads: bool = False
) -> None:
    """Only the metrics in `asked` are run. With `leads`, its first k becomes the run's first."""
    kept = Rankings.load(folder)
    with folder.locked():
        record, summary = folder.record(), folder.summary()
        stored = record["settings"]["evaluation"]
        had = Evaluation.model_validate({key: stored[key] for key in SCORING if key in stored})
        wanted = asked.lengths if leads or "k" in asked.model_fields_set else ()
        lengths = tuple(dict.fromkeys(wanted + had.lengths if leads else had.lengths + wanted))
        if max(lengths) > kept.length:
            raise InputError(
                f"{folder.path} has kept lists of {kept.length} items, so it cannot give "
                f"k={max(lengths)}. Run it again with that among its evaluation.k."
            )
        replaced = asked.methods.keys()
        both = {
            "k": lengths if len(lengths) > 1 else lengths[0],
            "sampled": asked.sampled or had.sampled,
            "groups": had.groups | asked.groups,
            "metrics": (*(m for m in had.metrics if label(m) not in replaced), *asked.metrics),
        }
        evaluation = asked.model_copy(update=both)
        fresh = scores(kept, evaluation, summary["rounds"]) | {"k": lengths[0]}
        for name, ids in asked.groups.items():
            if ids != had.groups.get(name):
                summary["groups"].pop(name, None)
        summary |= {key: _over(own, summary.get(key), replaced) for key, own in fresh.items()}
        folder.write_json("summary.json", summary)

        stored |= evaluation.model_dump(mode="json", include=set(SCORING)) | _tables(asked)
        for key in "plugins", "code":
            for gone in set(had.metrics) - set(evaluation.metrics):
                record[key].pop(gone, None)
        for plugin in (each for each in plugins if each.reference in asked.metrics):
            record["plugins"][plugin.reference] = plugin.digest
            record["code"][plugin.reference] = plugin.code
        folder.begin(record)


def catch_up(folder: RunFolder, asked: Evaluation, plugins: Collection[Plugin]) -> None:
    """For a sweep's finished cell. One that has all that is asked for is left untouched."""
    record, summary = folder.record(), folder.summary()
    stored, found = record["settings"]["evaluation"], summary["metrics"] or summary["validation"]
    has = {re.sub(r"\..*@", "@", name) for name in found}
    own = (each for each in plugins if each.reference in asked.metrics)
    if not (
        summary["k"] == asked.lengths[0]
        and all(f"{name}@{k}" in has for name in ("recall", *asked.methods) for k in asked.lengths)
        and stored["sampled"] >= asked.sampled
        and all(stored["groups"].get(name) == list(ids) for name, ids in asked.groups.items())
        and all(stored.get(name) == table for name, table in _tables(asked).items())
        and all(record["code"].get(each.reference) == each.code for each in own)
    ):
        rescore(folder, asked, plugins, leads=True)


def _tables(evaluation: Evaluation) -> dict[str, Any]:
    methods = evaluation.methods.items()
    return {name: metric.model_dump(mode="json", exclude_none=True) for name, metric in methods}


def _over(fresh: Any, old: Any, replaced: Collection[str]) -> Any:
    """`fresh`, and what else `old` has that is not of one of the `replaced` metrics."""
    if not (isinstance(fresh, dict) and isinstance(old, dict)):
        return old if fresh is None else fresh
    rest = {
        k: v for k, v in old.items() if k not in fresh and re.split("[.@]", k)[0] not in replaced
    }
    return {key: _over(value, old.get(key), replaced) for key, value in fresh.items()} | rest
