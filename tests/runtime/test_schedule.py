from types import SimpleNamespace

import pytest

from p2prec.experiment.checkpoints import Schedule


def saves(schedule, rounds, round_seconds, cost, room=True):
    store, done = SimpleNamespace(room_for=lambda size: room), []
    for round in range(1, rounds + 1):
        if schedule.due(round, round_seconds, store):
            schedule.saved(cost)
            done.append(round)
    return done


@pytest.mark.parametrize("cost", [0.1, 8, 100])
def test_by_the_clock_checkpoints_take_under_a_tenth_of_a_long_run(cost):
    done = saves(Schedule(None, 1000, cost * 250e6), 1000, 10, cost)
    assert 0 < len(done) * cost < 0.1 * 1000 * 10


def test_a_short_run_has_none():
    assert saves(Schedule(None, 30, 1e6), 30, 1, 0.1) == []


def test_a_fixed_interval_skips_the_last_round():
    assert saves(Schedule(3, 9, 1e6), 9, 1, 0.1) == [3, 6]
    assert saves(Schedule(0, 9, 1e6), 9, 1000, 0.1) == []


def test_without_room_the_run_goes_on_with_a_warning(caplog):
    assert saves(Schedule(None, 30, 2e9), 30, 60, 8, room=False) == []
    assert "no room for 2.0 GB" in caplog.text
