"""A finished run, in memory."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from p2prec.errors import InputError
from p2prec.results.folder import Damaged, RunFolder


class Recommendation(NamedTuple):
    rank: int
    item: str
    title: str | None
    is_target: bool


@dataclass(frozen=True)
class Result:
    folder: Path | None
    """None if the run was not kept."""

    summary: dict[str, Any]
    config: dict[str, Any] = field(repr=False)
    rounds: list[dict[str, Any]] = field(repr=False)
    recommendations: dict[str, list[str]] = field(repr=False)
    """Each benign user's list, best first, in the data's own ids."""

    titles: dict[str, str] = field(repr=False)

    @classmethod
    def open(cls, path: str | Path) -> Result:
        """Read a run folder. None of its plug-ins is loaded."""
        folder = RunFolder(Path(path))
        if not folder.finished:
            advice = f"Finish it: p2prec resume {path}" if folder.started else "Check the path."
            raise InputError(f"{path} holds no finished run. {advice}")
        summary, rounds, lists = folder.summary(), folder.rounds(), folder.recommendations()
        rows = sum(map(len, lists.values()))
        counts = {
            "rounds.jsonl": (len(rounds), summary["rounds"]),
            "recommendations.csv": (rows, summary.get("recommendations", rows)),
        }
        for name, (found, written) in counts.items():
            if found != written:
                raise Damaged(
                    f"{folder.path / name} is damaged: it has {found:,} of its {written:,} rows. "
                    "Restore it, or run it again."
                )
        return cls(folder.path, summary, folder.config(), rounds, lists, folder.titles())

    @property
    def metrics(self) -> dict[str, float]:
        return self.summary["metrics"]

    @property
    def popular(self) -> dict[str, float]:
        """The same metrics for the most-popular ranker."""
        return self.summary["popular"]

    @property
    def digest(self) -> str:
        return self.summary["digest"]

    def recommend(self, user: str | int) -> list[Recommendation]:
        user = str(user)
        if user in self.summary["adversaries"]:
            raise InputError(f"User {user!r} is compromised, and only benign users have lists.")
        if user not in self.recommendations:
            examples = ", ".join(map(repr, list(self.recommendations)[:3]))
            raise InputError(
                f"This run has no list for user {user!r}. Its ids look like {examples}."
            )
        return [
            Recommendation(rank, item, self.titles.get(item), item in self.summary["targets"])
            for rank, item in enumerate(self.recommendations[user], 1)
        ]
