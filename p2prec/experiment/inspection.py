"""What a data set holds, and what a run on it would need."""

from typing import Any

from p2prec.config.spec import Spec
from p2prec.data import loading
from p2prec.errors import InputError
from p2prec.experiment.plan import load_data, make_plan
from p2prec.runtime.machine import Node


def inspect(spec: Spec, frame: object | None) -> dict[str, Any]:
    found = loading.inspect(spec.data, frame)
    try:
        plan = make_plan(spec, load_data(spec, frame))
    except InputError as error:
        return found | {"memory": None, "notes": [*found["notes"], f"It cannot run yet: {error}"]}
    node, need = Node.measure(spec.storage.folder), plan.footprint
    memory = {
        "total_mb": round(need.total(plan.actors([node])) / 1e6),
        "tables_mb": round((need.tables + need.budgeted) / 1e6),
        "precision": plan.spec.storage.precision,
        "rows": plan.setup.budget,
        "free_mb": round(node.memory / 1e6),
    }
    return found | {"memory": memory}
