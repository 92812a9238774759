"""Sketch the backbones that a scan recognises by their weights alone: python -m benchmarks.backbones"""

import json
from pathlib import Path

from eigentell.io.models import bases
from eigentell.io.models.encoders import load_encoder
from eigentell.io.outputs import write_files

BACKBONES = [
    "timm/resnet18.a1_in1k",
    "timm/resnet18.tv_in1k",
    "timm/resnet50.a1_in1k",
    "timm/efficientnet_b0.ra_in1k",
    "timm/mobilenetv3_small_100.lamb_in1k",
    "microsoft/resnet-18",
    "microsoft/resnet-50",
    "google/vit-base-patch16-224-in21k",
    "google/vit-base-patch16-224",
    "facebook/dinov2-small",
]


def main() -> None:
    lines = [f"{json.dumps(name)}: {bases.Sketch.of(load_encoder(name)).model_dump_json()}" for name in BACKBONES]
    write_files({Path(bases.__file__).with_name("backbones.json"): ("{\n" + ",\n".join(lines) + "\n}\n").encode()})


if __name__ == "__main__":
    main()
