import numpy as np
import pytest

from p2prec.interfaces import Roster
from p2prec.neighbors.fixed import EdgeList, RandomGraph, Ring


def lists(rule, peers, count, seed=0, edges=None):
    roster = Roster(np.array(peers), np.zeros((len(peers), 0)), np.random.default_rng(seed), edges)
    return rule.candidates(roster, count).senders


def test_a_ring_takes_the_nearest_on_either_side():
    assert lists(Ring(), range(6), 3)[[0, 5]].tolist() == [[1, 5, 2], [0, 4, 1]]


@pytest.mark.parametrize("rule", [Ring(), RandomGraph()], ids=["ring", "random"])
@pytest.mark.parametrize("peers", [1, 2, 5, 6])
def test_a_full_list_holds_every_other_peer_once(rule, peers):
    found = np.sort(lists(rule, range(peers), peers - 1)).tolist()
    assert found == [[other for other in range(peers) if other != peer] for peer in range(peers)]


def test_random_neighbours_are_uniform():
    drawn = np.concatenate([lists(RandomGraph(), range(5), 2, seed)[3] for seed in range(400)])
    assert np.bincount(drawn).tolist() == pytest.approx([200, 200, 200, 0, 200], rel=0.15)


def test_an_edge_list_drops_loops_repeats_and_absent_peers():
    given = np.array([[3, 0], [0, 3], [0, 1], [0, 3], [2, 2], [0, 2]])
    rule = EdgeList(path="edges.txt")
    found = lists(rule, [0, 2, 3], 2, edges=rule.tidy(given))
    assert found.tolist() == [[1, 2], [-1, -1], [0, -1]]


@pytest.mark.parametrize("mutual", [False, True])
def test_messages_follow_the_edges_in_a_file(stage, tiny_plan, tmp_path, mutual):
    ids, edges = tiny_plan().data.user_ids, {(0, 5), (0, 7), (3, 0)}
    path = tmp_path / "edges.txt"
    path.write_text("".join(f"{ids[listener]} {ids[sender]}\n" for listener, sender in edges))
    links = stage({"neighbors": {"name": "file", "path": path, "mutual": mutual}}).play()[0].links
    back = {edge[::-1] for edge in edges} if mutual else set()
    assert set(zip(links.receivers, links.senders, strict=True)) == edges | back
