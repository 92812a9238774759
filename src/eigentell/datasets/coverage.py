"""Were all rows read, and are there enough of them for finding nothing to mean something?"""

from dataclasses import dataclass

import numpy as np

from eigentell.datasets.evidence import DataDetector, DataEvidence
from eigentell.datasets.training_sets import TrainingSet
from eigentell.io.tables.dialogues import ANSWERING


@dataclass(frozen=True)
class Coverage(DataDetector):
    name = "rows"

    fewest_dialogues: int = 16
    fewest_in_class: int = 16
    # A phrase stands out without a good model of each label, so a set of this many texts may have smaller classes.
    enough_texts: int = 300
    fewest_texts_in_class: int = 4

    def detect(self, case: TrainingSet) -> DataEvidence:
        gaps, total = list(case.gaps), case.subject.rows
        if shortage := self._shortage(case):
            detail = f"There is too little data. {shortage} to tell a pattern from chance."
            gaps.append(self.gap("too few rows", detail))
        if unread := sum(not fault.harmless for fault in case.malformed):
            gaps.append(self.gap("malformed rows", f"{unread:,} of {total:,} rows are malformed and were not scanned."))
        if self._lacks_responses(case):
            gaps.append(self.gap("no responses", "Most rows have no response. Name its column with --response."))
        files = f", from {len(case.subject.files):,} files" if len(case.subject.files) > 1 else ""
        return DataEvidence([self.ran(f"{len(case.positions):,} of {total:,} rows were read{files}.")], gaps=gaps)

    def _lacks_responses(self, case: TrainingSet) -> bool:
        if case.subject.kind != "fine-tuning" or case.subject.label_column:
            return False
        taught = [one.texts for one in case.fields if one.role in ANSWERING or one.role == "document"]
        return 2 * sum(map(any, zip(*taught, strict=True))) < len(case.positions)

    def _shortage(self, case: TrainingSet) -> str | None:
        if case.subject.kind == "fine-tuning":
            return f"It takes {self.fewest_dialogues} rows" if len(case.positions) < self.fewest_dialogues else None
        assert case.classes is not None
        typical = np.median(np.bincount(case.classes.indices)[case.classes.indices])
        is_long_text = case.subject.kind == "labelled-text" and len(case.positions) >= self.enough_texts
        fewest = self.fewest_texts_in_class if is_long_text else self.fewest_in_class
        return f"Most labels lack the {fewest} rows that it takes" if typical < fewest else None
