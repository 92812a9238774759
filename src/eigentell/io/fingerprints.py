"""Digests of files and folders."""

import hashlib
from os import PathLike
from pathlib import Path

from eigentell.core.errors import explained


def fingerprint(path: Path) -> str:
    """SHA-256 of a file, or of the names and contents of all that a folder holds."""
    with explained(f"Cannot read {path}"):
        if path.is_dir():
            listing = [f"{item.name} {fingerprint(item)}" for item in sorted(path.iterdir()) if item.name[0] != "."]
            return hashlib.sha256("\n".join(listing).encode(errors="surrogateescape")).hexdigest()
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def origin_of(data: object) -> dict[str, str]:
    """A result's `data` and `data_sha256`, where the data came from a path."""
    return {"data": str(data), "data_sha256": fingerprint(Path(data))} if isinstance(data, str | PathLike) else {}
