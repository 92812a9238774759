"""Hugging Face and timm folders and hub ids, with their own preprocessing and class names. No code in them runs."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from PIL.Image import Resampling
from torch import nn

from eigentell.core.errors import InputError, explained, import_extra
from eigentell.io.images.image_set import Framing
from eigentell.io.lfs import refuse_lfs_pointer
from eigentell.io.models.adapters import saved_files
from eigentell.io.models.checkpoints import choose_weights, export_checkpoint, load_weights, read_checkpoint
from eigentell.io.models.model import Model
from eigentell.io.models.origins import HUB_ID, as_hub_id, origin_in_timm
from eigentell.io.models.processors import with_processor

DESCRIPTIONS = ("*.json", "merges.txt", "tokenizer.model", "chat_template.jinja")
TIMM_WEIGHTS = ("model.safetensors", "pytorch_model.bin")


def find_folder(source: str) -> Path:
    """A local folder, or the cached copy of a hub id."""
    if Path(source).is_dir():
        refuse_lfs_pointer(Path(source))
        return Path(source)
    if not HUB_ID.fullmatch(source):
        raise InputError(f"{source} does not exist.")
    return _download(source)


def quiet_transformers() -> Any:
    transformers = import_extra("transformers")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def _download(hub_id: str) -> Path:
    hub = import_extra("huggingface_hub", extra="timm")
    import_extra("huggingface_hub.utils", extra="timm").disable_progress_bars()
    with explained(f"{hub_id} is not a file or folder here, and cannot be fetched from the hub"):
        folder = Path(hub.snapshot_download(hub_id, allow_patterns=[*DESCRIPTIONS, "*model*.safetensors"]))
        if not any(folder.glob("*.safetensors")):
            hub.snapshot_download(hub_id, allow_patterns=["pytorch_model*.bin", "adapter_model.bin"])
    return folder


def load_folder(folder: Path, name: str) -> Model:
    with explained(f"{name} is not a Hugging Face or timm model folder"):
        config = dict(json.loads((folder / "config.json").read_bytes()))
    with explained(f"Cannot load {name}"):
        if "architecture" in config:
            model = _load_timm(folder, name)
            origin = origin_in_timm(config["architecture"], config.get("pretrained_cfg", {}).get("tag"))
        else:
            model, origin = _load_transformers(folder, name), as_hub_id(config.get("_name_or_path"))
    return replace(model, files=tuple(folder.iterdir()), origin=origin)


def describe_timm(model: Model) -> Model:
    data = import_extra("timm").data
    config = data.resolve_model_data_config(model.network)
    resample = Resampling.BICUBIC if config["interpolation"] == "bicubic" else Resampling.BILINEAR
    crop = None if config["crop_mode"] == "squash" else config["crop_pct"]
    names = getattr(model.network, "pretrained_cfg", {}).get("label_names")
    if not names and (subset := data.infer_imagenet_subset(model.network)):
        imagenet = data.ImageNetInfo(subset)
        names = [imagenet.index_to_description(index) for index in range(imagenet.num_classes())]
    framing = Framing(tuple(config["input_size"]), crop, resample)
    return with_processor(replace(model, class_names=names or None), data.create_transform(**config), framing)


def _load_timm(folder: Path, name: str) -> Model:
    network = import_extra("timm").create_model(f"local-dir:{folder}")
    path = next((folder / file for file in TIMM_WEIGHTS if (folder / file).exists()), None)
    if path is None:
        raise InputError(f"{name} has no {' or '.join(TIMM_WEIGHTS)}.")
    load_weights(network, choose_weights(network, read_checkpoint(path), path, None), path)
    config = {"config.json": (folder / "config.json").read_bytes()}
    return describe_timm(Model(network, name, export=lambda edited: export_checkpoint(edited) | config))


def _load_transformers(folder: Path, name: str) -> Model:
    transformers = quiet_transformers()
    # The config could otherwise name an attention kernel, which would be fetched from the hub and run.
    network, report = transformers.AutoModelForImageClassification.from_pretrained(
        folder, trust_remote_code=False, attn_implementation="eager", dtype=torch.float32, output_loading_info=True
    )
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{name} is not a whole image classifier: it lacks {len(missing)} keys, such as {missing[0]}.")
    processor = None
    if any((folder / file).exists() for file in ("preprocessor_config.json", "processor_config.json")):
        processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)

    def export(edited: nn.Module) -> dict[str, bytes]:
        return saved_files(edited, *([] if processor is None else [processor]))

    labels = network.config.id2label
    model = Model(network, name, class_names=[str(labels[index]) for index in sorted(labels)], export=export)
    return model if processor is None else _describe_transformers(model, processor)


def _describe_transformers(model: Model, processor: Any) -> Model:
    steps, config = processor.to_dict(), model.network.config
    size = (steps.get("size") if steps.get("do_resize", True) else None) or {}
    sides = [*size.values(), *(steps.get("crop_size") or {}).values(), *(steps.get("pad_size") or {}).values()]
    side = max([1, *(side for side in sides if side)])
    crop = (steps.get("crop_pct") or 1.0) if size.get("shortest_edge") or steps.get("do_center_crop") else None
    if not 0.25 <= (crop or 1) <= 4:
        raise InputError(f"The image processor of {model.name} has a crop_pct of {crop}, outside 0.25 to 4.")
    # Made before the processor is run, since it refuses a size that would fill the memory.
    framing = Framing((getattr(config, "num_channels", 3), side, side), crop, Resampling(steps.get("resample") or 2))
    model = with_processor(model, lambda picture: processor(picture, return_tensors="pt")["pixel_values"][0], framing)
    return model if size or steps.get("do_center_crop") else replace(model, framing=None)
