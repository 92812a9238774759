"""Images as people save them."""

import json
import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from eigentell import InputError
from eigentell.io.images.sources import open_images, open_stored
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
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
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


@pytest.mark.parametrize(
    "layout",
    [
        "{label}/batch {odd}",
        "{label}/{odd}",
        "{split}/{label}",
        "set/seg_{split}/{label}",
        "{label}/{split}",
        "part-{odd}/{label}",
    ],
)
def test_the_class_is_the_first_folder_that_is_no_split_or_batch(layout, tmp_path):
    kinds = ["car", "car", "ship", "ship", "train", "train"]
    folders = [layout.format(label=kinds[row], odd=row % 2, split=["train", "val"][row % 2]) for row in range(6)]
    save_pictures(tmp_path, [f"{folder}/{row}.png" for row, folder in enumerate(folders)])
    Image.fromarray(PIXELS[0]).save(tmp_path / "cover.png")
    stored = open_stored(tmp_path)
    labels = {stored.describe(row).rpartition("/")[2]: label for row, label in enumerate(stored.labels)}
    assert labels == {f"{row}.png": kind for row, kind in enumerate(kinds)} | {"cover.png": ""}
    assert (len(open_images(tmp_path)), open_images(tmp_path).labels.names) == (6, ["car", "ship", "train"])


def test_a_level_of_folders_can_be_named(tmp_path):
    save_pictures(tmp_path, [f"{site}/{label}/1.png" for site in ("north", "south") for label in "abc"])
    assert open_images(tmp_path, label="2").labels.names == ["a", "b", "c"]
    with pytest.raises(InputError, match="level of subfolders"):
        open_images(tmp_path, label="3")


def test_each_split_has_its_own_json_lines(tmp_path):
    names = [f"{'test' if row < 2 else 'train'}/{9 - row}.png" for row in range(6)]
    save_pictures(tmp_path, names)
    for name, label in zip(names, LABELS, strict=True):
        with (tmp_path / name).with_name("metadata.jsonl").open("a") as file:
            print(json.dumps({"file_name": name.partition("/")[2], "label": label}), file=file)
    images = open_images(tmp_path)
    assert images.labels.indices.tolist() == LABELS
    torch.testing.assert_close(images.read_all(), EXPECTED)


def test_pictures_are_known_by_their_content_and_other_files_are_listed(tmp_path):
    formats = {"a.avif": "AVIF", "b.jfif": "JPEG", "c": "PNG", "d.download": "WEBP", ".e.png": "PNG"}
    for name, kind in formats.items():
        Image.new("RGB", (10, 8), (102, 102, 102)).save(tmp_path / name, kind)
    for name in "f.heic", "README", "Thumbs.db", ".DS_Store":
        (tmp_path / name).write_text("other")
    stored = open_stored(tmp_path)
    torch.testing.assert_close(stored.images.read_all(), torch.full((4, 1, 8, 10), 0.4), atol=0.01, rtol=0)
    assert stored.unread == [str(tmp_path / ".e.png"), str(tmp_path / "f.heic")]


@pytest.mark.parametrize(
    ("suffix", "dtype", "black", "white"),
    [
        ("tif", "f4", 0, 1),
        ("tif", "f4", 0, 255),
        ("tif", "f4", -2, 2.5),
        ("tif", "i4", 0, 255),
        ("png", "u2", 0, 255),
        ("png", "u2", 0, 4095),
        ("png", "u2", 0, 65535),
    ],
)
def test_deep_pixels_are_scaled_alike_in_all_pictures(suffix, dtype, black, white, tmp_path):
    grey = PIXELS[..., 0].copy()
    grey[0] //= 64  # a dark picture stays dark
    grey[1, 0, :2] = 0, 255
    for row, pixels in enumerate(grey):
        Image.fromarray((black + pixels * float(white - black) / 255).astype(dtype)).save(tmp_path / f"{row}.{suffix}")
    torch.testing.assert_close(open_images(tmp_path).read_all()[:, 0], torch.from_numpy(grey) / 255)


@pytest.mark.parametrize("gain", [1, 257])
def test_sixteen_bit_colour(gain, tmp_path):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    for row, pixels in enumerate(PIXELS):  # Pillow cannot write these
        lines = b"".join(b"\0" + (line.astype(int) * gain).astype(">u2").tobytes() for line in pixels)
        parts = b"IHDR" + struct.pack(">IIBBBBB", 10, 8, 16, 2, 0, 0, 0), b"IDAT" + zlib.compress(lines), b"IEND"
        (tmp_path / f"{row}.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts)))
    torch.testing.assert_close(open_images(tmp_path).read_all(), EXPECTED)


@pytest.mark.parametrize(("images", "labels"), [("x_{}", "y_{}"), ("{}_images", "{}_labels"), ("{}X", "{}Y")])
def test_every_split_of_an_archive_is_read_and_copied(images, labels, tmp_path):
    arrays = {"masks": np.ones((2, 8, 10))}
    for split, rows in ("test", slice(3, 6)), ("train", slice(3)):
        arrays |= {images.format(split): PIXELS[rows], labels.format(split): LABELS[rows]}
        arrays[f"ids_{split}"] = np.arange(6)[rows]
    np.savez(tmp_path / "a.npz", **arrays)
    stored = open_stored(tmp_path / "a.npz")
    torch.testing.assert_close(stored.images.read_all(), EXPECTED)
    assert stored.unread == [f"the array masks in {tmp_path / 'a.npz'}"]
    stored.write_without({0, 4}, tmp_path / "b.npz")
    copy = open_images(tmp_path / "b.npz")
    torch.testing.assert_close(copy.read_all(), EXPECTED[[1, 2, 3, 5]])
    assert copy.labels.indices.tolist() == [LABELS[row] for row in (1, 2, 3, 5)]
    with np.load(tmp_path / "b.npz") as saved:
        assert (saved["ids_train"].tolist(), saved["ids_test"].tolist(), len(saved["masks"])) == ([1, 2], [3, 5], 2)


@pytest.mark.parametrize("as_folder", [False, True])
def test_several_files_are_one_set(as_folder, tmp_path):
    (tmp_path / "set").mkdir()
    paths = [tmp_path / "set" / f"{at}.npz" for at in range(2)]
    for path, rows in zip(paths, (slice(4), slice(4, 6)), strict=True):
        np.savez(path, images=PIXELS[rows], labels=LABELS[rows])
    stored = open_stored(tmp_path / "set" if as_folder else paths)
    torch.testing.assert_close(stored.images.read([5, 0, 4]), EXPECTED[[5, 0, 4]])
    stored.write_without({1, 4}, tmp_path / "copy")
    torch.testing.assert_close(open_images(tmp_path / "copy").read_all(), EXPECTED[[0, 2, 3, 5]])
