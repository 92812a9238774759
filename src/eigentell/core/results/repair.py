"""The result of `repair`."""

from typing import Any, Literal

from pydantic import Field

from eigentell.core.record import Record, Share
from eigentell.core.results.scan import Example, ScanResult

Method = Literal["weights", "project", "subtract", "blur", "twin"]
Guide = Literal["trigger", "eigenvector"]
Outcome = Literal["repaired", "not-repaired", "nothing-found", "inconclusive"]


class Figures(Record):
    """Measured on images that no fit saw."""

    accuracy: Share
    success: list[Share]  # of each finding's recovered trigger
    loss: float | None = None  # of accuracy, in points: on the labels, or else expected from the model's probabilities
    fresh_success: float | None = None  # the highest net success among triggers that the repair never saw


class TradeOff(Record):
    """What each value of the remedy's setting does to accuracy, and to the most successful recovered trigger.

    It is measured on the images that the setting was chosen on.
    """

    setting: str
    values: list[float]
    accuracy: list[float]
    success: list[float]
    chosen: float
    loss: list[float] | None = None  # the expected loss of accuracy, in points


class RepairResult(ScanResult):
    """The scan of the model as it was given, and what became of it."""

    kind: Literal["repair"] = "repair"  # type: ignore[assignment]
    outcome: Outcome
    outcome_summary: str
    method: Method
    max_drop: float  # in percentage points
    measure: Literal["accuracy", "agreement"] = "agreement"
    rounds: int = 0
    before: Figures | None = None
    after: Figures | None = None
    trade_off: TradeOff | None = None
    examples: list[Example] = Field(default_factory=list)  # the first finding's, as the repaired model sees them
    rescan: ScanResult | None = None
    model: Any = Field(None, exclude=True, repr=False)  # the repaired module; the caller's own if nothing was changed
    filter: Any = Field(None, exclude=True, repr=False)  # an input filter alone
    files: dict[str, bytes] = Field(default_factory=dict, exclude=True, repr=False)  # the remedy, ready to be saved
