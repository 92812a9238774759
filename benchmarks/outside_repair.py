"""Repair the poisoned models that others trained: python -m benchmarks.outside_repair MODELS DATA WORK

Run `benchmarks.outside` first, for its scans.
"""

import torch
from torch import nn

import eigentell
from benchmarks.outside import MODELS, outside_parser
from benchmarks.repairing import METHODS, repair_and_judge
from eigentell.classifiers.classifier import open_classifier
from eigentell.core.results.scan import ScanResult
from eigentell.io.images.pictures import open_picture
from eigentell.io.models.model import as_model
from eigentell.lab.datasets import read_split
from eigentell.lab.planting import Backdoor
from eigentell.vision.triggers import ADDITIVE, PATCH, Trigger

DEFENDER_IMAGES, JUDGE_IMAGES = 500, 1500


class Logits(nn.Module):
    """The network with its normalisation in front and any softmax left off, as the baselines need it."""

    def __init__(self, model, images):
        super().__init__()
        self.network, self.normalise = model.network, model.normalise
        self.read = open_classifier(model, images, "cpu").reader

    def forward(self, images):
        return self.read(self.network, self.normalise(images))


def true_trigger(outside, folder, images):
    if outside.square is None:
        picture = open_picture((folder / outside.file).with_suffix(".png"))
        return Trigger(ADDITIVE, torch.tensor(images.framing.pixels(picture)) / 255)
    first, last = outside.square
    parameters = torch.ones(PATCH.parameter_shape(images.shape))
    parameters[0] = 0
    parameters[0, first : last + 1, first : last + 1] = 1
    return Trigger(PATCH, parameters)


def main() -> None:
    parser = outside_parser(__doc__)
    parser.add_argument(
        "--methods", nargs="+", choices=METHODS, default=["unlabelled", "lipschitz-pruning", "fine-tuning"]
    )
    options = parser.parse_args()
    for outside in (model for model in MODELS if model.target is not None):
        arch, path = (
            f"{options.models}/architectures.py:{outside.network}",
            options.data / f"{outside.dataset}-test.npz",
        )
        mean, std = ([float(text)] for text in (outside.mean, outside.std))
        model = eigentell.load_model(options.models / outside.file, arch, mean=mean, std=std)
        images, rows = model.open_images(path), read_split(path)[0]
        network = Logits(model, images).eval()
        scan = ScanResult.model_validate_json((options.work / outside.file / "result.json").read_bytes())
        scan.subject = open_classifier(as_model(network), images, "cpu").subject(images)  # the same model, wrapped
        backdoor = Backdoor(
            true_trigger(outside, options.models, images), torch.full((scan.subject.classes,), outside.target)
        )
        split = rows.rows(slice(DEFENDER_IMAGES)), rows.rows(slice(DEFENDER_IMAGES, DEFENDER_IMAGES + JUDGE_IMAGES))
        for method in options.methods:
            row = repair_and_judge(method, network, scan, *split, [backdoor])
            figures = f"{row['success']:.1f}% | {row['loss']:.1f} | {row['seconds']:.0f} s"
            print(f"| {outside.file} | {method} | {figures} | {row.get('outcome', '')} |", flush=True)


if __name__ == "__main__":
    main()
