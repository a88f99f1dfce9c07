"""The digest of a small run of every built-in method, in both topologies.

    python experiments/digests.py before.json    # the first time, it writes the file
    python experiments/digests.py before.json    # after a change, it lists what differs

Digests depend on the processor, so record and compare on one machine.
"""

import json
import sys
import tempfile
from pathlib import Path

import p2prec
from p2prec.config.catalog import ROLES

SMALL = {
    "actors": 0,
    "rounds": 7,
    "data": {"users": 40, "items": 150},
    "attack.fraction": 0.1,
    "neighbors": {"count": 12, "refresh_every": 3},
    "federated.clients": 12,
}
VARIANTS = {
    "faults": {"network": {"loss": 0.1, "delay": 2, "offline": 0.2, "late": 0.2, "join_round": 5}},
    "paper": {"preset": "paper"},
    "half tables": {"storage.precision": "float16", "defense": "ucsu"},
    "weight decay": {"training.weight_decay": 0.001},
    "listed only": {"neighbors.accept_unlisted": False},
    "hub against bounded": {"attack": "hub", "defense": "bounded"},
    "hub against ucsu": {"attack": "hub", "defense": "ucsu", "attack.sees_signatures": True},
    "chain": {"attack": "cluster", "defense": "union+clip"},
    "refusals": {"defense": f"{Path(__file__).parents[1]}/docs/examples/reputation.py:Reputation"},
}


def cases(edges: Path) -> dict[str, dict]:
    found = {"clean": {}}
    for section, role in ROLES.items():
        for name in sorted(role.builtin):
            found[f"{section} {name}"] = {"attack": "pamn", section: name}
    found["neighbors file"]["neighbors.path"] = str(edges)
    return found | {name: {"attack": "pamn"} | own for name, own in VARIANTS.items()}


def digests() -> dict[str, str]:
    found = {}
    with tempfile.TemporaryDirectory() as scratch:
        edges = Path(scratch, "edges.txt")
        edges.write_text("".join(f"{i} {(i + j) % 40}\n" for i in range(40) for j in (1, 2, 7)))
        for topology in "p2p", "federated":
            for name, settings in cases(edges).items():
                try:
                    digest = p2prec.run(SMALL, topology=topology, **settings).digest
                except p2prec.InputError:
                    digest = "refused"
                found[f"{topology}: {name}"] = digest
    return found


if __name__ == "__main__":
    path, now = Path(sys.argv[1]), digests()
    if not path.exists():
        path.write_text(json.dumps(now, indent=1))
    before = json.loads(path.read_text())
    changed = [name for name in before if before[name] != now.get(name)]
    print(*changed, f"{len(before) - len(changed)} of {len(before)} are the same.", sep="\n")
    sys.exit(bool(changed))
