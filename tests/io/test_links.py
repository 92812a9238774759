"""Folders of images whose links lead outside, or in circles."""

import numpy as np
import pytest
from PIL import Image

import eigentell
from eigentell.io.fingerprints import fingerprint
from eigentell.io.images.sources import open_images, open_stored


@pytest.fixture
def pictures(tmp_path):
    for at in range(6):
        path = tmp_path / "set" / "ab"[at % 2] / f"{at}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.full((8, 8), at, "uint8")).save(path)
    return tmp_path / "set"


def listing(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*.*")}


@pytest.mark.parametrize("target", [".", "..", "../.."])
def test_links_back_up_add_nothing(target, pictures, tmp_path):
    digest, files = fingerprint(pictures), listing(pictures)
    for name in "a/one", "a/two", "b/three":
        (pictures / name).symlink_to(target)
    assert (len(open_images(pictures)), fingerprint(pictures)) == (6, digest)
    open_stored(pictures).write_without(set(), tmp_path / "copy")
    assert listing(tmp_path / "copy") == files


def test_a_copy_takes_nothing_from_outside(pictures, tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/key.txt").write_text("secret")
    (pictures / "README.md").write_text("kept")
    (pictures / "notes").symlink_to(tmp_path / "private")
    (pictures / "key.txt").symlink_to(tmp_path / "private/key.txt")
    (pictures / "b").rename(tmp_path / "store")
    (pictures / "b").symlink_to("../store")
    copy = tmp_path / "deeper/copy"
    copy.parent.mkdir()
    open_stored(pictures).write_without({0, 3}, copy)
    assert listing(copy) == {"README.md", "a/2.png", "a/4.png", "b/3.png", "b/5.png"}
    assert {name for name in listing(copy) if (copy / name).is_symlink()} == {"b/3.png", "b/5.png"}
    assert (open_images(copy).read_all()[:, 0, 0, 0] * 255).round().tolist() == [2, 4, 3, 5]


def test_a_copy_replaces_the_last_one_until_the_user_adds_to_it(pictures, tmp_path):
    copy = tmp_path / "copy"
    eigentell.scan_data(pictures, write_clean=copy)
    (pictures / "a/0.png").unlink()
    eigentell.scan_data(pictures, write_clean=copy)
    assert listing(copy) == listing(pictures)
    (copy / "a/.notes").write_text("mine")
    with pytest.raises(eigentell.InputError, match="force=True"):
        eigentell.scan_data(pictures, write_clean=copy)
    assert (copy / "a/.notes").exists()
    eigentell.scan_data(pictures, write_clean=copy, force=True)
    assert listing(copy) == listing(pictures)
