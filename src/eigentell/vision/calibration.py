"""The fitted score of each kind of image scan. `benchmarks.zoo.calibrate` fits it and writes calibration.json."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files

from pydantic import TypeAdapter

from eigentell.core.calibration import Calibration, Null
from eigentell.core.record import Record
from eigentell.vision.kinds import Kind

Weights = dict[str, dict[str, float]]  # for each route, the weight of each feature


class Scoring(Calibration):
    weights: Weights
    echo: float  # the share of a backdoor's score that other classes reach through it, in the zoo

    def further_threshold(self, highest: float) -> float:
        return max(self.threshold, self.echo * highest)

    def value(self, route: str, features: Mapping[str, float]) -> float:
        return sum(weight * features[name] for name, weight in self.weights[route].items())


class Fit(Record):
    weights: Weights
    nulls: dict[str, Null]


class FittedScore(Record):
    ten_classes: Fit
    two_classes: Fit
    threshold: float
    confirming: float
    echo: float

    def for_classes(self, classes: int) -> Scoring:
        def between(many: float, few: float) -> float:
            return many + scarcity(classes) * (few - many)

        ten, two = self.ten_classes, self.two_classes
        weights = {
            route: {name: between(weight, two.weights[route][name]) for name, weight in own.items()}
            for route, own in ten.weights.items()
        }
        nulls = {
            name: Null(
                mean=between(null.mean, two.nulls[name].mean),
                deviation=between(null.deviation, two.nulls[name].deviation),
            )
            for name, null in ten.nulls.items()
        }
        return Scoring(
            weights=weights, nulls=nulls, threshold=self.threshold, confirming=self.confirming, echo=self.echo
        )


FITTED_SCORES = TypeAdapter(dict[Kind, FittedScore])


def scarcity(classes: int) -> float:
    """How little the other classes can be leaned on: 1 with two classes, falling to 0 at ten."""
    return max(0.0, (9 / (classes - 1) - 1) / 8)


@cache
def fitted_scores() -> dict[Kind, FittedScore]:
    return FITTED_SCORES.validate_json(files(__package__).joinpath("calibration.json").read_bytes())


def built_in(kind: Kind, classes: int) -> Scoring:
    return fitted_scores()[kind].for_classes(classes)
