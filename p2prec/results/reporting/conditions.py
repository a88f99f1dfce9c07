"""The filter, the split and each method's settings, as a paper must state them."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from p2prec.results.reporting.runs import NONE, Preparation
from p2prec.results.reporting.study import Study


def conditions(study: Study) -> Iterator[tuple[str, str]]:
    """What, and how it was set. The runs of one study differ in seed, attack and defense alone."""
    finished = [(run, run.config) for run in study.runs if run.config]
    if not finished:
        return
    config = finished[0][1]
    yield "filter", _filter(config.data)
    yield "split", _split(config.data)
    for section in "model", "training", "federated" if study.federated else "neighbors", "network":
        yield section, _settings(getattr(config, section))
    for attack, own in {run.attack: own for run, own in finished if run.attack != NONE}.items():
        yield f"attack {study.attack_label(attack)}", _settings(own.attack)
    for defense, own in {run.defense: own for run, own in finished if run.defense != NONE}.items():
        yield f"defense {study.defense_label(defense)}", _settings(own.defense)


def _filter(data: Preparation) -> str:
    steps = []
    if data.sample_users:
        steps.append(f"A sample of {data.sample_users:,} users.")
    if data.min_rating is not None:
        steps.append(f"Only ratings of at least {data.min_rating:g}.")
    if data.min_interactions > 1:
        steps.append(f"Only users and items with at least {data.min_interactions} interactions.")
    return " ".join(steps) or "None."


def _split(data: Preparation) -> str:
    def part(share: float | None, count: int) -> str:
        amount = f"{100 * share:g}%" if share else count
        return f"{'the latest' if data.split == 'last' else 'a random'} {amount}"

    test = f"{part(data.test_share, 1)} of each user's items"
    words = f"Test: {'as given with the data' if data.split == 'given' else test}."
    if data.validation_share or data.validation_items:
        words += f" Validation: {part(data.validation_share, data.validation_items)} of the rest."
    if data.seed is not None:
        return f"{words} Drawn once, from seed {data.seed}."
    return words + " Drawn anew for each seed." * ("random" in words)


def _settings(section: dict[str, Any]) -> str:
    """Each method with its own settings, then those of the section."""
    methods = {name: own for name, own in section.items() if isinstance(own, dict)}
    general = {key: value for key, value in section.items() if key not in {*methods, "name"}}
    parts = [f"{name}: {_listed(own) or 'no settings'}" for name, own in methods.items()]
    return "; ".join(filter(None, [*parts, _listed(general)]))


def _listed(settings: dict[str, Any]) -> str:
    return ", ".join(
        f"{key}={_shown(value)}"
        for key, value in settings.items()
        if value != [] and key != "target_seed"
    )


def _shown(value: Any) -> str:
    if isinstance(value, str) and PurePath(value).is_absolute():
        # The folder would name the author in a paper under blind review.
        return PurePath(value).name
    return str(value).lower() if isinstance(value, bool) else str(value)
