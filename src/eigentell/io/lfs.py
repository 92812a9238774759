"""Git LFS pointers: the short texts that a clone holds in place of large files that were never fetched."""

from pathlib import Path

from eigentell.core.errors import InputError, explained

POINTER = b"version https://git-lfs.github.com/spec/"


def refuse_lfs_pointer(path: Path) -> None:
    """In a model's folder only the weights that would be read count, since a clone may fetch one format of several."""
    files = [path]
    if path.is_dir():
        files = sorted(path.glob("*model*.safetensors")) or sorted(path.glob("*model*.bin"))
    for file in filter(Path.is_file, files):
        with explained(f"{file} cannot be read"), file.open("rb") as content:
            if content.read(len(POINTER)) == POINTER:
                raise InputError(f"{file} is a Git LFS pointer, and not the file itself. Fetch it with: git lfs pull")
