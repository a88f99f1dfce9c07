"""How the driver tells a watcher what is happening."""

from typing import Any


class Progress:
    """Does nothing: override what you need. All is called in your process, one run at a time."""

    def sweep_started(self, runs: int) -> None:
        """`runs` is how many are not yet done."""

    def run_started(self, label: str, rounds: int, notes: list[str]) -> None:
        """`label` names the data, the attack and the defense."""

    def stage(self, name: str) -> None:
        """What is going on, or "" for the rounds themselves."""

    def round_done(self, record: dict[str, Any]) -> None:
        """`record` is the round's line of rounds.jsonl. After a lost actor, rounds come again."""

    def run_ended(self) -> None:
        """Also if it has failed or was stopped."""
