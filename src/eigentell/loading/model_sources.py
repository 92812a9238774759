"""Open whatever a user gives as a model."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from eigentell.errors import InputError
from eigentell.loading.architectures import load_checkpoint
from eigentell.loading.fingerprints import fingerprint
from eigentell.loading.hub import download, load_folder
from eigentell.loading.images import Framing
from eigentell.loading.model import Model

HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
FILE_SUFFIXES = {".safetensors", ".pt", ".pth", ".th", ".tar", ".bin", ".ckpt", ".pkl", ".onnx", ".h5", ".keras"}


def load_model(
    source: str | Path,
    arch: str | None = None,
    *,
    key: str | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    size: tuple[int, int] | None = None,
) -> Model:
    """A checkpoint with its `arch`, or a Hugging Face or timm folder or hub id.

    `mean`, `std` and `size` (height, width) replace the model's own preprocessing. `key` picks among several sets of
    weights in one checkpoint.
    """
    path = Path(source)
    if path.is_file():
        model = load_checkpoint(path, arch, key)
    elif path.is_dir():
        if arch is not None:
            raise InputError(f"--arch goes with a checkpoint file, and {path} is a folder.")
        model = load_folder(path, str(path))
    elif arch is None and HUB_ID.fullmatch(str(source)) and path.suffix.lower() not in FILE_SUFFIXES:
        model = load_folder(path := download(str(source)), str(source))
    else:
        raise InputError(f"{path} does not exist.")
    if size is not None:
        colour = Framing((3, *size))
        framing = model.framing or Framing((model.channels(colour.shape), *size))
        model = replace(model, framing=replace(framing, shape=(framing.shape[0], *size)))
    mean, std = model.mean if mean is None else list(mean), model.std if std is None else list(std)
    return replace(model, mean=mean, std=std, sha256=fingerprint(path))


def models_in(folder: Path) -> list[Path]:
    """The checkpoints and model folders that a folder holds, at any depth."""
    hub_folders = sorted(path.parent for path in folder.rglob("config.json"))
    files = sorted(path for path in folder.rglob("*") if path.suffix.lower() in FILE_SUFFIXES and path.is_file())
    found = hub_folders + [path for path in files if path.parent not in hub_folders and path.name[0] != "."]
    if not found:
        raise InputError(f"There are no models in {folder}.")
    return found
