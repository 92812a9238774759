"""The result of `theory` and `lab reproduce`: tables, charts and pictures, and how a paper's claims fared."""

from typing import Literal

from pydantic import Field

from eigentell.core.record import Numbers, Packed, Record, Result

Cell = bool | int | float | str | None
Outcome = Literal["held", "partly held", "did not hold", "not run"]


class Series(Record):
    label: str = ""
    x: Numbers
    y: Numbers
    error: Numbers | None = None
    style: Literal["line", "points", "joined", "dashed"] = "joined"
    colour: int | None = None  # series that belong together share one


class Chart(Record):
    title: str = ""
    x_label: str
    y_label: str
    series: list[Series]
    log_x: bool = False  # with room for zero
    log_y: bool = False
    shares: bool = False  # the heights run from 0 to 1


class Direction(Record):
    caption: str
    values: Packed  # C×H×W, signed


class Claim(Record):
    source: str
    claim: str
    paper: str
    ours: str
    outcome: Outcome


class Section(Record):
    title: str
    text: str = ""
    claims: list[Claim] = Field(default_factory=list)
    table: list[dict[str, Cell]] = Field(default_factory=list)
    charts: list[Chart] = Field(default_factory=list)
    directions: list[Direction] = Field(default_factory=list)


class StudyResult(Result):
    kind: Literal["study"] = "study"
    title: str
    summary: str
    sections: list[Section]

    @property
    def claims(self) -> list[Claim]:
        return [claim for section in self.sections for claim in section.claims]


def claim(source: str, text: str, paper: str, ours: str, *tests: object) -> Claim:
    """It held if every test passed, and partly held if some did."""
    outcome: Outcome = "held" if all(tests) else "partly held" if any(tests) else "did not hold"
    return Claim(source=source, claim=text, paper=paper, ours=ours, outcome=outcome if tests else "not run")
