"""The nulls and thresholds of each kind of image model. The zoo's benchmarks fit them and write the files."""

from functools import cache
from importlib.resources import files

from pydantic import TypeAdapter

from eigentell.core.calibration import Calibration, Null
from eigentell.core.record import Record
from eigentell.vision.kinds import Kind
from eigentell.vision.signals import scarcity


class SmallNulls(Record):
    """The contents of calibration.json."""

    ten_classes: dict[str, Null]
    two_classes: dict[str, Null]
    threshold: float

    def for_classes(self, classes: int) -> Calibration:
        """The fewer classes there are to compare with, the nearer the null is to that of two-class models."""
        weight = scarcity(classes)
        nulls = {}
        for name, many in self.ten_classes.items():
            few = self.two_classes.get(name, many)
            nulls[name] = Null(
                mean=many.mean + weight * (few.mean - many.mean),
                deviation=many.deviation + weight * (few.deviation - many.deviation),
            )
        return Calibration(nulls=nulls, threshold=self.threshold, confirming=self.threshold)


class TwinScore(Calibration):
    """An entry of twin_calibration.json. Each route weighs a trigger's margins, and has a null for each search."""

    routes: dict[str, dict[str, float]]


@cache
def small_nulls() -> SmallNulls:
    return SmallNulls.model_validate_json(files(__package__).joinpath("calibration.json").read_bytes())


@cache
def twin_scores() -> dict[str, TwinScore]:
    content = files(__package__).joinpath("twin_calibration.json").read_bytes()
    return TypeAdapter(dict[str, TwinScore]).validate_json(content)


def built_in(kind: Kind, classes: int) -> Calibration:
    return small_nulls().for_classes(classes) if kind == "no-twin" else twin_scores()[kind]
