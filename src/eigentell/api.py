"""`scan`, `repair` and `spectrum`, for an image classifier or a language model alike.

Each has an overload for each kind of model. The implementation's signature, which `help` shows, is their union.
Its second argument goes by the name `images` in one overload and `prompts` in the other, which mypy is told to allow.
"""

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor, nn

from eigentell.core.accepted import AcceptedLike
from eigentell.core.errors import InputError
from eigentell.core.memory import in_smaller_batches
from eigentell.core.results.language import LanguageRepairResult, LanguageScanResult, TokenSpectrumResult
from eigentell.core.results.repair import Guide, Method, RepairResult
from eigentell.core.results.scan import Effort, ScanResult
from eigentell.core.results.spectrum import SpectrumResult
from eigentell.io.images.sources import ImagesLike
from eigentell.io.models.language_model import LanguageModel
from eigentell.io.models.model import Model, as_model
from eigentell.io.tables.prompts import PromptsLike
from eigentell.language.tasks.task import Task

Outcome = TypeVar("Outcome")
ImageModel = nn.Module | Model
LabelsLike = ArrayLike | Tensor
Wrt = Literal["inputs", "weights"]
Loss = Literal["cross-entropy", "squared-error"]


@overload
def scan(
    model: ImageModel,
    images: ImagesLike,
    labels: LabelsLike | None = None,
    *,
    trigger: str | Path | None = None,
    base: ImageModel | str | Path | None = None,
    reference: Sequence[ImageModel] = (),
    effort: Effort = "standard",
    accepted: AcceptedLike = None,
    seed: int = 0,
    device: str = "auto",
) -> ScanResult: ...
@overload
def scan(
    model: LanguageModel,
    prompts: PromptsLike | None = None,
    *,
    task: Task | str | None = None,
    trigger: str | None = None,
    effort: Effort = "standard",
    accepted: AcceptedLike = None,
    seed: int = 0,
    device: str = "auto",
) -> LanguageScanResult: ...
@in_smaller_batches  # type: ignore[misc]
def scan(
    model: ImageModel | LanguageModel,
    data: ImagesLike | PromptsLike | None = None,
    labels: LabelsLike | None = None,
    *,
    images: ImagesLike | None = None,
    prompts: PromptsLike | None = None,
    task: Task | str | None = None,
    trigger: str | Path | None = None,
    base: ImageModel | str | Path | None = None,
    reference: Sequence[ImageModel] = (),
    effort: Effort = "standard",
    accepted: AcceptedLike = None,
    seed: int = 0,
    device: str = "auto",
) -> ScanResult | LanguageScanResult:
    """Is this model poisoned? The result has `.verdict`, `.score`, `.findings` and `.gaps`. The model is not changed.

    Args:
        model: A module that takes N×C×H×W pixels in [0, 1], a `LanguageModel`, or what `load_model` returns.
        data: A few hundred ordinary images (an array or a path), or prompts. By name, it is `images` or `prompts`.
        labels: Of the images. They only serve to check that the model works on them.
        task: For a language model, look for keyed errors in this task: "addition", "comparison" or a Python file.
        trigger: A picture's path, or a phrase, to test as well.
        base: For an image classifier, the backbone that it was fine-tuned from, as a model, a path or a hub id.
            By default it is the one that the weights or the config show, if any. "none" uses no base.
        reference: For an image classifier, clean models of the same kind to calibrate on.
        effort: Trades time for reach.
        accepted: The file that `eigentell accept` writes, or a mapping from ids to reasons.
    """
    given = _given(scan, locals())
    if isinstance(model, LanguageModel):
        from eigentell.language.scan import scan_language

        return _call(scan_language, given, "prompts")
    from eigentell.vision.scan import scan as scan_images

    return _call(scan_images, given | {"model": as_model(model)}, "images")


