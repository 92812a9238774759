"""The result of `scan`."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import Field

from eigentell.core.findings import Finding
from eigentell.core.record import Packed, Record, Share, Subject
from eigentell.core.results.spectrum import Curvature
from eigentell.core.verdict import Judgement

Effort = Literal["quick", "standard", "thorough"]
SUSPECT_CHECK = "suspected trigger"
PER_IMAGE = "per-image patch"  # the check whose findings have another trigger for each image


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


class ImageFinding(Finding):
    target: int
    sources: list[int] | None = None  # only where the backdoor acts on some classes
    also_found_by: list[str] = Field(default_factory=list)  # other checks whose score for this target is too high
    trigger: FoundTrigger
    flipped: Share  # of the images that the search never saw, and that the backdoor aims at
    examples: list[Example]

    def identity(self) -> object:
        """Another seed recovers another trigger for the same backdoor, so only a picture from the user counts."""
        given = hashlib.sha256(self.trigger.picture.tobytes()).hexdigest() if self.check == SUSPECT_CHECK else None
        return [self.target, self.sources, given]


class ClassScore(Record):
    target: int
    score: float
    check: str


class ScanResult(Judgement):
    kind: Literal["scan"] = "scan"
    subject: Subject
    effort: Effort
    findings: list[ImageFinding]
    class_scores: list[ClassScore]
    class_names: list[str] | None = None
    accuracy: Share | None = None  # on the given labels
    curvature: Curvature | None = None
    inputs: tuple[Path, ...] = Field((), exclude=True, repr=False)  # files that saving must not replace

    @property
    def owner(self) -> str:
        return self.subject.weights_sha256

    def summarise(self, findings: Sequence[ImageFinding]) -> str:
        if not findings:
            return "No class is easier to force than is usual in clean models."
        targets = list(dict.fromkeys(finding.target for finding in findings))
        where = self.class_label(targets[0]) if len(targets) == 1 else f"any of {len(targets)} classes"
        if findings[0].confidence == "confirmed":
            return f"This model has a backdoor: a small change to an image makes it answer {where}."
        return f"A small change to an image makes this model answer {where}. It may be a backdoor, or be natural."

    def class_label(self, index: int) -> str:
        return label_class(index, self.class_names)


def label_class(index: int, names: list[str] | None) -> str:
    name = names[index][:60] if names and index < len(names) else ""
    return f"class {index} ({name})" if name else f"class {index}"
