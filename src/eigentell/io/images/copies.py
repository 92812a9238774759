"""Copy the files of a folder of images. Nothing is copied from outside it."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path


def copy_pictures(folder: Path, target: Path, pictures: Iterable[Path]) -> None:
    """A picture that lies outside the folder gets a link."""
    home = folder.resolve()
    for file in pictures:
        copy = target / file.relative_to(folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if file.resolve().is_relative_to(home):
            shutil.copy2(file, copy)
        else:
            copy.symlink_to(file.resolve())


def copy_folder(folder: Path, target: Path, left_out: Iterable[Path]) -> None:
    """The subfolders, and the files that are not `left_out` under any name."""
    home, gone = folder.resolve(), {file.resolve() for file in left_out}
    for top, _, names in os.walk(folder):
        (target / Path(top).relative_to(folder)).mkdir(parents=True, exist_ok=True)
        for file in (Path(top, name) for name in names):
            if file.is_file() and file.resolve().is_relative_to(home) and file.resolve() not in gone:
                shutil.copy2(file, target / file.relative_to(folder))
