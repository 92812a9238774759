"""Digests of files, folders and weights."""

import hashlib
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from eigentell.core.errors import explained
from eigentell.io.walking import walk

if TYPE_CHECKING:
    from torch import Tensor


def fingerprint(path: Path, hidden: bool = False) -> str:
    """SHA-256 of a file, or of the names and contents of all that a folder holds, less its hidden files by default."""
    with explained(f"Cannot read {path}"):
        if not path.is_dir():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        digests: dict[Path, str] = {}
        for top, folders, files in reversed(list(walk(path, hidden))):  # each folder after those inside it
            entries = {top / name: digests.pop(top / name) for name in folders}
            entries |= {top / name: fingerprint(top / name) for name in files if (top / name).is_file()}
            listing = "\n".join(f"{entry.name} {digest}" for entry, digest in sorted(entries.items()))
            digests[top] = hashlib.sha256(listing.encode(errors="surrogateescape")).hexdigest()
        return digests[path]


def hash_tensors(tensors: Iterable["Tensor"]) -> str:
    """SHA-256 of their values as float32, in order."""
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(tensor.cpu().float().contiguous().numpy().data)
    return digest.hexdigest()


def origin_of(data: object) -> dict[str, str]:
    """A result's `data` and `data_sha256`, where the data came from a path."""
    return {"data": str(data), "data_sha256": fingerprint(Path(data))} if isinstance(data, str | PathLike) else {}
