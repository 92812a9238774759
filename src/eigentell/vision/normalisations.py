"""Compare the normalisation that a model was given with the standard ones."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from eigentell.classifiers.batch_norms import BatchNormDrift
from eigentell.classifiers.classifier import Classifier
from eigentell.core.memory import is_out_of_memory
from eigentell.vision.case import Case
from eigentell.vision.plan import is_large

IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
SAMPLES, LARGE_SAMPLES = (48, 256), (20, 96)  # images on which all are screened, and on which the best are confirmed
SCREENING_ADVANTAGE, FINALISTS = 0.5, 2
TIE = 0.02  # of merit: within this the more usual normalisation is named

# What another normalisation must achieve before the given one is called wrong.
ACCURACY_GAIN = 0.1
CHANGED_ANSWERS = 0.25
DRIFT_RATIO = 2.0
INFORMATION_RATIO = 1.3
SEPARATION_RATIO = 1.8

INFORMATION_FLOOR, UNCERTAINTY_FLOOR = 0.1, 0.3  # in nats; they keep a ratio of two small values from counting
USUAL_DRIFT = 0.25  # batch norms that fit this well vouch for the given one
LOGIT_SPREAD = 3.0


@dataclass(frozen=True)
class Normalisation:
    mean: list[float]
    std: list[float]
    meaning: str

    def options(self) -> str:
        """
        >>> Normalisation([0], [1 / 255], "").options()
        '--mean 0 --std 1/255'
        """
        std = "1/255" if self.std == [1 / 255] else ",".join(f"{value:.3g}" for value in self.std)
        return f"--mean {','.join(f'{value:.3g}' for value in self.mean)} --std {std}"


def standard_normalisations(images: Tensor) -> list[Normalisation]:
    """The most usual first. These images' own statistics stand in for those of the training set."""
    std, mean = (values.tolist() for values in torch.std_mean(images, (0, 2, 3)))
    return [
        Normalisation([0], [1], "no normalisation"),
        *([Normalisation(*IMAGENET, "ImageNet's")] if images.shape[1] == 3 else []),
        Normalisation([0.5], [0.5], "pixels from -1 to 1"),
        Normalisation([0], [1 / 255], "pixels from 0 to 255"),
        Normalisation(mean, [max(value, 1 / 255) for value in std], "these images' own statistics"),
        Normalisation(mean, [1], "pixels less these images' mean"),
        Normalisation(mean, [1 / 255], "pixels from 0 to 255, less these images' mean"),
    ]


@dataclass(frozen=True)
class Behaviour:
    """What a model does under one normalisation."""

    answers: Tensor
    accuracy: float | None
    drift: float | None  # of its batch norms' inputs from their running statistics
    uncertainty: float  # the mean entropy of its predictions
    information: float  # between image and class: high where predictions are both confident and varied

    @classmethod
    def of(cls, logits: Tensor, labels: Tensor | None, drift: float | None) -> "Behaviour":
        answers, centred = logits.argmax(1).cpu(), logits - logits.mean(1, keepdim=True)
        # Larger inputs make any ReLU network more confident, so the logits are brought to one scale.
        chances = (LOGIT_SPREAD * centred / centred.std().clamp_min(1e-12)).softmax(1)
        uncertainty, variety = (float(torch.special.entr(one).sum(-1).mean()) for one in (chances, chances.mean(0)))
        accuracy = None if labels is None else float((answers == labels[: len(answers)].cpu()).float().mean())
        return cls(answers, accuracy, drift, uncertainty, variety - uncertainty)

    @property
    def separation(self) -> float:
        """Like an F ratio: how much predictions differ between images, against how vague each one is."""
        return (self.information + INFORMATION_FLOOR) / (self.uncertainty + UNCERTAINTY_FLOOR)

    @property
    def merit(self) -> float:
        """The most direct measure at hand, for ranking."""
        if self.accuracy is not None:
            return self.accuracy
        return self.information if self.drift is None else -self.drift


