"""Read weights as people save them, without running any code that the file holds."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from eigentell.core.errors import InputError, explained
from eigentell.io.models.pickles import Unpickled, unpickle, would_run_code

Weights = dict[str, Tensor]

MAX_NESTING = 4
# The class weights of a loss, which Lightning saves beside the network.
CLASS_WEIGHTS = re.compile(r"(.*\.)?\w*(criterion|loss)\w*\.(pos_)?weight", re.I)
WRAPPERS = re.compile(r"(?<![^.])_orig_mod\.")


def read_checkpoint(path: Path, trust_code: bool = False) -> dict[str, Weights]:
    """Every set of named tensors in the file, by the key that it is nested under."""
    with explained(f"{path} is truncated or not a checkpoint"):
        with path.open("rb") as file:
            is_safetensors = file.read(9)[8:] == b"{"
        read = Unpickled(safetensors.torch.load_file(path), []) if is_safetensors else unpickle(path, trust_code)
    found = dict(_tensor_groups(read.content, "", MAX_NESTING, set()))
    # A pickled network that the named weights do not cover is another model, and only its own code can run it.
    covered = {value.untyped_storage().data_ptr() for group in found.values() for value in group.values()}
    for name, weight in read.module_weights():
        if weight.untyped_storage().data_ptr() not in covered:
            raise would_run_code(path, name)
    if not found:
        raise InputError(f"{path} holds no named weights within {MAX_NESTING} levels of nesting.")
    return found


def match_weights(network: nn.Module, checkpoint: dict[str, Weights]) -> dict[str, Weights]:
    """The groups that have the most of the network's keys, each without its wrapper's prefix."""
    wanted = network.state_dict().keys()

    def overlap(weights: Weights) -> int:
        return len(weights.keys() & wanted)

    def best(group: Weights) -> Weights:
        lean = {key: value for key, value in group.items() if value.ndim > 1 or not CLASS_WEIGHTS.fullmatch(key)}
        return max([*_without_prefixes(lean), *_without_prefixes(group)], key=overlap)

    stripped = {place: best(group) for place, group in checkpoint.items()}
    most = max(map(overlap, stripped.values()))
    return {place: weights for place, weights in stripped.items() if overlap(weights) == most}


def choose_weights(network: nn.Module, checkpoint: dict[str, Weights], path: Path, key: str | None) -> Weights:
    """The one set of weights to examine. A clean copy beside a poisoned one must not pass for the whole file."""
    if key is not None and key not in checkpoint:
        raise InputError(f"{path} has no weights under {key!r}. It has them under: {_some(checkpoint)}.")
    matches = match_weights(network, checkpoint if key is None else {key: checkpoint[key]})
    first, *others = matches.values()
    if first.keys() & network.state_dict().keys() and not all(_equal(first, other) for other in others):
        raise InputError(f"{path} holds different weights under {_some(matches)}. Choose one with --key.")
    return first


def load_weights(network: nn.Module, weights: Weights, path: Path) -> None:
    wanted = network.state_dict()
    # Old releases of PyTorch did not save this counter, and inference does not read it.
    missing, unexpected = (
        [key for key in keys if key not in others and not key.endswith("num_batches_tracked")]
        for keys, others in ((wanted, weights), (weights, wanted))
    )
    reshaped = [
        f"{key} is {list(weights[key].shape)}, not {list(wanted[key].shape)}"
        for key in wanted
        if key in weights and not nn.parameter.is_lazy(wanted[key]) and weights[key].shape != wanted[key].shape
    ]
    stored_once = {wanted[key].data_ptr() for key in wanted if key in weights and not nn.parameter.is_lazy(wanted[key])}
    missing = [key for key in missing if wanted[key].data_ptr() not in stored_once]  # tied weights are saved once
    faults = {"missing": missing, "unexpected": unexpected, "of another shape": reshaped}
    if any(faults.values()):
        listed = "; ".join(f"{len(keys)} {fault} (such as {keys[0]})" for fault, keys in faults.items() if keys)
        raise InputError(f"The keys in {path} do not match the architecture: {listed}.")
    with explained(f"The weights in {path} do not fit the architecture"):
        network.load_state_dict(weights, strict=False)


def serialise_weights(weights: Mapping[str, Tensor]) -> bytes:
    copies = {key: value.detach().cpu().clone(memory_format=torch.contiguous_format) for key, value in weights.items()}
    return safetensors.torch.save(copies, {"format": "pt"})


def export_checkpoint(network: nn.Module) -> dict[str, bytes]:
    return {"model.safetensors": serialise_weights(network.state_dict())}


def _some(places: Mapping[str, Weights]) -> str:
    return ", ".join(map(repr, list(places)[:6]))


def _equal(first: Weights, second: Weights) -> bool:
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def _tensor_groups(content: Any, place: str, depth: int, seen: set[int]) -> Iterator[tuple[str, Weights]]:
    content = content.state_dict() if isinstance(content, nn.Module) else content
    if not isinstance(content, Mapping | list | tuple) or id(content) in seen:
        return
    seen.add(id(content))
    items = list(content.items() if isinstance(content, Mapping) else enumerate(content))
    if tensors := {key: value for key, value in items if isinstance(key, str) and isinstance(value, Tensor)}:
        yield place, tensors
    if depth:
        for key, value in items:
            yield from _tensor_groups(value, f"{place}.{key}".lstrip("."), depth - 1, seen)


def _without_prefixes(group: Weights) -> Iterator[Weights]:
    """The group as it is, then less each leading name that all keys share, such as `module.` or `model.`."""
    yield group
    group = {WRAPPERS.sub("", key): value for key, value in group.items()}
    yield group
    while all("." in key for key in group) and len({key.partition(".")[0] for key in group}) == 1:
        group = {key.partition(".")[2]: value for key, value in group.items()}
        yield group
    yield {key.replace(".module.", "."): value for key, value in group.items()}
