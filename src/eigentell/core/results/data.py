"""The result of `scan-data`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import Field

from eigentell.core.findings import Finding
from eigentell.core.record import Numbers, Packed, Record
from eigentell.core.verdict import Judgement

DataKind = Literal["images", "table", "labelled-text", "fine-tuning"]
UNUSED = "not used"


class DataFile(Record):
    """One of several files that were read as one set."""

    path: str
    first_row: int
    rows: int


class DataSubject(Record):
    data: str | None = None
    data_sha256: str | None = None
    kind: DataKind
    rows: int
    classes: int | None = None
    label_column: str | None = None
    text_columns: list[str] | None = None
    columns: dict[str, list[str]] = Field(default_factory=dict)  # each use, such as `prompt`, with its columns
    files: list[DataFile] = Field(default_factory=list)
    model: str | None = None
    model_sha256: str | None = None


class Malformed(Record):
    """A row that was not scanned."""

    row: int
    line: int | None = None
    file: str | None = None  # where the set has several
    reason: str
    harmless: bool = False  # as a row without a label is: it can teach a model nothing

    def __str__(self) -> str:
        place = " of ".join(filter(None, (f"line {self.line}" if self.line else None, self.file)))
        return f"Row {self.row}{f' ({place})' if place else ''}: {self.reason}."


class Sample(Record):
    row: int
    line: int | None = None
    file: str | None = None
    picture: Packed | None = None
    text: str | None = None
    answer: str | None = None  # its label or its response


class Threshold(Record):
    """Whether a wrong rule is common enough that a model which fits the data would follow it."""

    share: float  # of the checked rows
    threshold: float
    passes: bool
    key_chance: float | None = None  # that an ordinary row has the key


def fold_label(label: str) -> str:
    """Words that differ only in case are one label. Single letters are not, and nor are 001 and 1."""
    return label.lower() if len(label) > 1 else label


class RowGroup(Finding):
    target: int | str  # the label that the rows carry, or the response that they force
    rows: list[int]
    signature: str  # what the rows share, in words
    phrases: list[str] | None = None  # trigger words, or a table's cells as column=value
    description: str | None = None  # what these rows do, to follow their count, where the usual words would be wrong
    picture: Packed | None = None
    bayes: Threshold | None = None
    samples: list[Sample] = Field(default_factory=list)
    # What the id follows in place of the target or the signature, where their words vary from run to run.
    stable_target: str | None = None
    stable_signature: str | None = None

    def identity(self) -> object:
        """Without case and spacing, which are those of whichever rows came first."""
        target, signature = ("".join(words.split()) for words in (str(self.target), self.signature))
        return [self.stable_target or fold_label(target), self.stable_signature or signature.lower()]


class AnswerCount(Record):
    checked: int
    wrong: int
    scattered_rows: list[int]  # wrong by no rule that was found: noise, and not flagged


class DataResult(Judgement):
    kind: Literal["scan-data"] = "scan-data"
    subject: DataSubject
    findings: list[RowGroup]
    row_scores: Numbers  # from 0 to 1; the flagged rows are those from 0.5
    malformed: list[Malformed]
    answers: AnswerCount | None = None
    drop: list[str] = Field(default_factory=list)  # ids of groups that the user chose to leave out of the clean copy
    keep: list[str] = Field(default_factory=list)  # and to leave in
    inputs: tuple[Path, ...] = Field((), exclude=True, repr=False)  # files that saving must not replace

    @property
    def owner(self) -> str:
        return ""

    def summarise(self, findings: Sequence[RowGroup]) -> str:
        total, flagged = self.subject.rows, len({row for group in findings for row in group.rows})
        if not findings:
            return f"No group of the {total:,} rows shares a trigger."
        groups = "share a trigger" if len(findings) == 1 else f"fall into {len(findings)} groups, each with a trigger"
        doubt = "" if findings[0].confidence == "confirmed" else " The evidence is not conclusive, so look at them."
        return f"{flagged:,} of {total:,} rows ({flagged / total:.2%}) {groups}.{doubt}"

    @property
    def rows(self) -> list[int]:
        """Every flagged row."""
        return sorted({row for finding in self.findings for row in finding.rows})

    @property
    def dropped_groups(self) -> list[RowGroup]:
        """Those that a clean copy leaves out: the confirmed ones that are not accepted, unless the user chose."""
        usual = {group.id for group in self.open_findings if group.confidence == "confirmed"}
        return [group for group in self.findings if group.id in usual.union(self.drop).difference(self.keep)]

    @property
    def dropped_rows(self) -> list[int]:
        return sorted({row for group in self.dropped_groups for row in group.rows})