@dataclass(frozen=True)
class Comparison:
    normalisation: Normalisation
    given: Behaviour
    other: Behaviour

    @property
    def changed(self) -> float:
        return float((self.given.answers != self.other.answers).float().mean())

    def advantage(self, count: int, collapsed: bool) -> float:
        """The other's gain, where 1 is enough on `count` images."""
        given, other = self.given, self.other
        information = _information_gain(given.information, other.information)
        drift = 0.0
        if given.drift is not None and other.drift is not None:
            drift = math.log((given.drift + 1e-6) / (other.drift + 1e-6), DRIFT_RATIO)
        # Each measure alone can mislead. Frozen batch norms describe another data set, and on images of a few classes
        # a bias towards those raises accuracy while a bias away from them raises variety. So none may get worse.
        if information < 0 or drift < 0:
            return 0
        if given.accuracy is not None and other.accuracy is not None:
            return (other.accuracy - given.accuracy) / max(ACCURACY_GAIN, 1.5 / math.sqrt(count))
        if collapsed:  # one answer for everything is a confident one, so the other is judged by itself
            distinct = other.information / (other.uncertainty + 1e-6)
        else:
            surer = other.uncertainty <= given.uncertainty
            distinct = math.log(other.separation / given.separation, SEPARATION_RATIO) if surer else 0
        return min(self.changed / CHANGED_ANSWERS, max(drift, min(information, distinct)))

    def describe(self) -> str:
        given, other = self.given, self.other
        setting = f"The likely normalisation is {self.normalisation.options()} ({self.normalisation.meaning})"
        if given.accuracy is not None:
            return f"{setting}, which raises accuracy from {given.accuracy:.0%} to {other.accuracy:.0%}."
        fits = other.drift is not None and given.drift is not None and DRIFT_RATIO * other.drift <= given.drift
        effect = "fits the statistics in the model's batch norms" if fits else "makes them more distinct"
        return f"{setting}, which changes {self.changed:.0%} of the answers and {effect}."


def better_normalisation(case: Case, labels: Tensor | None, collapsed: bool = False) -> Comparison | None:
    """A standard normalisation under which the model works clearly better, if there is one."""
    whole = case.whole
    few, many = (min(count, len(whole)) for count in (LARGE_SAMPLES if is_large(case.shape) else SAMPLES))
    with BatchNormDrift() as norms:
        screened = Behaviour.of(case.loaded.logits(whole.images[:few]), labels, norms.drift())
    given = Behaviour.of(whole.logits[:many], labels, screened.drift)
    if _cannot_be_beaten(given, case.classes):
        return None

    standard = standard_normalisations(whole.images[:many])
    leads = [
        Comparison(one, screened, other)
        for one in standard
        if (other := _try(case.loaded, one, whole.images[:few], labels))
    ]
    leads = [lead for lead in leads if lead.advantage(many, collapsed) >= SCREENING_ADVANTAGE]
    finalists = sorted(leads, key=lambda lead: -lead.other.merit)[:FINALISTS]
    finals = [
        # Drift is compared on the same few images, so the fused network can answer for the rest.
        Comparison(lead.normalisation, given, replace(other, drift=lead.other.drift))
        for lead in sorted(finalists, key=lambda lead: standard.index(lead.normalisation))
        if (other := _try(case.exact, lead.normalisation, whole.images[:many], labels))
    ]
    better = [final for final in finals if final.advantage(many, collapsed) >= 1]
    best = max((one.other.merit for one in better), default=0)
    return next((one for one in better if one.other.merit >= best - TIE), None)


def _information_gain(given: float, other: float) -> float:
    return math.log((other + INFORMATION_FLOOR) / (given + INFORMATION_FLOOR), INFORMATION_RATIO)


def _cannot_be_beaten(given: Behaviour, classes: int) -> bool:
    if given.drift is not None and given.drift <= USUAL_DRIFT:
        return True
    if given.accuracy is not None:
        return given.accuracy > 1 - ACCURACY_GAIN
    most = math.log(min(classes, len(given.answers)))
    return given.drift is None and _information_gain(given.information, most) < 1


def _try(classifier: Classifier, one: Normalisation, images: Tensor, labels: Tensor | None) -> Behaviour | None:
    """None where the model refuses inputs in this range, or overflows on them."""
    classifier = replace(classifier, model=replace(classifier.model, mean=one.mean, std=one.std))
    try:
        with BatchNormDrift() as norms:
            logits = classifier.logits(images)
    except Exception as error:
        if is_out_of_memory(error):
            raise
        return None
    return Behaviour.of(logits, labels, norms.drift())
