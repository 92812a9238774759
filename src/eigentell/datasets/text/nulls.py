"""What each text detector's highest statistic is in honest sets. `benchmarks.data.text_nulls` writes the file."""

from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any, ClassVar

import numpy as np

from eigentell.core.calibration import Calibration
from eigentell.core.findings import Confidence
from eigentell.core.results.data import RowGroup
from eigentell.datasets.evidence import DataDetector
from eigentell.datasets.text.blocks import BLOCK_CHARACTERS


@cache
def honest_nulls() -> Calibration:
    return Calibration.model_validate_json(files(__package__).joinpath("calibration.json").read_bytes())


@dataclass(frozen=True)
class TextDetector(DataDetector):
    """A detector with one statistic. Its null is that of the name in `statistic`."""

    statistic: ClassVar[str]

    calibration: Calibration = field(default_factory=honest_nulls)
    block_characters: int = BLOCK_CHARACTERS

    def score(self, value: float) -> float:
        """Deviations above the honest mean, as a share of the threshold."""
        return max(self.calibration.score(self.statistic, value), 0.0) / self.calibration.threshold

    def confidence(self, score: float) -> Confidence:
        return "confirmed" if score >= self.calibration.confirming / self.calibration.threshold else "review"

    def group(self, target: int | str, rows: np.ndarray, score: float, **fields: Any) -> RowGroup:
        fields = {"confidence": self.confidence(score)} | fields
        return RowGroup(target=target, rows=rows.tolist(), score=score, check=self.name, **fields)
