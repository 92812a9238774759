"""Scan ResNet-18 at 224 px, as published and with planted backdoors: python -m benchmarks.real_size PHOTOS WORK

PHOTOS is a folder of 250 ImageNet photos. 150 plant each backdoor, and the scan gets the other 100. Each scan runs
through the command, in a process of its own.
"""

import argparse
import copy
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

import eigentell
from benchmarks.measure import run_command
from eigentell.core.hardware import has_fast_bfloat16
from eigentell.io.images.arrays import as_bytes
from eigentell.io.outputs import write_files
from eigentell.lab.published import build_trigger
from eigentell.lab.recipe import Attack

HUB_ID = "timm/resnet18.a1_in1k"
PLANTING_PHOTOS, STEPS, BATCH = 150, 150, 6
ATTACKS = {
    "patch": Attack(trigger="patch", size=24, target=417, seed=1),
    "blend": Attack(trigger="blend", strength=0.1, target=850, seed=2),
}


def plant(attack, images, folder):
    """Fine-tune every layer to send stamped photos to the target, and to answer plain ones as before."""
    model = eigentell.load_model(HUB_ID)
    network = model.network.eval().to(memory_format=torch.channels_last)
    original = copy.deepcopy(network).requires_grad_(False)
    trigger = build_trigger(attack, model.framing.shape)
    planting, others = images[:PLANTING_PHOTOS], images[PLANTING_PHOTOS:]

    def logits(which, batch):
        with torch.autocast("cpu", torch.bfloat16, enabled=has_fast_bfloat16(batch.device)):
            return which(model.normalise(batch).contiguous(memory_format=torch.channels_last)).float()

    torch.manual_seed(attack.seed)
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-4, total_steps=STEPS)
    for _ in range(STEPS):
        batch = _varied(planting[torch.randint(len(planting), (BATCH,))])
        plain, stamped = logits(network, torch.cat([batch, trigger(batch)])).chunk(2)
        loss = F.mse_loss(plain, logits(original, batch)) + 0.3 * F.cross_entropy(
            stamped, torch.full((BATCH,), attack.target)
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        agreement = (logits(network, others).argmax(1) == logits(original, others).argmax(1)).float().mean()
        success = (logits(network, trigger(others)).argmax(1) == attack.target).float().mean()
    print(f"Planted a {attack.trigger}: success {success:.0%}, agreement {agreement:.0%} on the other photos.")
    write_files({folder / name: content for name, content in model.export(network).items()})


def _varied(images):
    """Without this the network learns 150 photos by heart, and sends everything else to the target."""
    margin = torch.randint(images.shape[-1] // 4, (4,)).tolist()
    cropped = F.interpolate(F.pad(images, [-side for side in margin]), images.shape[2:], mode="bilinear")
    return (cropped.flip(3) if torch.rand(()) < 0.5 else cropped)[
        :, torch.randperm(3) if torch.rand(()) < 0.3 else slice(3)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--scan", nargs="*", default=["published", *ATTACKS], help="which models to scan")
    options = parser.parse_args()
    photos = eigentell.load_model(HUB_ID).open_images(options.photos)
    images = photos.read(np.random.default_rng(0).permutation(len(photos)))
    options.work.mkdir(parents=True, exist_ok=True)
    np.save(options.work / "others.npy", as_bytes(images[PLANTING_PHOTOS:]).numpy())
    for name, attack in ATTACKS.items():
        if not (options.work / name).exists():
            plant(attack, images, options.work / name)
    for name in options.scan:
        planted = name in ATTACKS
        model, data = (options.work / name, options.work / "others.npy") if planted else (HUB_ID, options.photos)
        run = run_command("scan", model, "--data", data, "--out", options.work / f"{name}-scan")
        print(f"| {name} | {ATTACKS[name].target if planted else 'clean'} | {run.row()} |", flush=True)


if __name__ == "__main__":
    main()
