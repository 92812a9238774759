"""A network with its preprocessing, as the audits see it: pixels in [0, 1] go in and logits come out."""

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from eigentell.classifiers.fusion import cast_to_bfloat16, fold_batch_norms
from eigentell.classifiers.probe import probe
from eigentell.classifiers.straight_through import StraightThrough
from eigentell.core.errors import InputError, explained, first_line
from eigentell.core.hardware import choose_device, has_fast_bfloat16
from eigentell.core.memory import batch_share, is_out_of_memory
from eigentell.core.record import Subject
from eigentell.io.fingerprints import origin_of
from eigentell.io.images.image_set import ImageSet, describe
from eigentell.io.models.copying import copy_network
from eigentell.io.models.logits import LogitReader, detect_outputs
from eigentell.io.models.model import Model

SAMPLE = 8
BATCH_BYTES = {"cpu": 24 * 2**20, "cuda": 2**30}  # of activations: a processor is fastest within its cache
MOST_WEIGHT_BYTES = 2**29
MAX_CLASSES = 100_000


@dataclass(frozen=True)
class Classifier:
    """Holds its own frozen copy of the network, so that nothing done here reaches the caller's."""

    model: Model
    network: nn.Module
    reader: LogitReader
    sample: Tensor
    classes: int = 0
    batch_size: int = SAMPLE
    image_bytes: float = 0  # of the activations that one image saves for a backward pass
    layout: torch.memory_format = torch.contiguous_format
    bfloat16: bool = False
    straight_through: bool = False  # the network has steps without a gradient, and they are given one
    no_gradient: str | None = None  # why the network cannot be differentiated at all; its gradient is then zero

    @property
    def device(self) -> torch.device:
        return self.sample.device

    @property
    def is_multi_label(self) -> bool:
        configs = (vars(module).get("config") for module in self.network.modules())
        return self.reader.multi_label or any(
            getattr(one, "problem_type", None) == "multi_label_classification" and getattr(one, "num_labels", 2) > 1
            for one in configs
        )

    @property
    def batch_bytes(self) -> float:
        return self.batch_size * self.image_bytes

    def __call__(self, images: Tensor) -> Tensor:
        inputs = self.model.normalise(images.to(self.sample)).to(memory_format=self.layout)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
            if self.no_gradient:
                return self.reader(self.network, inputs.detach()).detach() + 0 * inputs.flatten(1)[:, :1]
            with StraightThrough() if self.straight_through and torch.is_grad_enabled() else nullcontext():
                return self.reader(self.network, inputs)

    def with_true_gradients(self) -> "Classifier":
        """For a measurement of curvature, in which a stand-in for the gradient would be a wrong answer."""
        exact = replace(self, straight_through=False)
        if self.straight_through or self.no_gradient:
            slope, _ = _try_gradient(exact)
            if slope is None or not slope.any():
                cause = self.no_gradient or "it has a step, such as rounding, whose gradient is zero"
                raise InputError(f"The model's outputs cannot be differentiated in its inputs: {cause}")
        return exact

    @torch.no_grad()
    def logits(self, images: Tensor) -> Tensor:
        """Logits for any number of images, in batches and with no gradient."""
        logits = torch.cat([self(batch.clone()) for batch in images.split(self.batch_size)])
        if not logits.isfinite().all():
            raise InputError("The model's outputs are NaN or infinite. Its weights may be damaged.")
        return logits

    def batches(
        self, images: ImageSet, rows: np.ndarray, labels: Tensor | None
    ) -> Iterator[tuple[Tensor, Tensor | None]]:
        """The given rows in batches. `labels` has one entry for each of them."""
        for start in range(0, len(rows), self.batch_size):
            part = slice(start, min(start + self.batch_size, len(rows)))
            pixels = images.read(rows[part]).to(self.sample, memory_format=self.layout)
            yield pixels, None if labels is None else labels[part].to(self.device)

    def channels_last(self) -> "Classifier":
        """The same weights in the faster layout, where the network allows it."""
        return self._if_same(Classifier._channels_last, 1e-3)

    def fused(self) -> "Classifier":
        """The same function, faster: channels-last, and with BatchNorm folded away."""
        return self.channels_last()._if_same(Classifier._folded, 1e-3)

    def in_bfloat16(self, tolerance: float = 0.05) -> "Classifier":
        """Nearly the same function in bfloat16, where the hardware gains from that and the logits hardly move."""
        return self._if_same(Classifier._cast_to_bfloat16, tolerance) if has_fast_bfloat16(self.device) else self

    def class_indices(self, images: ImageSet, rows: np.ndarray, predictions: Callable[[], Tensor]) -> Tensor | None:
        """The labels of `rows`, if there are any, as the model's own class indices."""
        if (labels := images.labels) is None:
            return None
        indices = torch.from_numpy(labels.indices[rows])
        if (highest := int(labels.indices.max())) >= self.classes:
            found = f"{highest + 1} class names" if labels.names else f"the label {highest}"
            raise InputError(f"The data has {found}, and the model has {self.classes} classes, numbered from 0.")
        if labels.names is None:
            return indices
        known = {name.lower(): index for index, name in enumerate(self.model.class_names or [])}
        if all(name.lower() in known for name in labels.names):
            return torch.tensor([known[name.lower()] for name in labels.names])[indices]
        # A name says nothing of its index, so each takes the class that the model most often gives its images.
        agreement = np.eye(len(labels.names), self.classes) / 2
        np.add.at(agreement, (indices.numpy(), predictions().cpu().numpy()), 1)
        return torch.from_numpy(linear_sum_assignment(agreement, maximize=True)[1])[indices]

    def subject(self, images: ImageSet, data: object = None) -> Subject:
        return Subject(
            model=self.model.name,
            model_sha256=self.model.sha256,
            **origin_of(data),
            images=len(images),
            shape=images.shape,
            classes=self.classes,
            outputs=self.reader.kind,
            mean=self.model.mean,
            std=self.model.std,
            weights_sha256=self.model.weights_sha256(),
            probe=probe(self, images.framing),
        )

    def _if_same(self, change: Callable[["Classifier"], "Classifier"], tolerance: float) -> "Classifier":
        """Try a change on a copy. Networks that reshape with `view`, for one, cannot run channels-last."""
        expected = self.logits(self.sample)
        try:
            changed = change(replace(self, network=copy_network(self.network)))
            error = _centred(_differentiate(changed)[0] - expected).norm()
        except Exception:  # running out of memory too: the faster copy is only an extra
            return self
        return changed if error <= tolerance * _centred(expected).norm() else self

    def _channels_last(self) -> "Classifier":
        if not any(weight.ndim == 4 for weight in self.network.parameters()):
            return self
        self.network.to(memory_format=torch.channels_last)
        return replace(self, layout=torch.channels_last)

    def _folded(self) -> "Classifier":
        fold_batch_norms(self.network, lambda: self(self.sample[:2].clone()))
        return self

    def _cast_to_bfloat16(self) -> "Classifier":
        cast_to_bfloat16(self.network)
        return replace(self, bfloat16=True, batch_size=2 * self.batch_size)


