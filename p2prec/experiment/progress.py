"""How the driver tells a watcher what is happening."""

from typing import Any


class Progress:
    """Does nothing; the command line draws a bar."""

    def sweep_started(self, runs: int) -> None:
        pass

    def run_started(self, label: str, rounds: int, notes: list[str]) -> None:
        pass

    def stage(self, name: str) -> None:
        """What is going on, or "" for the rounds themselves."""

    def round_done(self, record: dict[str, Any]) -> None:
        """`record` is the round's line of rounds.jsonl."""

    def run_ended(self) -> None:
        pass
