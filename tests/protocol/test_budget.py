"""Tables that keep only their most changed rows."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch

import p2prec
from p2prec.errors import InputError
from p2prec.experiment.plan import _with_storage
from p2prec.messages.gradient import Gradient
from p2prec.messages.mailbag import inbox_of
from p2prec.precision import Precision
from p2prec.store import BudgetedStore, DenseStore

NONE = np.zeros(0, np.int64)


def column(values):
    return Gradient(torch.tensor([*values]), torch.tensor([*values.values()])[:, None])


def test_the_least_changed_row_falls_back_to_the_start_and_a_pinned_one_never():
    start = np.arange(6, dtype=np.float32)[:, None]
    table = BudgetedStore(6, start, Precision.float32, 2, np.array([4]))
    table.add(column({0: 3.0, 1: -2.0, 2: 1.0, 4: 0.25}))
    assert table.read().flatten().tolist() == [3, -1, 2, 3, 4.25, 5]
    # Row 0 comes back to within 0.5 of the start, and gives way to a change of 1.
    table.add(column({5: 0.5, 0: -1.25}) + column({5: 0.5, 0: -1.25}))
    assert table.read().flatten().tolist() == [0, -1, 2, 3, 4.25, 6]
    assert (table.held().tolist(), table.held_norms().tolist()) == ([1, 4, 5], [1, 4.25, 6])


@pytest.mark.parametrize("precision", [Precision.float32, Precision.float16])
@pytest.mark.parametrize("budget", [1, 7, 40])
@pytest.mark.parametrize("blank", [False, True])
def test_it_equals_a_whole_table_that_is_cut_back_after_each_step(
    random_gradient, precision, budget, blank
):
    rng = np.random.default_rng(budget)
    bits = precision.encode(rng.standard_normal((40, 19)) * (not blank))
    start, pinned = precision.decode(bits.copy()).numpy(), NONE if blank else np.array([9, 3, 9])
    whole = DenseStore(bits)

    def new():
        return BudgetedStore(40, start[:0] if blank else start, precision, budget, pinned)

    table = new()
    for _ in range(25):
        gradient = random_gradient(rng, 40, 19, share=rng.random() ** 2)
        assert table.add(gradient, -0.5) and whole.add(gradient, -0.5)
        change = (whole.read() - torch.from_numpy(start)).norm(dim=1).numpy()
        change[pinned] = np.inf
        lost = np.argsort(-change)[budget + len({*pinned}) :]
        bits[lost] = precision.encode(start[lost])
        rows = torch.from_numpy(rng.integers(40, size=5))
        assert torch.equal(table.read(), whole.read())
        if blank:
            assert torch.equal(table.take(rows), whole.take(rows))
        assert torch.equal(table.read(rows), whole.read(rows))
        assert torch.equal(table.row_norms(), whole.row_norms())
        state, table = table.state(), new()
        table.restore(state)


def test_a_broken_row_is_kept_and_reported():
    table = BudgetedStore(4, np.zeros((0, 1), np.float32), Precision.float32, 1, NONE)
    assert table.add(column({0: 5.0}))
    assert not table.add(column({1: torch.nan, 2: 9.0}))
    assert table.held().tolist() == [1]
    with pytest.raises(IndexError):
        table.read(torch.tensor([4]))


@pytest.mark.parametrize("defense", ["none", "ucsu", "median"])
def test_a_budget_as_large_as_the_catalogue_gives_whole_tables(stage, tiny_plan, defense):
    settings = {"attack": "pamn", "defense": {"name": defense, "ucsu.keep_rest": True}}
    whole = stage(settings)
    assert stage(settings | {"storage.rows": 48}).finish() == whole.finish()
    # The plan takes whole tables for such a budget; the budgeted form must agree with them too.
    plan = tiny_plan(settings)
    budgeted = stage(replace(plan, spec=plan.spec.with_values("storage", rows=48)))
    budgeted.finish()
    assert isinstance(budgeted.learner(0).parameters.table, BudgetedStore)
    assert all(
        torch.equal(budgeted.peer(i).item_table, whole.peer(i).item_table) for i in range(12)
    )


def test_a_peer_keeps_its_own_items_and_a_defenses_table_obeys_the_budget(stage):
    seated = stage({"storage.rows": 5, "defense": {"name": "ucsu", "keep_rest": True}})
    seated.play(3)
    for id in range(12):
        held, own = {*seated.learner(id).parameters.table.held().tolist()}, seated.peer(id).history
        assert len(held - {*own.tolist()}) == len(held) - len(own) == 5
        assert len(seated.peer(id).table("bank").held()) == 5


@pytest.mark.parametrize(
    ("users", "items", "rows"), [(6040, 3706, 0), (16566, 11797, 1024), (100_000, 100_000, 512)]
)
def test_unset_it_follows_from_the_size_of_the_data(tiny_plan, users, items, rows):
    plan = tiny_plan({"model.ncf.dim": 32})
    spec = plan.spec.with_values("storage", rows=None, precision=None)
    data = replace(plan.data, user_ids=[""] * users, item_ids=[""] * items)
    assert _with_storage(spec, data).storage.rows == rows


def test_the_run_says_so_and_adam_is_refused(tiny_settings):
    summary = p2prec.run(tiny_settings({"storage.rows": 5})).summary
    assert summary["storage"] == {"rows": 5, "precision": "float32"}
    assert any("5 other rows" in note for note in summary["notes"])
    with pytest.raises(InputError, match="Adam"):
        p2prec.run(tiny_settings({"storage.rows": 5, "preset": "paper"}))


def test_an_inbox_of_a_vast_catalogue_gives_the_same_at_the_cost_of_its_rows(random_gradient):
    rng, spread = np.random.default_rng(0), 10**5
    sent = [random_gradient(rng, 30, 4, 3) for _ in range(5)]
    small = inbox_of(sent, 30)
    vast = inbox_of([Gradient(g.rows * spread, g.values, g.network) for g in sent], 30 * spread)

    def results(inbox, step):
        rows, probe = torch.arange(30) * step, Gradient(sent[0].rows * step, sent[0].values)
        rules = inbox.mean(), inbox.median(), inbox.trimmed_mean(0.2, True), inbox.nearest_to_mean()
        return [
            *(rule.at(rows) for rule in rules),
            inbox.dot(probe),
            inbox.at(rows),
            inbox.distances(),
        ]

    expected = results(small, 1)
    results(vast, spread)
    tracemalloc.start()
    found, peak = results(vast, spread), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    assert peak < spread and len(vast.median().rows) <= 30
