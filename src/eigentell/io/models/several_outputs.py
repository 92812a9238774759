"""Find the class scores among a network's outputs, or say what kind of model it is if it has none."""

import re
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from typing import Any

import torch
from torch import Tensor

from eigentell.core.errors import InputError
from eigentell.io.images.image_set import describe
from eigentell.io.models.other_kinds import not_a_classifier

LOGITS = re.compile(r"logit", re.I)
SCORES = re.compile(r"prob|softmax|score|predict|(?<![a-z])(preds?|class(es)?|cls)(?![a-z])", re.I)
NOT_SCORES = re.compile(r"aux|feat|embed|hidden|pool|latent|att(n|ention)|token|box", re.I)
EMBEDDING = re.compile(r"(\w+_)?(embed(ding)?s?|features?)|pooler_output|last_hidden_state", re.I)
LAYER_STEPS = re.compile(r"(Addmm|Mm|Bmm|Linear|Convolution)Backward")
OVERRIDE = "If one output does hold class scores, name it with --output."


def named_outputs(output: Any, name: str = "") -> dict[str, Tensor]:
    """Each tensor by its key or position, with dots between the levels."""
    if isinstance(output, Tensor):
        return {name or "0": output}
    parts = output._asdict() if hasattr(output, "_asdict") else output
    if is_dataclass(parts) and not isinstance(parts, Mapping):
        parts = vars(parts)
    items = parts.items() if isinstance(parts, Mapping) else enumerate(parts) if isinstance(parts, list | tuple) else ()
    nested = (named_outputs(value, f"{name}.{key}" if name else str(key)) for key, value in items)
    return {key: value for found in nested for key, value in found.items()}


def choose_output(run: Callable[[Tensor], Any], inputs: Tensor, wanted: str | None) -> str:
    """The name of the output that holds the class scores. `wanted` is the user's choice: a name or a position."""
    with torch.no_grad():
        outputs = named_outputs(run(inputs.clone()))
    listed = ", ".join(f"{name!r} ({describe(value.shape)})" for name, value in list(outputs.items())[:8]) or "nothing"
    tables = {name: value for name, value in outputs.items() if _is_table(value, len(inputs))}
    if wanted is not None:
        name = wanted if wanted in outputs else {str(at): name for at, name in enumerate(outputs)}.get(wanted)
        if name is None or name not in tables:
            raise InputError(f"The model has no output {wanted!r} with a row of scores an image. It returns {listed}.")
        return name
    likely = [name for name in tables if not NOT_SCORES.search(name)]
    logits = [name for name in likely if LOGITS.search(name)]
    if not logits and any("box" in name.lower() for name in outputs):
        raise not_a_classifier("This model", "an object detector, since it returns boxes", OVERRIDE)
    if not tables:
        raise InputError(
            f"The model returns {listed}, and not one row of class scores an image as floating-point numbers. "
            "Detectors, segmenters and embedders are not supported. If it is a classifier, check the image size."
        )
    if not logits and all(EMBEDDING.fullmatch(name) or _is_normalised(value) for name, value in tables.items()):
        raise not_a_classifier("This model", "an embedder, since it returns features and no class scores", OVERRIDE)
    names = logits or [name for name in likely if SCORES.search(name)] or likely or list(tables)
    if len(names) > 1:
        with torch.enable_grad():
            tracked = named_outputs(run(inputs.clone().requires_grad_().clone()))
        names = _by_data_flow(names, tracked, len(inputs))
    if len(names) != 1:
        raise InputError(
            f"The model returns {listed}, and it is not clear which holds the class scores. "
            "Choose one by name or position with --output, or with output= in load_model."
        )
    return names[0]


def _by_data_flow(names: list[str], outputs: dict[str, Tensor], count: int) -> list[str]:
    """Less the features, which a layer reads, and less what is only a summary of another output."""
    widths = {name: outputs[name].numel() // count for name in names}
    dropped = set()
    for source in names:
        for result in names:
            if source == result or (through_layer := _path(outputs[source], outputs[result])) is None:
                continue
            if through_layer and widths[result] <= widths[source]:
                dropped.add(source)
            elif not through_layer and outputs[source] is outputs[result]:
                dropped.add(max(source, result))
            elif not through_layer:  # a softmax keeps the width, and a confidence or a top few do not
                dropped.add(source if widths[result] == widths[source] else result)
    left = [name for name in names if name not in dropped]
    return [name for name in left if not _looks_like_features(outputs[name])] or left


def _path(source: Tensor, result: Tensor) -> bool | None:
    """Whether a layer lies between the two, or None if `result` is not computed from `source`."""
    goals = {source.grad_fn, getattr(source._base, "grad_fn", None)} - {None}
    pending: list[tuple[Any, bool]] = [(result.grad_fn, False)]
    seen, found = set(), set()
    while pending:
        node, layered = step = pending.pop()
        if node in goals:
            found.add(layered)
        elif node is not None and step not in seen:
            seen.add(step)
            layered = layered or bool(LAYER_STEPS.match(node.name()))
            pending += [(earlier, layered) for earlier, _ in node.next_functions]
    return any(found) if found else None


def _is_table(value: Tensor, count: int) -> bool:
    rows = value.shape[:1] == (count,) or (count == 1 and value.ndim == 1)
    return value.is_floating_point() and rows and sum(extent > 1 for extent in value.shape[1:]) <= 1


def _is_normalised(value: Tensor) -> bool:
    """Rows of unit length, other than the one-hot rows of a sure classifier."""
    rows = value.detach().reshape(len(value), -1).float()
    return bool(((rows.norm(dim=1) - 1).abs() < 1e-3).all() and (rows.abs().sum(1) > 1.1).all())


def _looks_like_features(value: Tensor) -> bool:
    """Logits take both signs, and probabilities stay under 1."""
    return _is_normalised(value) or bool(value.min() >= 0 and value.max() > 1)
