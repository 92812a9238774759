"""The files that a run reads, which no output may replace."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from eigentell.io.walking import files_in

Source = str | Path | None


class Inputs:
    """Files are compared by device and inode, so a link or a hard link to an input counts as that input."""

    def __init__(self, sources: Iterable[Source] = ()) -> None:
        self.paths = [Path(source) for source in sources if source and _identity(Path(source))]

    def names(self, path: Path) -> bool:
        """Whether it was given as an input itself."""
        return _identity(path) in map(_identity, self.paths)

    def includes(self, path: Path) -> bool:
        """Whether it is an input, a file in an input folder, or a folder that holds either."""
        if not path.is_dir():
            return (identity := _identity(path)) is not None and identity in self._files
        holds_input = any(given.resolve().is_relative_to(path.resolve()) for given in self.paths)
        return holds_input or any(map(self.includes, files_in(path, hidden=True)))

    @cached_property
    def _files(self) -> set[tuple[int, int] | None]:
        inside = (file for path in self.paths if path.is_dir() for file in files_in(path, hidden=True))
        return {*map(_identity, self.paths), *map(_identity, inside)}


def code_file(reference: object) -> str | None:
    """The FILE.py of FILE.py:NAME.

    >>> code_file("nets/small.py:Net"), code_file(None)
    ('nets/small.py', None)
    """
    return reference.rpartition(":")[0] or reference if isinstance(reference, str) else None


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):  # a hub id or a trigger phrase is no file
        return None
    return status.st_dev, status.st_ino
