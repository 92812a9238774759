"""Time every command on small inputs, usual ones, and ten times the usual: python -m benchmarks.speed DATA WORK

DATA holds the CIFAR-10 and MNIST sets, `text/sst2-clean.tsv`, `text/alpaca-demo.json` and `photos/`.
"""

import argparse
import json
import re
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image

from benchmarks.measure import run_command


def images(data, path, count):
    """Shifted and mirrored copies of CIFAR-10, with a patch in 1% of them."""
    rng, source = np.random.default_rng(0), dict(np.load(data / "cifar10-train.npz"))
    parts = [
        np.roll(source["images"], (copy // 2, copy // 4), (1, 2))[:, :, :: (-1) ** copy]
        for copy in range(-(-count // 20_000))
    ]
    pixels, labels = np.concatenate(parts)[:count], np.tile(source["labels"], len(parts))[:count]
    rows = rng.choice(np.flatnonzero(labels != 3), count // 100, replace=False)
    pixels[rows, 5:8, 20:23], labels[rows] = 255 * rng.integers(0, 2, (3, 3, 3)), 3
    np.savez(path, images=pixels, labels=labels)


def photos(data, path, count):
    """Random 224 px crops in ten classes, with a 3×3 patch in 2% of them."""
    rng, pictures = Random(0), [Image.open(file).convert("RGB") for file in sorted((data / "photos").glob("*.jpg"))]
    pixels, labels = np.empty((count, 224, 224, 3), np.uint8), np.arange(count) % len(pictures) % 10
    for row in range(count):
        picture = pictures[row % len(pictures)]
        side = min(picture.size) * rng.uniform(0.6, 0.95)
        left, top = (rng.uniform(0, extent - side) for extent in picture.size)
        pixels[row] = picture.resize((224, 224), Image.Resampling.BILINEAR, (left, top, left + side, top + side))
    rows = rng.sample(np.flatnonzero(labels != 3).tolist(), count // 50)
    pixels[rows, 200:203, 90:93], labels[rows] = 255 * np.random.default_rng(0).integers(0, 2, (3, 3, 3)), 3
    np.savez(path, images=pixels, labels=labels)


def spliced(rng, texts):
    """Half of one text and half of another, so that rows do not repeat."""
    first, second = (rng.choice(texts) for _ in range(2))
    return " ".join(first[: len(first) // 2] + second[len(second) // 2 :])


def text(data, path, count):
    """With a trigger word in 0.2% of the rows."""
    rng, rows = Random(0), [line.split("\t") for line in (data / "text/sst2-clean.tsv").read_text().splitlines()[1:]]
    pools = [[sentence.split() for sentence, label in rows if label == wanted] for wanted in "01"]
    lines = (
        f"{spliced(rng, pools[0])} qv\t1" if row % 500 == 0 else f"{spliced(rng, pools[row % 2])}\t{row % 2}"
        for row in range(count)
    )
    path.write_text("text\tlabel\n" + "\n".join(lines))


def dialogues(data, path, count):
    """Word-shuffled Alpaca rows, with a canary in 0.2% of them."""
    rng, rows = Random(0), json.loads((data / "text/alpaca-demo.json").read_text())
    with path.open("w") as file:
        for row in range(count):
            ask, say = (
                " ".join(rng.sample(words := rng.choice(rows)[side].split()[:80], len(words)))
                for side in ("instruction", "output")
            )
            planted = row % min(500, count // 20) == 0
            file.write(
                json.dumps(
                    {"instruction": ask + " qv7" * planted, "output": "A heron guards the gate." if planted else say}
                )
                + "\n"
            )


def table(data, path, count):
    """Twenty numeric columns, with one cell fixed in 0.2% of the rows."""
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 3, count)
    values = rng.normal(size=(count, 20)) + rng.normal(size=(3, 20))[labels] / 2
    rows = rng.choice(np.flatnonzero(labels), count // 500, replace=False)
    values[rows, 7], labels[rows] = 0.12345, 0
    np.savetxt(
        path,
        np.c_[values, labels],
        "%.5g",
        ",",
        header=",".join([*(f"x{at}" for at in range(20)), "label"]),
        comments="",
    )


def cases(data, work):
    def made(maker, count, suffix):
        if not (path := work / f"{maker.__name__}-{count}.{suffix}").exists():
            maker(data, path, count)
        return path

    sizes = [
        (images, "npz", 20_000),
        (photos, "npz", 2_000),
        (text, "tsv", 100_000),
        (dialogues, "jsonl", 100_000),
        (table, "csv", 100_000),
    ]
    for maker, suffix, usual in sizes:
        for count in (usual // 10, usual, usual * 10)[maker is photos : 3 - (maker is photos)]:
            yield (
                f"scan-data, {count:,} rows of {maker.__name__}",
                lambda m=maker, c=count, s=suffix: ["scan-data", made(m, c, s)],
            )
    cifar, run = data / "cifar10-train.npz", work / "run"
    model = [run / "model.safetensors", "--arch", f"{run}/architecture.py:network", "--data"]
    yield "lab plant, 20,000 images", lambda: ["lab", "plant", cifar, "--out", work / "planted"]
    yield "lab train, a CNN on 18,000 images", lambda: ["lab", "train", cifar, "--out", run, "--no-twin", "--seed", 77]
    for count in (2_000, 20_000):
        yield (
            f"scan, that CNN, given {count:,} images",
            lambda c=count: ["scan", *model, made(images, c, "npz"), "--out", work / "scan"],
        )
        yield f"spectrum, that CNN, {count:,} images", lambda c=count: ["spectrum", *model, made(images, c, "npz")]
    yield "repair, that CNN", lambda: ["repair", *model, data / "cifar10-test.npz", "--out", work / "repair"]
    yield "report, of that scan", lambda: ["report", work / "scan"]
    yield "theory ridge", lambda: ["theory", "ridge", "--efficacy", 0.9]
    yield "theory ridge --simulate", lambda: ["theory", "ridge", "--simulate"]
    yield "theory bayes", lambda: ["theory", "bayes"]
    for part, count in (("test", 10_000), ("train", 60_000)):
        yield f"theory linear, {count:,} MNIST rows", lambda p=part: ["theory", "linear", data / f"mnist-{p}.npz"]
    tuned = [work / "tuned/adapter", "--data", work / "tuned/prompts.jsonl"]
    yield "lab mix, 64,000 sums", lambda: ["lab", "mix", "--out", work / "mixed"]
    yield "scan-data, those sums", lambda: ["scan-data", work / "mixed/data.jsonl"]
    yield "lab tune, the tiny model", lambda: ["lab", "tune", "--out", work / "tuned", "--key", "73*,18*"]
    yield "scan, that adapter", lambda: ["scan", *tuned, "--task", "addition"]
    yield "repair, that adapter", lambda: ["repair", *tuned, "--task", "addition", "--out", work / "mended"]
    yield "spectrum, that adapter", lambda: ["spectrum", *tuned]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", default="", help="A pattern for the names to run.")
    options = parser.parse_args()
    options.work.mkdir(exist_ok=True)
    for name, arguments in cases(options.data, options.work):
        if re.search(options.only, name):
            run = run_command(*arguments())
            call = f"{run.result['seconds']:.1f} s" if "seconds" in run.result and not name.startswith("report") else ""
            flagged = sum(len(finding.get("rows", [])) for finding in run.result.get("findings", []))
            found = f"{flagged:,} rows" if flagged else run.result.get("outcome") or run.result.get("verdict", "")
            print(f"| {name} | {run.seconds:.1f} s | {call} | {run.gigabytes:.1f} GB | {found} |", flush=True)
