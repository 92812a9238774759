"""`scan`, `repair` and `spectrum`, for an image classifier or a language model alike."""

from typing import TYPE_CHECKING, Any

from eigentell.core.memory import in_smaller_batches
from eigentell.io.models.language_model import LanguageModel

if TYPE_CHECKING:
    from torch import nn

    from eigentell.io.models.model import Model


@in_smaller_batches
def scan(model: "nn.Module | Model | LanguageModel", *data: Any, **options: Any) -> Any:
    """Is this model poisoned? The result has `.verdict`, `.score` and `.findings`. The model is not changed.

    scan(classifier, images, labels=None, *, trigger=None, effort="standard", reference=(), seed=0, device="auto")
    scan(language_model, prompts=None, *, task=None, trigger=None, effort="standard", seed=0, device="auto")
    """
    if isinstance(model, LanguageModel):
        from eigentell.language.scan import scan_language

        return scan_language(model, *data, **options)
    from eigentell.vision.scan import scan

    return scan(model, *data, **options)


@in_smaller_batches
def repair(model: "nn.Module | Model | LanguageModel", *data: Any, **options: Any) -> Any:
    """Scan, remove what is found, and scan again. Check `.outcome` before using `.model`, which is a copy.

    It takes what `scan` takes, and also `scan` (an earlier result or its file) and `max_drop`. For a classifier,
    `method`, `guide` and `pixels` choose an input filter in place of the weight edit.
    """
    if isinstance(model, LanguageModel):
        from eigentell.language.repair import repair_language

        return repair_language(model, *data, **options)
    from eigentell.vision.repair import repair

    return repair(model, *data, **options)


@in_smaller_batches
def spectrum(model: "nn.Module | Model | LanguageModel", *data: Any, **options: Any) -> Any:
    """The Hessian's top eigenpairs. For a language model, its tokens ranked by their norm in the top eigenvector.

    spectrum(classifier, images, labels=None, *, top=10, wrt="inputs", loss="cross-entropy", tolerance=1e-3, ...)
    spectrum(language_model, prompts, *, top=1, tolerance=0.02, limit=16, seed=0, device="auto")
    """
    if isinstance(model, LanguageModel):
        from eigentell.language.token_spectrum import token_spectrum

        return token_spectrum(model, *data, **options)
    from eigentell.vision.spectrum import spectrum

    return spectrum(model, *data, **options)
