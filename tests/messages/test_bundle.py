from copy import copy

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from p2prec.messages.bundle import MessageFormat, Messages, Outbox
from p2prec.messages.gradient import Gradient
from p2prec.messages.inbox import Inbox
from p2prec.messages.mailbag import inbox_of

SHAPE = MessageFormat(items=5, dim=2, network=3)


def packed(gradients, shape=SHAPE, recipients=lambda sender: None):
    bundles = []
    outbox = Outbox(shape, lambda bundle: bundles.append(copy(bundle)))
    for sender, gradient in enumerate(gradients):
        outbox.add(sender, gradient, recipients=recipients(sender))
    outbox.flush()
    return bundles


def message(rows=(1, 3), value=1.0, width=2, network=(1.0, 1.0, 1.0)):
    return Gradient(torch.tensor(rows), torch.full((2, width), value), torch.tensor(network))


MALFORMED = {
    "NaN": message(value=torch.nan),
    "infinity": message(value=-torch.inf),
    "a norm that overflows": message(value=1e30),
    "NaN in the network": message(network=(0, torch.nan, 0)),
    "a short network": message(network=(1.0,)),
    "wide rows": message(width=3),
    "more indices than rows": message(rows=(0, 1, 2)),
    "nested indices": message(rows=((0,), (1,))),
    "fractional indices": message(rows=(0.5, 1.0)),
    "a negative index": message(rows=(-1, 2)),
    "an index past the end": message(rows=(1, 5)),
    "an index that wraps in 32 bits": message(rows=(1, 2**32 + 2)),
}


@pytest.mark.parametrize("fault", MALFORMED)
def test_a_malformed_message_is_marked_and_its_content_left_out(fault):
    (bundle,) = packed([message(), MALFORMED[fault], message(rows=(0, 4), value=2.0)])
    assert bundle.headers["malformed"].tolist() == [False, True, False]
    assert bundle.rows.tolist() == [1, 3, 0, 4]
    assert bundle.values[:, 0].tolist() == [1, 1, 2, 2]
    assert bundle.network.tolist() == [[1, 1, 1], [0, 0, 0], [1, 1, 1]]


def test_repeating_a_row_does_not_slip_past_a_clip():
    repeated = Gradient(torch.zeros(100, dtype=torch.int64), torch.full((100, 1), 0.1))
    assert inbox_of([repeated], 1).clip(1).mean().values.item() == pytest.approx(1)


def test_a_missing_network_part_is_zero_even_where_another_lay_before():
    bundles = []
    outbox = Outbox(SHAPE, lambda bundle: bundles.append(copy(bundle)))
    for gradient in message(), message(network=()):
        outbox.add(0, gradient)
        outbox.flush()
    assert [bundle.network.tolist() for bundle in bundles] == [[[1, 1, 1]], [[0, 0, 0]]]


def test_messages_that_fill_several_bundles_are_numbered_end_to_end():
    shape = MessageFormat(items=512, dim=1024, network=1)
    sent = (
        Gradient.of_table(torch.full((512, 1024), i + 1.0), torch.ones(1) * i) for i in range(9)
    )
    bag = Messages(packed(sent, shape, lambda sender: [10 + sender]), shape)
    assert len(bag.bundles) > 1
    assert bag.directed().tolist() == [[i, 10 + i] for i in range(9)]
    assert bag.sizes().tolist() == [4 * (512 * 1025 + 1)] * 9
    mean = Inbox.of(bag, np.array([0, 8])).mean()
    assert (mean.values.unique().tolist(), mean.network.tolist()) == ([5], [4])


def test_a_selection_holds_the_same_messages_and_their_recipients(random_gradient):
    rng = np.random.default_rng(0)
    sent = [random_gradient(rng, *SHAPE[:3]) for _ in range(6)]
    (bundle,) = packed(sent, recipients=lambda sender: [7, 8] if sender % 2 else None)
    bag = Messages([bundle.select(np.array([1, 2, 5]))], SHAPE)
    assert bag.directed().tolist() == [[0, 7], [0, 8], [2, 7], [2, 8]]
    inbox = Inbox.of(bag, np.arange(3))
    assert inbox.senders.tolist() == [1, 2, 5]
    for sender, got in zip([1, 2, 5], inbox, strict=True):
        assert_close((got.dense(5), got.network), (sent[sender].dense(5), sent[sender].network))
    assert_close(inbox.row_norms(), torch.cat([sent[i].values.norm(dim=1) for i in (1, 2, 5)]))


def test_bfloat16_rounds_as_torch_does_and_the_norms_are_of_what_arrives():
    values = torch.randn(40, 19, generator=torch.Generator().manual_seed(0)) * 1e-9
    values[0, :2] = torch.tensor([1 + 2**-8, 1 + 3 * 2**-8])  # ties, which go to the even side
    inbox = inbox_of([Gradient.of_table(values, values[0])], 40, "bfloat16")
    rounded = values.bfloat16().float()
    assert torch.equal(inbox[0].values, rounded)
    assert torch.equal(inbox[0].network, rounded[0])
    torch.testing.assert_close(inbox.row_norms(), rounded.norm(dim=1), rtol=1e-6, atol=0)


@pytest.mark.parametrize("bits", [0x7FFFFFFF, 0x7F800001, 0x7F800000, 0x7F7FFFFF])
def test_bfloat16_hides_no_nan_or_overflow(bits):
    values = torch.full((1, 17), bits, dtype=torch.int32).view(torch.float32)
    assert not len(inbox_of([Gradient.of_table(values)], 1, "bfloat16"))
