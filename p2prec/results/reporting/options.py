"""What a user may choose about a report, and the words and numbers that follow from it."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError

from p2prec.errors import InputError
from p2prec.results.reporting.statistics import Estimate

_METRICS = {
    "recall": "Recall",
    "precision": "Precision",
    "hit": "HR",
    "sampled_hit": "Sampled HR",
    "ndcg": "NDCG",
    "er": "ER",
}
_GUTTER = 0.25
"""Inches between a paper's two columns."""


class ReportOptions(BaseModel, frozen=True):
    """`p2prec.report` says what each is."""

    compare: str | None = None
    names: dict[str, Annotated[str, Field(min_length=1)]] = {}
    k: int | None = Field(default=None, ge=1)
    on: Literal["test", "validation"] | None = None
    spread: Literal["sd", "ci"] = "sd"
    digits: int = Field(default=4, ge=1, le=10)
    width: float = Field(default=3.3, ge=2.5, le=10)

    @classmethod
    def checked(cls, **given: Any) -> Self:
        try:
            return cls(**{key: value for key, value in given.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
        raise InputError(f"{first['loc'][0]} cannot be {first['input']!r}: {first['msg']}.")

    @property
    def page_width(self) -> float:
        """Of both columns; or of the one, where that is as wide as a page's text."""
        return 2 * self.width + _GUTTER if self.width < 4.5 else self.width

    @property
    def spread_words(self) -> str:
        return "± standard deviation" if self.spread == "sd" else "[95% confidence interval]"

    def label(self, name: str) -> str:
        return self.names.get(name, name)

    def metric_label(self, name: str) -> str:
        usual = re.sub(r"^\w+(?=@)", lambda found: _METRICS.get(found[0], found[0]), name)
        return self.names.get(name, usual)

    def bar(self, estimate: Estimate) -> tuple[float, float]:
        """The ends of its error bar."""
        ends = estimate.around(estimate.deviation if self.spread == "sd" else estimate.margin)
        return ends or (estimate.mean, estimate.mean)

    def written(self, estimate: Estimate, sign: str = "", style: str = "f") -> tuple[str, str]:
        """The mean, and the spread that follows it."""
        form = f"z.{self.digits}{style}"
        mean = format(estimate.mean, sign + form)
        if estimate.deviation is None:
            return mean, ""
        if self.spread == "sd":
            return mean, f" ± {estimate.deviation:{form}}"
        low, high = self.bar(estimate)
        return mean, f" [{low:{form}}, {high:{form}}]"
