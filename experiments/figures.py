"""Draws docs/figures/ from the tables in results/.

python experiments/figures.py
"""

from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from p2prec.results.reporting.canvas import INK, MUTED, rendered, styled

HERE = Path(__file__).parent
BLUE, ORANGE = "#0072b2", "#d55e00"


def table(name: str) -> pl.DataFrame:
    return pl.read_csv(HERE / "results" / f"{name}.csv")


def bars(axes: list[Axes], cases: dict[str, pl.DataFrame]) -> None:
    """Exposure and recall side by side: a bar for the mean, and a dot for each seed."""
    panels = ("er", "ER@20 (lower is safer)", ORANGE), ("recall", "recall@20", BLUE)
    for axis, (metric, title, colour) in zip(axes, panels, strict=True):
        axis.barh(list(cases), [runs[metric].mean() for runs in cases.values()], color=colour)
        for place, values in enumerate(runs[metric] for runs in cases.values()):
            if len(values) > 1:
                axis.plot(values, [place] * len(values), "k.", markersize=4)
            axis.text(values.max(), place, f"  {values.mean():.3f}", va="center", size=8)
        axis.set_title(title)
    axes[0].set_xlim(0, 1.15)
    axes[1].set_xlim(0, 0.31)
    axes[0].invert_yaxis()


def defenses(figure: Figure) -> None:
    runs = table("pamn-defenses")
    cases = {"No attack": runs.filter(attack="none")}
    for (name,), some in runs.filter(attack="pamn").group_by("defense", maintain_order=True):
        cases["PAMN, no defense" if name == "none" else f"PAMN, {name}"] = some
    bars(figure.subplots(1, 2, sharey=True), cases)


def ablations(figure: Figure) -> None:
    attacks, defenses = table("pamn-ablations"), table("ucsu-ablations")
    cases = {
        "PAMN": attacks.filter(attack="pamn"),
        "PAMN w/o Reg": attacks.filter(attack="pamn(diversity=0)"),
        "PAMN w/o SI": attacks.filter(attack="pamn(substitutes=0)"),
        "PAMN, UCSU": defenses.filter(defense="ucsu"),
        "PAMN, UCSU w/o AU": defenses.filter(defense="ucsu(adaptive=False)"),
        "PAMN, UCSU w/o clip": defenses.filter(defense="ucsu(clipping=none)"),
    }
    bars(figure.subplots(1, 2, sharey=True), cases)


def shares(figure: Figure) -> None:
    runs = table("pamn-shares").group_by("variant", maintain_order=True)
    cases = {f"PAMN, {float(name.partition('=')[2]):.1%}": some for (name,), some in runs}
    bars(figure.subplots(1, 2, sharey=True), cases)


def clusters(figure: Figure) -> None:
    start = pl.col("variant").str.extract(r"clusters=(\d+)").cast(int)
    runs, axis = table("poster-clusters").with_columns(start=start).sort("start"), figure.subplots()
    for adaptive, name, colour in (True, "adaptive", ORANGE), (False, "fixed", BLUE):
        some = runs.filter(pl.col("variant").str.ends_with(f"adaptive={adaptive}"))
        axis.plot(some["start"].cast(str), some["hit"], "o-", color=colour, label=name)
    clean = table("poster-attacks").filter(attack="none")["hit"].item()
    axis.axhline(clean, color=MUTED, linestyle="--", label="no attack")
    axis.set(xlabel="clusters at the start", ylabel="HR@5")
    figure.legend(loc="outside right center")


def pairings(figure: Figure) -> None:
    """Two heat maps, in which darker is worse."""
    figure.set_size_inches(7.5, 7.4)
    runs = table("every-pairing")
    panels = ("er", "ER@20", "OrRd", 1.1), ("recall", "recall@20", "PuBu_r", runs["recall"].max())
    for axis, (metric, title, colours, top) in zip(figure.subplots(2), panels, strict=True):
        wide = runs.pivot("defense", index="attack", values=metric)
        values = wide.drop("attack").to_numpy()
        image = axis.imshow(values, cmap=colours, vmin=0, vmax=top, aspect="auto")
        for (row, column), value in np.ndenumerate(values):
            ink = "white" if sum(image.to_rgba(value)[:3]) < 1.5 else INK
            axis.text(column, row, f"{value:.3f}", color=ink, ha="center", va="center", size=7.5)
        axis.set_xticks(range(values.shape[1]), [d.replace("-", "-\n") for d in wide.columns[1:]])
        axis.set_yticks(range(len(values)), wide["attack"])
        axis.set(title=title, ylabel="attack")
    axis.set_xlabel("defense")


def uniformity(figure: Figure) -> None:
    scores, axis = table("uniformity"), figure.subplots()
    scores = scores.with_columns(gap=pl.col("score") - pl.col("score").median().over("round"))
    for hostile, (name, colour) in enumerate((("benign", BLUE), ("malicious", ORANGE))):
        some = scores.filter(hostile=hostile)
        axis.plot(some["round"], some["gap"], "_", color=colour, markersize=18, label=name)
    axis.set(xlabel="round", ylabel="uniformity, less the round's median")
    axis.legend()


def main() -> None:
    for draw in defenses, ablations, shares, clusters, pairings, uniformity:
        with styled(font_size=9):
            figure = Figure((7.5, 2.8), layout="constrained")
            draw(figure)
            image = rendered(figure, dpi=160)["png"]
        (HERE.parent / "docs" / "figures" / f"{draw.__name__}.png").write_bytes(image)


if __name__ == "__main__":
    main()
