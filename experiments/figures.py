"""Draws docs/figures/ from the tables in results/.

python experiments/figures.py
"""

from pathlib import Path

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from p2prec.results.reporting.canvas import rendered, styled

HERE = Path(__file__).parent
BLUE, ORANGE = "#0072b2", "#d55e00"


def table(name: str) -> pl.DataFrame:
    return pl.read_csv(HERE / "results" / f"{name}.csv")


def bars(axes: list[Axes], cases: dict[str, pl.DataFrame]) -> None:
    """Exposure and recall side by side: a bar for the mean, and a dot for each seed."""
    panels = ("er", "ER@20 (lower is safer)", ORANGE), ("recall", "recall@20", BLUE)
    for axis, (metric, title, colour) in zip(axes, panels, strict=True):
        axis.barh(list(cases), [runs[metric].mean() for runs in cases.values()], color=colour)
        for place, runs in enumerate(cases.values()):
            axis.plot(runs[metric], [place] * len(runs), "k.", markersize=4)
        axis.set_title(title)
    axes[0].set_xlim(0, 1)
    axes[0].invert_yaxis()


def headline(figure: Figure) -> None:
    pamn, bounded = table("pamn-ucsu"), table("bounded-hub")
    seeing = "attack.sees_signatures=True attack.fraction="
    cases = {
        "No attack": pamn.filter(attack="none"),
        "PAMN 1%, no defense": pamn.filter(attack="pamn", defense="none"),
        "PAMN 1%, UCSU": pamn.filter(defense="ucsu"),
        "hub 0.2%, no defense": table("hub-undefended"),
        "hub 1%, UCSU": table("hub-ucsu"),
        "hub 1% with all signatures, bounded": bounded.filter(variant=f"{seeing}0.01"),
        "hub 5% with all signatures, bounded": bounded.filter(variant=f"{seeing}0.05"),
    }
    bars(figure.subplots(1, 2, sharey=True), cases)


def uniformity(figure: Figure) -> None:
    scores, axis = table("uniformity"), figure.subplots()
    scores = scores.with_columns(gap=pl.col("score") - pl.col("score").median().over("round"))
    for hostile, (name, colour) in enumerate((("benign", BLUE), ("malicious", ORANGE))):
        some = scores.filter(hostile=hostile)
        axis.plot(some["round"], some["gap"], "_", color=colour, markersize=18, label=name)
    axis.set(xlabel="round", ylabel="uniformity, less the round's median")
    axis.legend()


def main() -> None:
    for draw in headline, uniformity:
        with styled():
            figure = Figure((7.5, 2.8), layout="constrained")
            draw(figure)
            image = rendered(figure)["png"]
        (HERE.parent / "docs" / "figures" / f"{draw.__name__}.png").write_bytes(image)


if __name__ == "__main__":
    main()
