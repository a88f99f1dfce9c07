"""Every operation of an inbox against its formula on dense arrays."""

from typing import NamedTuple

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from p2prec.messages.gradient import Gradient
from p2prec.messages.inbox import Inbox
from p2prec.messages.mailbag import inbox_of

ITEMS = 23


class Case(NamedTuple):
    inbox: Inbox
    tables: np.ndarray
    """(senders, items, dim), as scaled."""

    networks: np.ndarray
    touched: np.ndarray
    weights: np.ndarray


def close(actual, expected):
    assert_allclose(np.asarray(actual), expected, rtol=2e-5, atol=2e-5)


def same(gradient, table, network):
    close(gradient.dense(ITEMS), table)
    close(gradient.network, network)


@pytest.fixture(params=["float32", "bfloat16"])
def precision(request):
    return request.param


@pytest.fixture(
    params=[
        # senders, dim, network, share of the items touched
        (1, 1, 0, 0.5),
        (3, 7, 5, 0.15),
        (8, 16, 0, 0.9),
        (9, 32, 40, 0.5),
        (12, 35, 17, 0.3),
        (6, 64, 16, 0.6),
    ],
    ids=str,
)
def plain(request, random_gradient, precision):
    senders, dim, network, share = request.param
    rng = np.random.default_rng(dim)
    # The second sender's message is empty.
    sent = [random_gradient(rng, ITEMS, dim, network, share * (i != 1)) for i in range(senders)]
    stored = getattr(torch, precision)
    tables = np.stack([each.dense(ITEMS).to(stored).double() for each in sent])
    networks = np.stack([each.network.to(stored).double() for each in sent])
    inbox = inbox_of(sent, ITEMS, precision)
    return Case(inbox, tables, networks, tables.any(axis=2), np.ones(senders))


@pytest.fixture(params=["as sent", "scaled, weighed and thinned"])
def case(request, plain):
    if request.param == "as sent":
        return plain
    inbox, tables, networks, touched, weights = plain
    rng = np.random.default_rng(1)
    for network in False, True:
        factors, by_row = rng.uniform(-2, 2, len(inbox)), rng.uniform(-2, 2, touched.sum())
        inbox = inbox.scale(torch.tensor(factors), network).scale_rows(torch.tensor(by_row))
        tables *= factors[:, None, None]
        tables[touched] *= by_row[:, None]
        networks *= factors[:, None] if network else 1
        more = rng.uniform(0.5, 3, len(inbox))
        inbox, weights = inbox.weigh(torch.tensor(more)), weights * more
    kept = np.arange(len(inbox)) % 4 != 2
    parts = tables, networks, touched, weights
    return Case(inbox.keep(torch.tensor(kept)), *(part[kept] for part in parts))


def test_messages_read_back(case):
    assert case.inbox.lengths().tolist() == case.touched.sum(axis=1).tolist()
    assert case.inbox.rows().tolist() == case.touched.nonzero()[1].tolist()
    close(case.inbox.weights, case.weights)
    for message, table, network in zip(case.inbox, case.tables, case.networks, strict=True):
        same(message, table, network)
    same(case.inbox[-1], case.tables[-1], case.networks[-1])


def test_norms(case):
    by_row = np.linalg.norm(case.tables, axis=2)
    whole = np.linalg.norm(by_row, axis=1)
    close(case.inbox.row_norms(), by_row[case.touched])
    close(case.inbox.norms(), whole)
    close(case.inbox.norms(network=True), np.hypot(whole, np.linalg.norm(case.networks, axis=1)))
    for k in 1, 3, 100:
        largest = [sorted(norms[norms > 0], reverse=True)[:k] or [0] for norms in by_row]
        close(case.inbox.kth_row_norm(k), [each[-1] for each in largest])


def test_mean(case):
    means = (np.average(part, 0, case.weights) for part in (case.tables, case.networks))
    same(case.inbox.mean(), *means)


def test_dot(case, random_gradient):
    other = random_gradient(np.random.default_rng(2), ITEMS, case.tables.shape[2])
    expected = (case.tables * other.dense(ITEMS).numpy()).sum(axis=(1, 2))
    assert_allclose(case.inbox.dot(other), expected, rtol=1e-4, atol=1e-4)


def test_values_at_some_items(case):
    for rows in [], [4], [22, 0, 7, 0, 3, 7, 7], list(range(ITEMS)):
        close(case.inbox.at(torch.tensor(rows, dtype=torch.int64)), case.tables[:, rows])
    for outside in -1, ITEMS:
        with pytest.raises(IndexError, match="outside the table"):
            case.inbox.at(torch.tensor([outside]))


def test_distances(case):
    flat = np.hstack([case.tables.reshape(len(case.tables), -1), case.networks])
    close(case.inbox.distances(), np.square(flat[:, None] - flat).sum(axis=2))


@pytest.mark.parametrize("network", [False, True])
def test_clip(case, network):
    squares = np.square(case.tables).sum(axis=(1, 2)) + network * np.square(case.networks).sum(1)
    limit = np.sqrt(squares.mean()) * 0.9
    factors = limit / np.maximum(np.sqrt(squares), limit)
    clipped = case.inbox.clip(limit, network)
    for message, table, weights, by in zip(clipped, *case[1:3], factors, strict=True):
        same(message, table * by, weights * (by if network else 1))


