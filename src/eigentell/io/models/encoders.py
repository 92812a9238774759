"""Pretrained image backbones from timm and Hugging Face, as networks that return features. No code in them runs."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from eigentell.core.errors import InputError, explained
from eigentell.io.models.hub import find_folder, load_folder, quiet_transformers
from eigentell.io.models.model import Model


class Pooled(nn.Module):
    """A Hugging Face backbone's mean feature, with the class token if it is a transformer."""

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, images: Tensor) -> Tensor:
        resizable = {"interpolate_pos_encoding": True} if self.backbone.config.model_type in ("vit", "deit") else {}
        hidden = self.backbone(images, **resizable).last_hidden_state
        return hidden.mean((2, 3)) if hidden.ndim == 4 else torch.cat([hidden[:, 0], hidden[:, 1:].mean(1)], 1)


def load_encoder(source: str | Path) -> Model:
    """From a folder or hub id. Any head that it has is left off."""
    folder = find_folder(str(source))
    with explained(f"{source} is not a Hugging Face or timm image model"):
        if "architecture" in json.loads((folder / "config.json").read_bytes()):
            model = load_folder(folder, str(source))
            classifier: Any = model.network
            classifier.reset_classifier(0)
            return model
        transformers = quiet_transformers()
        backbone = transformers.AutoModel.from_pretrained(
            folder, trust_remote_code=False, attn_implementation="eager", dtype=torch.float32
        )
        if backbone.main_input_name != "pixel_values":
            raise InputError(f"{source} is not an image model.")
        steps = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    return Model(Pooled(backbone), str(source), list(steps.image_mean), list(steps.image_std))
