"""Find and load the pretrained backbone that an image model was fine-tuned from."""

from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from pathlib import Path

import torch
from pydantic import TypeAdapter
from torch import Tensor, nn
from torch.nn import functional as F

from eigentell.core.errors import InputError
from eigentell.core.record import Record
from eigentell.io.models.checkpoints import match_weights, read_checkpoint
from eigentell.io.models.copying import copy_network
from eigentell.io.models.encoders import load_encoder
from eigentell.io.models.model import Model, as_model
from eigentell.io.models.sources import WHOLE_MODELS, load_model

BaseLike = nn.Module | Model | str | Path | None

# A model's author writes its config, and could name a base that has the same backdoor.
PUBLISHERS = {"timm", "google", "microsoft", "facebook", "apple", "nvidia", "openai"}
SKETCHED, LEAST_AGREEING = 64, 52  # unrelated weights agree this well once in millions of tries
COMPARED_LAYERS = 5
LEAST_LIKENESS = 0.4  # unrelated layers have about 0.1
LEAST_LOADED = 0.8  # of a network's weights, for a checkpoint to count as its base


@dataclass(frozen=True)
class Base:
    model: Model | None
    note: str  # which it is and how it was found, or why there is none
    is_unused: bool = False  # one was given, and the scan has no use for it


class Sketch(Record):
    """The places and signs of the largest weights in a backbone's first layer, which fine-tuning leaves alone."""

    shape: tuple[int, ...]
    positive: list[int]
    negative: list[int]

    @classmethod
    def of(cls, model: Model) -> "Sketch":
        first = next(weight for weight in model.weights().values() if weight.ndim == 4)
        largest = first.flatten().abs().topk(SKETCHED).indices.sort().values
        signs = first.flatten()[largest] > 0
        return cls(shape=tuple(first.shape), positive=largest[signs].tolist(), negative=largest[~signs].tolist())

    def fits(self, weight: Tensor) -> bool:
        if weight.shape != self.shape:
            return False
        flat = weight.flatten()
        return int((flat[self.positive] > 0).sum() + (flat[self.negative] < 0).sum()) >= LEAST_AGREEING


@cache
def known_backbones() -> dict[str, Sketch]:
    """By hub id. `benchmarks/backbones.py` writes the file."""
    return TypeAdapter(dict[str, Sketch]).validate_json(files(__package__).joinpath("backbones.json").read_bytes())


def given_base(source: nn.Module | Model | str | Path, model: Model) -> Base:
    base = _load(source, model) if isinstance(source, str | Path) else as_model(source)
    if base.weights_sha256() == model.weights_sha256():
        raise InputError(f"The base {base.name} is the model being scanned, and cannot vouch for itself.")
    if not descends_from(model, base):
        raise InputError(f"The model was not fine-tuned from {base.name}: their first layers' weights are unrelated.")
    return Base(base, f"The base is {base.name}, as given.")


def implied_base(model: Model) -> Base:
    """A known backbone that the weights show, or else the one that the model's config or architecture names."""
    weights = model.weights().values()
    names = [name for name, sketch in known_backbones().items() if any(map(sketch.fits, weights))]
    if model.origin and model.origin not in known_backbones() and model.origin.partition("/")[0] in PUBLISHERS:
        names.insert(0, model.origin)
    note = "No base was given, and the weights show none."
    for name in (name for name in names if name != model.name):
        try:
            base = load_encoder(name)
        except InputError as error:
            note = f"The model's base seems to be {name}, which could not be loaded ({error})."
            continue
        if descends_from(model, base):
            return Base(base, f"The base is {name}, whose weights match the model's.")
    return Base(None, note)


def descends_from(model: Model, base: Model) -> bool:
    """By the direction of each unit's weights, which a rename, an export or a folded batch norm does not change."""
    own = [weight for weight in model.weights().values() if weight.ndim in (2, 4) and weight.is_floating_point()]
    own += [weight.T if weight.ndim == 2 else weight.permute(3, 2, 0, 1) for weight in own]  # as other formats do
    likeness = []
    for wanted in [weight for weight in base.weights().values() if weight.ndim in (2, 4)][:COMPARED_LAYERS]:
        cosines = [
            F.cosine_similarity(one.flatten(1).float().cpu(), wanted.flatten(1).float().cpu()).abs().median()
            for one in own
            if one.shape == wanted.shape
        ]
        likeness.append(float(max(cosines, default=0)))
    return bool(likeness) and float(torch.tensor(likeness).median()) >= LEAST_LIKENESS


def _load(source: str | Path, model: Model) -> Model:
    path = Path(source)
    if not path.is_file():
        return load_encoder(source)
    if path.suffix.lower() in WHOLE_MODELS:
        return load_model(path)
    if (path.parent / "config.json").exists() and path.parent not in {file.parent for file in model.files}:
        return load_encoder(path.parent)
    return replace(model, network=_with_weights(model.network, path), name=str(source))


def _with_weights(network: nn.Module, path: Path) -> nn.Module:
    """A copy of the model's network, with a checkpoint in the part that it fits. No tuned weight is left in it."""
    copy, checkpoint = copy_network(network), read_checkpoint(path)
    total = sum(weight.numel() for weight in copy.parameters())
    for part in copy.modules():
        wanted, given = part.state_dict(), next(iter(match_weights(part, checkpoint).values()))
        fitting = {key: value for key, value in given.items() if key in wanted and value.shape == wanted[key].shape}
        if sum(value.numel() for value in fitting.values()) >= LEAST_LOADED * max(total, 1):
            for weight in copy.parameters():
                weight.detach().zero_()
            part.load_state_dict(fitting, strict=False)
            return copy
    raise InputError(f"The weights in {path} do not fit the model's network. Give the base as a folder or a hub id.")
