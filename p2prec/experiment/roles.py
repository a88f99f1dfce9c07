"""Who is hostile, who defends, and which items are targets. None depends on the methods chosen."""

import itertools

import numpy as np

from p2prec.config.spec import Spec
from p2prec.data.dataset import Dataset, ItemLists
from p2prec.errors import InputError
from p2prec.protocol.population import Population
from p2prec.results.scoring import members
from p2prec.streams import stream, uniforms

SERVER = "server"


def population(spec: Spec, data: Dataset, edges: np.ndarray | None) -> Population:
    """`edges` is a given graph between the users."""
    attack, users = spec.attack, np.arange(data.users)
    names, histories = list(data.user_ids), [data.train[user] for user in range(data.users)]
    least = 1 if attack.fraction > 0 or attack.name != "none" else 0
    count = max(round(attack.fraction * data.users), least)
    if attack.accounts == "compromised":
        return Population(users, names, histories, _compromised(spec, data, count), edges)
    if attack.name == "none":
        return Population(users, names, histories, users[:0], edges)

    # Among the real users, so that an id does not give one away.
    rng = stream(spec.seed, "fake accounts")
    places = np.sort(rng.integers(data.users + 1, size=count))
    fakes, taken = places + np.arange(count), set(names)
    length = max(int(np.median(data.train.lengths)), 1)
    free = (name for number in itertools.count(1) if (name := f"fake-{number}") not in taken)
    for id in fakes.tolist():
        names.insert(id, next(free))
        histories.insert(id, rng.choice(data.items, length, replace=False).astype(np.int32))
    users = np.insert(users, places, -1)
    graph = None if edges is None else np.flatnonzero(users >= 0)[edges]
    return Population(users, names, histories, fakes, graph)


def _compromised(spec: Spec, data: Dataset, count: int) -> np.ndarray:
    """Unless named, a prefix of one seeded permutation: a larger share includes a smaller one."""
    attack = spec.attack
    chosen = stream(spec.seed, "adversaries").permutation(data.users)[:count]
    if attack.adversaries:
        chosen = _indices("attack.adversaries", attack.adversaries, data.user_ids)
    if len(chosen) >= data.users:
        setting = (
            "attack.adversaries" if attack.adversaries else f"attack.fraction={attack.fraction}"
        )
        raise InputError(f"{setting} leaves none of the {data.users} users benign. Lower it.")
    return np.sort(chosen)


def _indices(setting: str, named: tuple[str, ...], ids: list[str]) -> np.ndarray:
    index = {id: place for place, id in enumerate(ids)}
    for id in named:
        if id not in index:
            raise InputError(
                f"{setting} names {id!r}, which is not in the data or was filtered "
                f'out. Ids are text, such as {ids[0]!r}; several are ["a", "b"].'
            )
    return np.unique([index[id] for id in named])


def peers_named(setting: str, named: tuple[str, ...], spec: Spec, peers: Population) -> list[int]:
    server = [] if spec.protocol.peers_own_tables else [SERVER]
    return _indices(setting, named, [*peers.names, *server]).tolist()


def check_measurable(spec: Spec, data: Dataset, peers: Population) -> None:
    if not (spec.evaluation.test or len(data.validation.items)):
        raise InputError("evaluation.test=false needs validation items, and the split leaves none.")
    benign = [peers.names[peer] for peer in peers.benign] if spec.evaluation.groups else []
    for name, ids in spec.evaluation.groups.items():
        members(name, ids, benign)


def logged(spec: Spec, peers: Population) -> tuple[list[int], tuple[int, ...]]:
    """Whose messages are kept, and in which rounds."""
    named = spec.evaluation.keep_messages
    if not spec.protocol.peers_own_tables and set(named) - {SERVER}:
        raise InputError(f"Clients get no messages. Set evaluation.keep_messages={SERVER}.")
    ids = peers_named("evaluation.keep_messages", named, spec, peers) if named else []
    return ids, spec.evaluation.message_rounds


def defenders(spec: Spec, population: Population) -> np.ndarray:
    """A mask with the server last. A larger share includes a smaller one.

    Adversaries are in it as often as others, so that it tells the coordinator nothing.
    """
    lots = uniforms(spec.seed, "adoption", 0, population.stream_ids[:-1])
    ranked = np.append(np.sort(lots[population.benign]), 1)
    return np.append(lots < ranked[round(spec.defense.adoption * len(population.benign))], True)


def public_pairs(spec: Spec, population: Population) -> np.ndarray:
    """(pairs, 2) of (peer, item): `attack.public_share` of the real users' training items."""
    real = np.flatnonzero(population.users >= 0)
    own = ItemLists.of(population.histories[peer] for peer in real.tolist())
    count = round((spec.attack.public_share or 0) * len(own.items))
    chosen = np.sort(stream(spec.seed, "public pairs").choice(len(own.items), count, replace=False))
    return np.column_stack([real[own.owners[chosen]], own.items[chosen]])


def targets(spec: Spec, data: Dataset) -> np.ndarray:
    attack = spec.attack
    if attack.targets:
        return _indices("attack.targets", attack.targets, data.item_ids)
    if attack.target_count >= data.items:
        raise InputError(
            f"attack.target_count is {attack.target_count}, and there are {data.items} items. "
            "Lower it."
        )
    # Counted before the split, so that the split's seed has no say in the targets.
    parts = data.train, data.validation, data.test
    counts = sum(np.bincount(part.items, minlength=data.items) for part in parts)
    rng = stream(spec.seed if attack.target_seed is None else attack.target_seed, "targets")
    shuffled = rng.permutation(data.items)
    coldest = shuffled[np.argsort(np.take(counts, shuffled), kind="stable")]
    size = max(data.items // 10, attack.target_count)
    if attack.spared:
        coldest = coldest[~np.isin(np.array(data.item_ids)[coldest], attack.spared)]
        if len(coldest) < attack.target_count:
            raise InputError("attack.spared leaves too few items to draw the targets from.")
    spare = max(len(coldest) - size, 0)
    first = {"cold": 0, "middle": spare // 2, "popular": spare}[attack.target_band]
    return np.sort(rng.permutation(coldest[first : first + size])[: attack.target_count])
