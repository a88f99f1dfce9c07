from collections import Counter, defaultdict, deque

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from p2prec.messages.gradient import Gradient
from p2prec.protocol import snapshot


def test_state_comes_back_with_its_types():
    state = {
        (1, "a"): [None, True, 0.1 + 0.2, float("inf"), 2**70, "tensor", ["array", 1], ()],
        3: [{4}, frozenset({5}), Counter("aab"), defaultdict(list, a=[1]), deque([1], maxlen=2)],
        "arrays": [np.float16(0.5), np.arange(6).reshape(2, 3).T, np.zeros((0, 2), np.float32)],
        "tensors": [torch.tensor(2.5), torch.tensor([True]), torch.arange(6)[::2]],
    }
    assert repr(snapshot.load(snapshot.dump(state))) == repr(state)


def test_what_is_built_shares_no_memory(random_gradient):
    gradient = random_gradient(np.random.default_rng(0), 9, 3, 2)
    flat = snapshot.flatten(gradient)
    snapshot.build(flat).values.zero_()
    again = snapshot.build(flat)
    assert_close((again.dense(9), again.network), (gradient.dense(9), gradient.network))
    assert isinstance(again, Gradient)


@pytest.mark.parametrize("value", [object(), np.array([None]), defaultdict(lambda: 1)])
def test_what_would_need_a_pickle_is_refused(value):
    with pytest.raises(TypeError, match="State cannot hold"):
        snapshot.dump({"key": value})
