import numpy as np
import pytest

from p2prec.data.loading import read_edges
from p2prec.errors import InputError


@pytest.mark.parametrize("header", ["", "listener\tsender\n", "# From\tTo\n"])
def test_edges_are_numbered_and_losses_counted(header, saved):
    edges, notes = read_edges(saved(header + "9\t7\n7\t007\n7\t8\n9\t9\n9\t7\n"), ["007", "7", "9"])
    assert (edges.tolist(), edges.dtype) == ([[1, 0], [2, 1]], np.int32)
    assert notes[-3:] == [
        "Left out 1 edge whose users are unknown or were filtered out.",
        "Left out 1 edge from a user to the same user.",
        "Left out 1 edge listed before.",
    ]


def test_a_graph_of_strangers_is_refused(saved):
    with pytest.raises(InputError, match=r"No edge.*such as 'ann'"):
        read_edges(saved("1,2\n"), ["ann", "bob"])
