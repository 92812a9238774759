"""Write files so that a reader sees the whole of the old one or the whole of the new one."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from eigentell.core.errors import explained


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A temporary name for a file or folder, which takes the place of `path` if all goes well."""
    with explained(f"Cannot write {path}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".eigentell-", dir=path.parent) as scratch:
            yield Path(scratch, path.name)
            Path(scratch, path.name).replace(path)


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write every file under a temporary name first, so that an interruption leaves none of them half done."""
    with ExitStack() as stack:
        for path, content in reversed(list(contents.items())):  # they take their places in the order given
            stack.enter_context(staged(path)).write_bytes(content)


def files_written_by(save: Callable[[Path], object]) -> dict[str, bytes]:
    """For a library that can only save into a folder: what it writes there."""
    with tempfile.TemporaryDirectory() as scratch:
        save(Path(scratch))
        return {path.name: path.read_bytes() for path in Path(scratch).iterdir() if path.is_file()}
