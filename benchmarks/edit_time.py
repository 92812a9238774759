"""Time the weight edit without the scans round it: python -m benchmarks.edit_time [WORK]

With the WORK folder of `benchmarks.real_size`, it edits that ResNet-18 with its patch. Otherwise it edits an untrained
CIFAR ResNet-20 against a made-up finding, since the time does not depend on the weights.
"""

import argparse
import resource
import time
from pathlib import Path

import torch

import eigentell
from benchmarks.real_size import ATTACKS
from eigentell.classifiers.classifier import open_classifier
from eigentell.io.models.model import as_model
from eigentell.lab.networks import build_network
from eigentell.lab.published import build_trigger
from eigentell.lab.recipe import Design
from eigentell.remedies.loop import REMOVED, select
from eigentell.vision.findings import describe
from eigentell.vision.judging import open_judge
from eigentell.vision.remedy import ImageRemedy
from eigentell.vision.stored_scan import read_scan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, nargs="?")
    work, attack = parser.parse_args().work, ATTACKS["patch"]
    if work:
        model = eigentell.load_model(work / "patch")
        images = model.open_images(work / "others.npy")
    else:
        model = as_model(build_network(Design(network="resnet", depth=20, head="average"), (3, 32, 32), 10))
        images = model.open_images(torch.rand(500, 3, 32, 32))
    planted = build_trigger(attack, images.shape)
    started = time.perf_counter()
    classifier = open_classifier(model, images, "cpu")
    case, judge = open_judge(classifier, images, seed=0)
    if work:
        findings = read_scan(work / "patch-scan", classifier.subject(images)).findings
    else:
        findings = [describe(case, planted, int(case.unseen.logits[0].argmin()), None, 0, "patch")]
    remedy = ImageRemedy(case, judge, lambda edited: eigentell.scan(edited, images))
    chosen = select(remedy.trials(findings), REMOVED, budget=2)
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{time.perf_counter() - started:.0f} s on {torch.get_num_threads()} thread(s), {gigabytes:.1f} GB")
    if work:
        success = (chosen.candidate(planted(judge.images)) == attack.target).float().mean()
        print(f"The planted trigger's success is now {success:.0%}; agreement fell by {chosen.cost:.0f} points.")


if __name__ == "__main__":
    main()