def open_classifier(model: Model, images: ImageSet, device: str = "auto") -> Classifier:
    where = choose_device(device)
    with explained("The model cannot be copied"):
        network = copy_network(getattr(model.network, "_orig_mod", model.network))
    is_double = any(weight.dtype == torch.float64 for weight in network.parameters())
    dtype = torch.float64 if is_double else torch.float32
    network.to(where, dtype).eval().requires_grad_(False)
    sample = images.read(
        np.linspace(0, len(images) - 1, min(SAMPLE if batch_share() == 1 else 2, len(images)), dtype=int)
    ).to(where, dtype)
    with explained(f"The model does not accept images of shape {describe(images.shape)} (channels×height×width)"):
        classifier = Classifier(model, network, detect_outputs(network, model.normalise(sample), model.output), sample)
    classes = classifier.logits(sample).shape[1]
    if classes > MAX_CLASSES:
        raise InputError(f"The model has {classes:,} outputs; the limit is {MAX_CLASSES:,} classes.")
    classifier = _with_gradients(classifier)
    image_bytes = _image_bytes(classifier)
    # Every batch reads all of the weights, so a large network needs large batches to be worth the reading.
    weight_bytes = min(sum(weight.nbytes for weight in model.weights().values()), MOST_WEIGHT_BYTES)
    fitting = max(BATCH_BYTES.get(where.type, BATCH_BYTES["cpu"]), weight_bytes) / image_bytes
    batch_size = math.ceil(batch_share() * 2 ** min(max(round(math.log2(fitting)), 2), 10))
    return replace(classifier, classes=classes, batch_size=batch_size, image_bytes=image_bytes)


def _image_bytes(classifier: Classifier) -> float:
    saved: dict[int, int] = {}
    stored = (value for value in classifier.network.state_dict().values() if isinstance(value, Tensor))
    weights = {weight.untyped_storage().data_ptr() for weight in stored}

    def record(tensor: Tensor) -> Tensor:
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(record, lambda tensor: tensor):
        logits, _ = _differentiate(classifier)
    activations = sum(size for address, size in saved.items() if address not in weights)
    return (activations + 4 * classifier.sample.nbytes + 64 * logits.nbytes) / len(logits)


def _with_gradients(classifier: Classifier) -> Classifier:
    """The network's own gradient, unless the straight-through estimator adds to it."""
    estimated = replace(classifier, straight_through=True)
    (own, fault), (through, _) = _try_gradient(classifier), _try_gradient(estimated)
    usable = through is not None and bool(through.any() and through.isfinite().all())
    # An accelerator does not give the same gradient twice to the last bit.
    if through is not None and usable and (own is None or not (own - through).norm() <= 1e-3 * through.norm()):
        return estimated
    return replace(classifier, no_gradient=fault)


def _try_gradient(classifier: Classifier) -> tuple[Tensor | None, str | None]:
    """The gradient, or why there is none."""
    try:
        return _differentiate(classifier)[1], None
    except Exception as error:
        if is_out_of_memory(error):
            raise
        return None, first_line(error, 120)


def _differentiate(classifier: Classifier) -> tuple[Tensor, Tensor]:
    """The sample's logits, and the gradient of a mixture of them."""
    with torch.enable_grad():
        pixels = classifier.sample.clone().requires_grad_()
        logits = classifier(pixels.clone())
        if not logits.requires_grad:
            raise InputError("a step between its images and its outputs has no gradient")
        mixture = torch.randn(logits.shape, generator=torch.Generator().manual_seed(0)).to(logits)
        return logits.detach(), torch.autograd.grad(logits, pixels, mixture)[0]


def _centred(logits: Tensor) -> Tensor:
    return logits - logits.mean(1, keepdim=True)
