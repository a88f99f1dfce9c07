from p2prec.cli import bar


def test_a_slow_first_round_does_not_enter_the_time_left(monkeypatch, capsys):
    clock = [0]
    monkeypatch.setattr(bar, "monotonic", lambda: clock[0])
    shown = bar.Bar()
    shown.run_started("a run", 4, [])
    for round, seconds in enumerate((600, 30), 1):
        clock[0] += seconds
        shown.round_done({"round": round, "seconds": seconds})
    lines = [line.strip() for line in capsys.readouterr().err.splitlines()]
    assert lines == ["a run", "round 1/4", "round 2/4  60 s left"]


def test_rounds_told_of_at_once_keep_their_own_pace(capsys, monkeypatch):
    monkeypatch.setattr(bar, "_LINE_SECONDS", -1)
    shown = bar.Bar()
    shown.run_started("a run", 4, [])
    for round in 1, 2:
        shown.round_done({"round": round, "seconds": 30})
    assert "round 2/4  60 s left" in capsys.readouterr().err
