"""Keras `.keras` and `.h5` classifiers, on the torch back end and in safe mode."""

import os
import re
import warnings
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from eigentell.core.errors import InputError, explained, import_extra
from eigentell.io.models.foreign import Foreign, Layout, Shared, is_close
from eigentell.io.models.model import Model
from eigentell.io.outputs import files_written_by

CODE_LAYERS = re.compile(
    r'"class_name":\s*"(Lambda|TFOpLambda|__lambda__|TFSMLayer|TorchModuleWrapper|JaxLayer|FlaxLayer)"'
)
MAX_BYTES = 8 * 2**30
MAX_CONFIG_BYTES = 2**26


def load_keras(path: Path, output: str | None = None) -> Model:
    keras = _import_keras()
    model = _read(keras, path)
    with explained(f"{path} does not take one batch of images"):
        (shape,) = (tensor.shape for tensor in model.inputs)
    layout = Layout.of(shape[1:], path)
    probe = layout.probe(3)
    with explained(f"Keras cannot run {path}"):
        network = _as_network(model, layout, output)
        with torch.no_grad(), keras.device("cpu"):
            expected = Foreign(model, layout, names=network.names).choose(network.output)(probe).numpy()
    if not is_close(network, probe, expected):
        raise InputError(f"{path} does not give the same outputs twice, so a scan of it would mean nothing.")
    return Model(network, str(path), framing=layout.framing, export=partial(_export, path, layout), files=(path,))


def _as_network(model: Any, layout: Layout, output: str | None) -> Foreign:
    names = model.output_names if len(model.outputs) > 1 else ()
    return Foreign(_TorchKernels(model, layout.arrange(layout.probe(3))), layout, names=names).choose(output)


def _import_keras() -> Any:
    os.environ["KERAS_BACKEND"] = "torch"  # read once, when Keras is first imported
    keras = import_extra("keras")
    if keras.backend.backend() != "torch":
        raise InputError("Keras is already running on another back end. Set KERAS_BACKEND=torch before importing it.")
    return keras


def _read(keras: Any, path: Path) -> Any:
    with explained(f"{path} is not a readable Keras model"):
        config, size = _survey_archive(path) if zipfile.is_zipfile(path) else _survey_h5(path)
        if size > MAX_BYTES:
            raise InputError(f"{path} unpacks to more than the limit of 8 GiB.")
        if layer := CODE_LAYERS.search(config):
            raise InputError(f"{path} was refused: its {layer[1]} layer holds code. None of it was run.")
        with keras.device("cpu"), warnings.catch_warnings(action="ignore"):
            return keras.saving.load_model(str(path), compile=False, safe_mode=True)


def _survey_archive(path: Path) -> tuple[str, int]:
    with zipfile.ZipFile(path) as archive, archive.open("config.json") as config:
        return config.read(MAX_CONFIG_BYTES).decode(), sum(member.file_size for member in archive.infolist())


def _survey_h5(path: Path) -> tuple[str, int]:
    h5py, sizes = import_extra("h5py", "keras"), list[int]()
    with h5py.File(path, "r") as file:
        if "model_config" not in file.attrs:
            raise InputError(f"{path} holds weights but not their network. Save the whole model with model.save().")
        file.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
        config = file.attrs["model_config"]
    return config if isinstance(config, str) else config.decode(), sum(sizes)


class _Kernels(TorchFunctionMode):
    """Hands `choose` each convolution's and dense layer's kernel in PyTorch's layout, and uses its answer."""

    def __init__(self, choose: Callable[[int, Tensor], Tensor], shapes: set[tuple[int, ...]]) -> None:
        super().__init__()
        self.choose, self.shapes, self.calls = choose, shapes, 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_dense = func is torch.matmul and args[1].ndim == 2 and tuple(args[1].shape) in self.shapes
        if func is not torch.conv2d and not is_dense:
            return func(*args, **(kwargs or {}))
        self.calls += 1
        kernel = self.choose(self.calls - 1, args[1].T if is_dense else args[1])
        return F.linear(args[0], kernel) if is_dense else func(args[0], kernel, *args[2:], **(kwargs or {}))


class _TorchKernels(nn.Module):
    """Runs a Keras model with kernels of its own, which can be copied and edited as those of any PyTorch layer."""

    def __init__(self, model: Any, sample: Tensor) -> None:
        super().__init__()
        self.model = Shared(model)
        self.kernels = nn.ParameterList(nn.Parameter(kernel) for kernel in _kernels_of(model, sample))

    def forward(self, inputs: Tensor) -> Tensor:
        model = self.model.held
        if next(model.parameters(), inputs).device != inputs.device:
            model.to(inputs.device)
        return _run(model, inputs, lambda at, _: self.kernels[at])

    def outside_weights(self) -> list[Tensor]:
        return [weight.value for weight in self.model.held.weights]


def _run(model: Any, inputs: Tensor, choose: Callable[[int, Tensor], Tensor]) -> Any:
    # Keras runs a 1×1 convolution as a matrix product, like a dense layer.
    shapes = {tuple(weight.shape[-2:]) for weight in model.weights if set(weight.shape[:-2]) <= {1}}
    with _import_keras().device(str(inputs.device)), _Kernels(choose, shapes):
        return model(inputs, training=False)


@torch.no_grad()
def _kernels_of(model: Any, sample: Tensor) -> list[Tensor]:
    kernels: list[Tensor] = []

    def record(_: int, kernel: Tensor) -> Tensor:
        kernels.append(kernel.clone(memory_format=torch.contiguous_format))
        return kernel

    _run(model.requires_grad_(False), sample, record)
    return kernels


def _export(path: Path, layout: Layout, edited: Any) -> dict[str, bytes]:
    """Keras rearranges each kernel before it uses it. The gradient of that rearrangement is the way back."""
    model, probe, used = _read(_import_keras(), path), layout.probe(3), list[Tensor]()

    def record(_: int, kernel: Tensor) -> Tensor:
        used.append(kernel)
        return kernel

    with torch.enable_grad():
        _run(model.requires_grad_(True), layout.arrange(probe), record)
        changes = [new.detach().cpu() - old.detach() for new, old in zip(edited.inner.kernels, used, strict=True)]
        stored = [weight for weight in model.weights if len(weight.shape) > 1]
        moves = torch.autograd.grad(used, [weight.value for weight in stored], changes, materialize_grads=True)
    with torch.no_grad():
        for weight, move in zip(stored, moves, strict=True):
            weight.value.add_(move)
        written = _as_network(model, layout, edited.output)
        if not is_close(edited, probe, written(probe).numpy()):
            raise InputError("The edit could not be written back: the model uses one of its kernels twice.")
    return files_written_by(lambda folder: model.save(folder / f"model{path.suffix.lower()}"))
