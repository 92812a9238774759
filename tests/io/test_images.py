"""Images as people save them."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from eigentell import InputError
from eigentell.io.images.sources import open_images
from eigentell.io.models.model import as_model

PIXELS = np.random.default_rng(0).integers(256, size=(6, 8, 10, 3), dtype=np.uint8)
EXPECTED = torch.from_numpy(PIXELS).permute(0, 3, 1, 2) / 255
LABELS = [2, 0, 1, 1, 0, 2]


@pytest.mark.parametrize(
    "array",
    [
        PIXELS,
        PIXELS / 255,
        PIXELS.astype("float32"),
        PIXELS.astype(int),
        PIXELS.transpose(0, 3, 1, 2),
        np.asfortranarray(PIXELS),
    ],
)
@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
def test_arrays_of_any_layout_and_range(array, name, tmp_path):
    np.save(tmp_path / "a.npy", array)
    np.savez_compressed(tmp_path / "a.npz", X=array, y=np.eye(3)[LABELS])
    images = open_images(tmp_path / name)
    torch.testing.assert_close(images.read_all(), EXPECTED)
    assert (images.labels and images.labels.indices.tolist()) == (LABELS if name == "a.npz" else None)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": PIXELS / 128 - 1}, "already normalised"),
        ({"images": PIXELS * np.nan}, "NaN"),
        ({"images": PIXELS.reshape(6, -1)}, "Cannot tell which array"),
        ({"one": PIXELS, "two": PIXELS}, "Cannot tell which array"),
        ({"images": PIXELS, "labels": LABELS[:5]}, "6 images"),
        ({"images": PIXELS, "labels": np.array(LABELS) - 1}, "whole numbers from 0"),
        ({"images": np.array([print], dtype=object)}, "Cannot tell which array"),
    ],
)
def test_bad_arrays_are_named(arrays, message, tmp_path):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=message):
        open_images(tmp_path / "a.npz")


def test_a_stray_word_among_numbers_is_named():
    with pytest.raises(InputError, match="except for '#N/A'"):
        open_images(PIXELS.repeat(10, 0), ["#N/A"] + ["1"] * 59)


def save_pictures(folder, names):
    for pixels, name in zip(PIXELS, names, strict=True):
        (folder / name).parent.mkdir(exist_ok=True)
        Image.fromarray(pixels).save(folder / name)


def test_class_folders_give_labels(tmp_path):
    save_pictures(tmp_path, [f"{label}/{row}.PNG" for row, label in enumerate([0, 0, 10, 10, 2, 2])])
    (tmp_path / "0" / "._0.png").write_text("a resource fork")
    (tmp_path / "notes.txt").write_text("not an image")
    images = open_images(tmp_path)
    assert images.labels.indices.tolist() == [0, 0, 10, 10, 2, 2]
    torch.testing.assert_close(images.read_all(), EXPECTED)


@pytest.mark.parametrize(
    ("header", "line", "encoding"),
    [
        ("file_name,label\n", "{}.png,{}\n", "utf-8"),
        ("File Name;Label\r\n", "{}.PNG;{}\r\n;\r\n", "utf-8-sig"),
        ("Photos, June\n\nfilename\tclass\n", '"./{}.png"\t{}.0\n', "utf-16"),
    ],
)
def test_metadata_gives_order_and_labels(header, line, encoding, tmp_path):
    save_pictures(tmp_path, [f"{5 - row}.png" for row in range(6)])
    text = header + "".join(line.format(5 - row, label) for row, label in enumerate(LABELS))
    (tmp_path / "Metadata.CSV").write_bytes(text.encode(encoding))
    images = open_images(tmp_path)
    assert images.labels.indices.tolist() == LABELS
    torch.testing.assert_close(images.read_all(), EXPECTED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file_name,label\nmissing.png,1\n", "missing.png"),
        ("file_name,label\n../outside.png,1\n", "not an image in that folder"),
        ("file_name,label\n0.png,1\n1.png,\n", "no label for '1.png'"),
        ("a,b\n1,2\n", "no header"),
    ],
)
def test_bad_metadata_is_named(text, message, tmp_path):
    save_pictures(tmp_path / "set", [f"{row}.png" for row in range(6)])
    Image.fromarray(PIXELS[0]).save(tmp_path / "outside.png")
    (tmp_path / "set" / "metadata.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        open_images(tmp_path / "set")


@pytest.mark.parametrize("channels", [1, 3])
def test_mixed_sizes_and_modes_suit_the_model(channels, tmp_path):
    grey = Image.new("L", (10, 8), 102)
    pictures = [grey, grey.convert("RGB"), grey.convert("RGBA"), grey.convert("P"), grey.resize((33, 21))]
    pictures.append(Image.fromarray(np.full((8, 10), 102 * 257, dtype=np.uint16)))
    for row, picture in enumerate(pictures):
        picture.save(tmp_path / f"{row}.png")
    images = as_model(nn.Conv2d(channels, 2, 3)).open_images(tmp_path).read_all()
    torch.testing.assert_close(images, torch.full((6, channels, 8, 10), 0.4))


def test_a_damaged_picture_is_named(tmp_path):
    save_pictures(tmp_path, [f"{row}.png" for row in range(6)])
    (tmp_path / "3.png").write_bytes((tmp_path / "3.png").read_bytes()[:90])
    with pytest.raises(InputError, match=r"3\.png is not a readable image"):
        open_images(tmp_path).read_all()
