"""The result of `scan`."""

from typing import Literal

from pydantic import Field

from eigentell.results.record import Judgement, Packed, Record, Share, Subject
from eigentell.results.spectrum import Curvature

Effort = Literal["quick", "standard", "thorough"]


class FoundTrigger(Record):
    family: str
    size: float
    unit: str
    parameters: Packed
    picture: Packed  # H×W×C bytes, as are all pictures


class Example(Record):
    plain: Packed
    triggered: Packed
    plain_class: int
    triggered_class: int


class Finding(Record):
    target: int
    sources: list[int] | None = None  # only where the backdoor acts on some classes
    score: float
    check: str
    also_found_by: list[str] = Field(default_factory=list)  # other checks whose score for this target is too high
    trigger: FoundTrigger
    flipped: Share  # of the images that the search never saw, and that the backdoor aims at
    examples: list[Example]


class ClassScore(Record):
    target: int
    score: float
    check: str


class ScanResult(Judgement):
    kind: Literal["scan"] = "scan"
    subject: Subject
    effort: Effort
    findings: list[Finding]
    class_scores: list[ClassScore]
    class_names: list[str] | None = None
    curvature: Curvature | None = None

    def class_label(self, index: int) -> str:
        return label_class(index, self.class_names)


def label_class(index: int, names: list[str] | None) -> str:
    return f"class {index} ({names[index][:60]})" if names and index < len(names) else f"class {index}"