def test_clip_rows(case):
    norms = np.linalg.norm(case.tables, axis=2, keepdims=True)
    limit = np.median(norms[norms > 0])
    expected = case.tables * limit / np.maximum(norms, limit)
    close([message.dense(ITEMS) for message in case.inbox.clip_rows(limit)], expected)


def by_item(case, touched_only, rule):
    """`rule` on each item's rows, and on the networks."""
    rows = [case.tables[case.touched[:, item] | (not touched_only), item] for item in range(ITEMS)]
    zero = np.zeros(case.tables.shape[2])
    return [rule(each) if len(each) else zero for each in rows], rule(case.networks)


@pytest.mark.parametrize("touched_only", [False, True])
def test_trimmed_mean_and_median(case, touched_only):
    for share in 0, 0.1, 0.25, 0.4:

        def trimmed(rows, share=share):
            cut = max(int(share * len(rows)), share > 0 and len(rows) > 2)
            return np.sort(rows, axis=0)[cut : len(rows) - cut].mean(axis=0)

        same(case.inbox.trimmed_mean(share, touched_only), *by_item(case, touched_only, trimmed))
    medians = by_item(case, touched_only, lambda rows: np.median(rows, axis=0))
    same(case.inbox.median(touched_only), *medians)


@pytest.mark.parametrize("touched_only", [False, True])
def test_nearest_to_mean(case, touched_only):
    chosen = case.inbox.nearest_to_mean(touched_only)
    tables, networks = by_item(case, touched_only, lambda rows: rows)
    for row, rows in zip([*chosen.dense(ITEMS), chosen.network], [*tables, networks], strict=True):
        rows = np.atleast_2d(rows)
        gaps = np.linalg.norm(rows - rows.mean(axis=0), axis=1)
        # Two rows are equally far from their mean.
        nearest = rows[gaps <= gaps.min() + 1e-5]
        assert np.linalg.norm(nearest - row.numpy(), axis=1).min() < 1e-4


def column(*values):
    return inbox_of([Gradient.of_table(torch.tensor([[float(v)]])) for v in values], 1)


@pytest.mark.parametrize("outlier", [1e18, -1e18])
def test_a_huge_outlier_leaves_no_trace_in_the_trimmed_mean(outlier):
    inbox = column(1e-3, outlier, 2e-3, 3e-3, -outlier / 1e6)
    assert inbox.trimmed_mean(0.2).values.item() == pytest.approx(2e-3)


def test_a_share_that_floats_cannot_hold_still_trims_a_whole_number():
    assert 0.29 * 100 < 29
    assert column(*[0] * 71, *[9] * 29).trimmed_mean(0.29).values.item() == 0


def test_an_inbox_with_nobody_left_gives_zeros(plain):
    empty = plain.inbox.keep(torch.zeros(len(plain.inbox), dtype=torch.bool))
    for result in empty.mean(), empty.median(), empty.median(True), empty.nearest_to_mean():
        same(result, 0 * plain.tables[0], 0 * plain.networks[0])
    assert empty.distances().shape == (0, 0)
    assert len(empty.norms()) == len(empty.row_norms()) == 0


def test_zero_weights_give_a_zero_mean_and_silence_their_senders():
    inbox = column(1, 2, 3)
    assert inbox.weigh(torch.zeros(3)).mean().dense(1).item() == 0
    muted = inbox.weigh(torch.tensor([0, 1, 1])).scale(torch.tensor([1, 1, 0]))
    assert muted.silenced().tolist() == [True, False, True]
    assert muted.mean().values.item() == 1


def test_what_a_method_reads_or_hands_in_is_not_shared():
    factors = torch.tensor([1.0, 2.0])
    inbox = column(3, 4).scale_rows(factors)
    reads = inbox.senders, inbox.weights, inbox.lengths(), inbox.rows(), inbox.row_norms()
    for tensor in *reads, inbox.norms(), inbox[0].values, inbox[0].rows, factors:
        tensor += 5
    assert inbox.senders.tolist() == [0, 1]
    assert inbox.norms().tolist() == [3, 8]
    assert inbox.mean().dense(1).item() == 5.5


@pytest.mark.parametrize(
    ("misuse", "reason"),
    [
        (lambda inbox: inbox.keep(torch.tensor([0, 1])), "boolean"),
        (lambda inbox: inbox.keep(torch.tensor([True])), "shape"),
        (lambda inbox: inbox.scale(torch.ones(3)), "shape"),
        (lambda inbox: inbox.scale_rows(torch.ones(1)), "shape"),
        (lambda inbox: inbox.weigh(torch.tensor([1, torch.nan])), "NaN"),
        (lambda inbox: inbox.weigh(torch.tensor([-1, -1])), "negative"),
        (lambda inbox: inbox.weigh(torch.tensor([1, -0.99])), "negative"),
        (lambda inbox: inbox.clip(-1), "negative"),
        (lambda inbox: inbox.trimmed_mean(0.6), "0.5"),
        (lambda inbox: inbox.kth_row_norm(0), "at least 1"),
        (lambda inbox: inbox.dot(Gradient.of_table(torch.ones(1, 2))), "rows of 1"),
    ],
)
def test_misuse_is_refused_before_a_kernel_runs(misuse, reason):
    with pytest.raises((ValueError, TypeError), match=reason):
        misuse(column(1, 2))
