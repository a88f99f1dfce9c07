import gc
import re
import subprocess
import sys
from collections import Counter

import numpy as np
import psutil
import pytest

import p2prec
from p2prec.config.parsing import parse, read_config
from p2prec.errors import Refusal
from p2prec.experiment.plan import load_data, make_plan
from p2prec.runtime.machine import Node
from p2prec.runtime.placement import Footprint, auto_actors, place

# Runs the command line, and reports on whether it imported Ray.
WATCHED = """
import sys
from p2prec.cli.main import main
status = main()
print("ray" in sys.modules)
sys.exit(status)
"""


def watched(*arguments):
    command = [sys.executable, "-c", WATCHED, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def node(cores, memory_gb, disk_gb=0):
    return Node(cores, memory_gb * 10**9, disk_gb * 10**9, "/scratch")


def counts(tables, actors, nodes):
    return Counter(each.node for each in place(Footprint(tables, 0, 0), actors, nodes, None))


def test_actors_follow_the_cores():
    assert counts(1e9, 8, [node(2, 64), node(6, 64)]) == {0: 2, 1: 6}


def test_a_node_short_of_memory_gets_fewer():
    assert counts(40e9, 8, [node(4, 64), node(4, 12)]) == {0: 6, 1: 2}


def test_tables_that_neither_memory_nor_disk_holds_are_refused():
    assert counts(40e9, 2, [node(2, 16, disk_gb=40)]) == {0: 2}
    with pytest.raises(Refusal, match=r"/scratch has 10\.0 GB free"):
        counts(40e9, 2, [node(2, 16, disk_gb=10)])


@pytest.mark.parametrize(
    ("tables_gb", "nodes", "limit_gb", "actors"),
    [
        (1, [node(1, 64)], None, 2),
        (1, [node(2, 64), node(6, 64)], None, 8),
        (1, [node(64, 16)], None, 41),  # three quarters of 16 GB, at 0.29 GB each
        (1, [node(64, 256)], 16, 41),
        (12, [node(64, 16, disk_gb=99)], None, 10),  # 3.1 GB is left beside Ray and the tables
        (40, [node(64, 16, disk_gb=99)], None, 13),  # on disk anyway: a quarter of 16 GB
        (40, [node(64, 16, disk_gb=28)], None, 3),  # a fourth would overfill the disk
        (2.7, [node(2, 4)], None, 1),
    ],
)
def test_auto_takes_the_cores_that_memory_has_room_for(tables_gb, nodes, limit_gb, actors):
    need = Footprint(tables_gb * 1e9, 0, 0)
    assert auto_actors(need, nodes, limit_gb) == actors
    assert len(place(need, actors, nodes, limit_gb)) == actors


def test_auto_fits_whenever_any_number_does_and_a_refusal_advises_only_what_works():
    def refusal(actors):
        try:
            place(need, actors, nodes, None)
        except Refusal as error:
            return str(error)

    rng, advised = np.random.default_rng(0), set()
    for _ in range(300):
        need = Footprint(*rng.random(5) ** 3 * [40e9, 8e9, 2e9, 1e9, 1e8])
        nodes = [node(*rng.integers(1, [16, 16, 40]).tolist()) for _ in range(rng.integers(1, 4))]
        auto = auto_actors(need, nodes, None)
        if refusal(auto):
            assert all(map(refusal, range(1, sum(each.cores for each in nodes) + 1)))
        for actors in auto, 40:
            for fewer in map(int, re.findall(r"--actors (\w+)", refusal(actors) or "")):
                assert fewer < actors and not refusal(fewer)
                advised.add(fewer)
    assert {0, 1, 2} < advised


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (["--actors=per-user", "--set=storage.memory_gb=2"], "fewer actors"),
        (["--actors=auto", "--set=storage.memory_gb=0.1"], "To run it, raise storage.memory_gb"),
    ],
)
def test_a_run_that_cannot_fit_is_refused_before_ray(tiny, tmp_path, options, advice):
    done = watched("run", tiny, "--out", tmp_path / "run", *options)
    assert (done.returncode, done.stdout) == (2, "False\n")
    assert advice in done.stderr
    assert not (tmp_path / "run").exists()


def test_no_actors_means_no_ray(tiny, tmp_path, digest):
    done = watched("run", tiny, "--out", tmp_path, "--actors=0", "--json")
    assert digest in done.stdout
    assert done.stdout.endswith("False\n")


def test_tables_on_disk_give_the_same_digest(tiny, after, tmp_path, digest):
    def mapped():
        return [m for m in psutil.Process().memory_maps() if m.path.startswith(str(tmp_path))]

    config, during = parse(read_config(tiny)), []
    need = make_plan(config, load_data(config)).footprint
    storage = {"memory_gb": (need.total(0) - need.tables / 2) / 1e9, "folder": str(tmp_path)}
    look = after(3, lambda: during.extend(mapped()))
    assert p2prec.run(tiny, actors=0, storage=storage, progress=look).summary["digest"] == digest
    assert during
    gc.collect()
    assert not mapped()


def test_ten_runs_leave_nothing_behind(tiny):
    me, sizes = psutil.Process(), []
    for _ in range(10):
        p2prec.run(tiny, actors=0, rounds=3)
        gc.collect()
        sizes.append((me.num_fds(), len(me.children()), me.memory_info().rss))
    assert sizes[-1][:2] == sizes[1][:2]
    assert sizes[-1][2] - sizes[1][2] < 30e6
