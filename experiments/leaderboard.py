"""Audits defenses, and enters each in the leaderboard and in the tables of docs/audit.md.

    python experiments/leaderboard.py --data PATH [DEFENSE ...]

Without names it audits every built-in defense, and no defense. A row replaces an earlier one of
that defense on that data. Several commands may run at once on different defenses.
"""

import argparse
import json
import re
from pathlib import Path

from filelock import FileLock
from reproduce import HERE, given, processor

import p2prec
from p2prec.config.defaults import merged
from p2prec.defenses import BUILT_IN
from p2prec.experiment.battery import VERSION
from p2prec.results import leaderboard
from p2prec.results.folder import write_atomically

PAGE = HERE.parent / "docs" / "audit.md"
TABLES = re.compile(r"(?<=<!-- leaderboard -->\n).*(?=<!-- end -->)", re.DOTALL)

NEEDS = {"local-dp": {"defense": {"accounting": False}}}
"""It states an epsilon only where lists take no signatures, and the battery's lists do."""


def enter(card: dict, title: str | None) -> None:
    if card["changed"]:
        raise SystemExit(f"A row needs the standard settings. Leave out {card['changed'][0]}.")
    rows = [row for row in leaderboard.published() if row["battery"] == VERSION]
    beside = [row for row in rows if leaderboard.comparable(card, row)]
    title = title or (beside[0]["title"] if beside else card["data"]["name"])
    rows = [row for row in rows if not (row in beside and row["defense"] == card["defense"])]
    own = {key: value for key, value in card.items() if key not in ("search", "standing")}
    rows.append(own | {"title": title, "processor": processor()})
    write_atomically(leaderboard.PATH, "[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n")
    write_atomically(PAGE, TABLES.sub(lambda _: tables(), PAGE.read_text(encoding="utf-8")))


def tables() -> str:
    rows, lines = leaderboard.published(), []
    for title in sorted({row["title"] for row in rows}):
        lines += [
            f"### {title}",
            "",
            "| Defense | Score | Clean recall (kept) | Worst ER | Its attack | Worst ER at 1% "
            "| Worst recall | Time |",
            "|---" * 8 + "|",
            *(line(row) for row in rows if row["title"] == title),
            "",
        ]
    return "\n".join(lines)


def line(row: dict) -> str:
    clean, worst = row["clean"], row["worst"]
    cells = (
        code(row["defense"]),
        f"{row['score']:.3f}",
        f"{clean['recall@20']:.3f} ({clean['kept']:.0%})",
        f"{worst['er@20']:.2f}",
        f"{code(worst['attack'])}, {worst['fraction']:.0%}, {worst['target_band']}",
        f"{max(case['er@20'] for case in row['cases'] if case['fraction'] == 0.01):.2f}",
        f"{worst['recall@20']:.3f}",
        f"{row['cost']['time']:.1f}",
    )
    return f"| {' | '.join(cells)} |"


def code(text: str) -> str:
    """A setting's value may hold what would end the span or the cell."""
    return "`" + re.sub(r"[`|\s]", " ", text) + "`"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("defenses", nargs="*", default=["none", *BUILT_IN], metavar="DEFENSE")
    parser.add_argument("--data", required=True)
    parser.add_argument("--title", help="the heading of a new table; unset, the data's name")
    parser.add_argument("--out", type=Path, default="runs/leaderboard", help="for the audits")
    parser.add_argument("--set", action="append", default=[], help="KEY=VALUE, such as actors=0")
    arguments = parser.parse_args()
    for defense in arguments.defenses:
        settings = merged(NEEDS.get(defense, {}), given(arguments), {"defense": {"name": defense}})
        names = Path(arguments.data).stem, defense.rpartition(":")[2]
        found = p2prec.audit(arguments.out.joinpath(*names), progress=p2prec.Bar(), **settings)
        with FileLock(arguments.out / ".lock"):
            enter(found.scorecard, arguments.title)
        print(line(found.scorecard), flush=True)


if __name__ == "__main__":
    main()
