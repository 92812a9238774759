"""Open whatever a user gives as a model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from eigentell.core.errors import InputError, RunsCode
from eigentell.io.fingerprints import fingerprint
from eigentell.io.images.image_set import Framing
from eigentell.io.lfs import refuse_lfs_pointer
from eigentell.io.models.architectures import load_checkpoint, set_transform_input
from eigentell.io.models.hub import find_folder, load_folder
from eigentell.io.models.keras_files import load_keras
from eigentell.io.models.language_folders import ADAPTER_CONFIG, holds_language_model, load_language_folder
from eigentell.io.models.model import Model
from eigentell.io.models.onnx_files import load_onnx
from eigentell.io.models.other_kinds import refuse_other_folder, refuse_other_pickle
from eigentell.io.models.trusted import format_with_code, load_trusted

WHOLE_MODELS = {".onnx": load_onnx, ".keras": load_keras, ".h5": load_keras, ".hdf5": load_keras}
FILE_SUFFIXES = {".safetensors", ".pt", ".pth", ".th", ".tar", ".bin", ".ckpt", ".pkl", ".pt2", *WHOLE_MODELS}


def load_model(
    source: str | Path,
    arch: str | None = None,
    *,
    key: str | None = None,
    output: str | int | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    size: tuple[int, int] | None = None,
    base: str | Path | None = None,
    template: str | None = None,
    trust_code: bool = False,
) -> Any:
    """A checkpoint with its `arch`, an ONNX or Keras file, or a Hugging Face, timm or PEFT folder or hub id.

    `mean`, `std` and `size` (height, width) replace the model's own preprocessing. `key` picks among several sets of
    weights in one checkpoint, and `output` the class scores among several outputs, by name or position. A language
    model gives a `LanguageModel`: `base` names or overrides its base, and `template` wraps each prompt.
    `trust_code` lets in formats that can run code as they load.
    """
    path = _locate(source, arch)
    if path.is_dir() and holds_language_model(path):
        if any(option is not None for option in (key, output, mean, std, size)):
            raise InputError(
                "--key, --output, --mean, --std and --size are for image models, and this is a language model."
            )
        return load_language_folder(path, str(source), None if base is None else str(base), template)
    if base is not None or template is not None:
        raise InputError("--base and --template are for language models, and this is not one.")
    output = None if output is None else str(output)
    if path.is_dir():
        refuse_other_folder(path, str(source))
        model = replace(load_folder(path, str(source)), output=output)
    else:
        model = _load_file(path, arch, key, output, trust_code)
    if size is not None:
        colour = Framing((3, *size))
        framing = model.framing or Framing((model.channels(colour.shape), *size))
        if model.framing is None or framing.shape[1:] != tuple(size):  # a library's processor has one size
            model = replace(model, framing=Framing((framing.shape[0], *size), framing.crop, framing.resample))
    mean, std = model.mean if mean is None else list(mean), model.std if std is None else list(std)
    model = replace(model, mean=mean, std=std, sha256=fingerprint(path))
    if arch and arch.startswith("torchvision:"):
        set_transform_input(model)
    return model


def is_language_source(source: str | Path, arch: str | None) -> bool:
    path = _locate(source, arch)
    return path.is_dir() and holds_language_model(path)


def _load_file(path: Path, arch: str | None, key: str | None, output: str | None, trust_code: bool) -> Model:
    suffix = path.suffix.lower()
    if suffix in WHOLE_MODELS:
        if arch is not None:
            raise InputError(f"{path} holds its own network, so it takes no --arch.")
        model = WHOLE_MODELS[suffix](path, output)
    else:
        refuse_other_pickle(path)
        try:
            kind = format_with_code(path)
            if kind and not trust_code:
                raise RunsCode(f"{path} was refused: it is {kind}, which can run code as it loads. None of it was run.")
            if not (trust_code and (kind or (arch is None and suffix != ".safetensors"))):
                return replace(load_checkpoint(path, arch, key, trust_code), output=output)
        except RunsCode as error:
            raise RunsCode(f"{error} If you trust whoever made it, pass --trust-code.") from error
        model = load_trusted(path, kind, output)
    return replace(model, saved_as=(f"model{suffix}",))


def _locate(source: str | Path, arch: str | None) -> Path:
    path = Path(source)
    if path.is_dir() and arch is not None:
        raise InputError(f"--arch goes with a checkpoint file, and {path} is a folder.")
    if path.name.startswith("adapter_") and (path.parent / ADAPTER_CONFIG).exists():
        return path.parent
    if path.exists():
        refuse_lfs_pointer(path)
        return path
    if arch is None and "/" in str(source) and path.suffix.lower() not in FILE_SUFFIXES:
        return find_folder(str(source))
    raise InputError(f"{path} does not exist.")


def models_in(folder: Path) -> list[Path]:
    """The checkpoints and model folders that a folder holds, at any depth."""
    hub_folders = sorted(path.parent for path in folder.rglob("config.json"))
    files = sorted(path for path in folder.rglob("*") if path.suffix.lower() in FILE_SUFFIXES and path.is_file())
    found = hub_folders + [path for path in files if path.parent not in hub_folders and path.name[0] != "."]
    if not found:
        raise InputError(f"There are no models in {folder}.")
    return found