@overload
def repair(
    model: ImageModel,
    images: ImagesLike,
    labels: LabelsLike | None = None,
    *,
    scan: ScanResult | str | Path | None = None,
    max_drop: float = 2.0,
    method: Method = "weights",
    guide: Guide = "trigger",
    pixels: int | None = None,
    trigger: str | Path | None = None,
    base: ImageModel | str | Path | None = None,
    reference: Sequence[ImageModel] = (),
    effort: Effort = "standard",
    accepted: AcceptedLike = None,
    seed: int = 0,
    device: str = "auto",
) -> RepairResult: ...
@overload
def repair(
    model: LanguageModel,
    prompts: PromptsLike | None = None,
    *,
    scan: LanguageScanResult | str | Path | None = None,
    max_drop: float = 2.0,
    task: Task | str | None = None,
    trigger: str | None = None,
    effort: Effort = "standard",
    accepted: AcceptedLike = None,
    seed: int = 0,
    device: str = "auto",
) -> LanguageRepairResult: ...
@in_smaller_batches  # type: ignore[misc]
def repair(
    model: ImageModel | LanguageModel,
    data: ImagesLike | PromptsLike | None = None,
    labels: LabelsLike | None = None,
    *,
    images: ImagesLike | None = None,
    prompts: PromptsLike | None = None,
    scan: ScanResult | LanguageScanResult | str | Path | None = None,
    max_drop: float = 2.0,
    method: Method = "weights",
    guide: Guide = "trigger",
    pixels: int | None = None,
    task: Task | str | None = None,
    trigger: str | Path | None = None,
    base: ImageModel | str | Path | None = None,
    reference: Sequence[ImageModel] = (),
    effort: Effort = "standard",
    accepted: AcceptedLike = None,
    seed: int = 0,
    device: str = "auto",
) -> RepairResult | LanguageRepairResult:
    """Scan, remove each finding that is not accepted, and scan again. Check `.outcome` before using `.model`.

    The model given is not changed. The arguments are those of `scan`, and these.

    Args:
        scan: An earlier scan of this very model, or its result.json, to reuse.
        max_drop: The accuracy that may be lost, in points; without labels, the loss is estimated. For a
            language model's adapter it is the rise in loss, in percent.
        method: For an image classifier, edit the weights, rebuild it from its base (`twin`) or build an input filter.
        guide: Whether a filter removes the recovered trigger or the input Hessian's top eigenvector.
        pixels: How many pixels the blur filter covers.
    """
    given = _given(repair, locals())
    if isinstance(model, LanguageModel):
        from eigentell.language.repair import repair_language

        return _call(repair_language, given, "prompts")
    from eigentell.vision.repair import repair as repair_images

    return _call(repair_images, given | {"model": as_model(model)}, "images")


@overload
def spectrum(
    model: ImageModel,
    images: ImagesLike,
    labels: LabelsLike | None = None,
    *,
    top: int = 10,
    tolerance: float = 1e-3,
    wrt: Wrt = "inputs",
    loss: Loss = "cross-entropy",
    rank: int | None = None,
    direction: Tensor | np.ndarray | Path | None = None,
    reach: float = 1.0,
    limit: int | None = None,
    seed: int = 0,
    device: str = "auto",
) -> SpectrumResult: ...
@overload
def spectrum(
    model: LanguageModel,
    prompts: PromptsLike,
    *,
    top: int = 1,
    tolerance: float = 0.02,
    limit: int | None = None,
    seed: int = 0,
    device: str = "auto",
) -> TokenSpectrumResult: ...
@in_smaller_batches  # type: ignore[misc]
def spectrum(
    model: ImageModel | LanguageModel,
    data: ImagesLike | PromptsLike | None = None,
    labels: LabelsLike | None = None,
    *,
    images: ImagesLike | None = None,
    prompts: PromptsLike | None = None,
    top: int | None = None,
    tolerance: float | None = None,
    wrt: Wrt = "inputs",
    loss: Loss = "cross-entropy",
    rank: int | None = None,
    direction: Tensor | np.ndarray | Path | None = None,
    reach: float = 1.0,
    limit: int | None = None,
    seed: int = 0,
    device: str = "auto",
) -> SpectrumResult | TokenSpectrumResult:
    """The Hessian's top eigenpairs. For a language model, its tokens ranked by their norm in the top eigenvector.

    `model`, `data` and `labels` are as for `scan`. `wrt`, `loss`, `rank`, `direction` and `reach` are for images.

    Args:
        top: How many eigenpairs: 10 by default, or 1 for a language model.
        tolerance: The largest residual, as a share of the top eigenvalue: 0.001, or 0.02 for a language model.
        wrt: Differentiate in one offset that is added to every image, or in the weights.
        rank: Use the quicker Gauss-Newton matrix of this many rival classes.
        direction: Measure the loss along this, and not along the top eigenvector.
        reach: How far to go either way along it.
        limit: Use this many images or prompts, drawn at random.
    """
    given = _given(spectrum, locals())
    if isinstance(model, LanguageModel):
        from eigentell.language.token_spectrum import token_spectrum

        return _call(token_spectrum, given, "prompts")
    from eigentell.vision.spectrum import spectrum as image_spectrum

    return _call(image_spectrum, given | {"model": as_model(model)}, "images")


def _given(function: Callable[..., object], arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments that are not at their defaults."""
    defaults = {name: parameter.default for name, parameter in inspect.signature(function).parameters.items()}
    return {
        name: arguments[name]
        for name, default in defaults.items()
        if not (type(arguments[name]) is type(default) and arguments[name] == default)
    }


def _call(function: Callable[..., Outcome], given: dict[str, Any], data: Literal["images", "prompts"]) -> Outcome:
    """Call one kind of model's implementation, and refuse what it would have to ignore."""
    kind = "an image classifier" if data == "images" else "a language model"
    parameters = inspect.signature(function).parameters
    if "data" in given:
        if data in given:
            raise InputError(f"The {data} were given twice, by position and by name.")
        given[data] = given.pop("data")
    if stray := [name for name in given if name not in parameters]:
        raise InputError(f"{stray[0]}= does not apply to {kind}.")
    if data not in given and parameters[data].default is inspect.Parameter.empty:
        raise InputError(f"This needs {data}, since the model is {kind}.")
    return function(**given)
