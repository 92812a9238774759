"""Write files so that a reader sees the whole of the old one or the whole of the new one."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from eigentell.core.errors import InputError, explained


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


def check_outputs(outputs: Iterable[Path], inputs: Iterable[str | Path | None] = ()) -> None:
    """Refuse, before any long work, outputs that cannot be written or that would replace an input."""
    read = [Path(path) for path in inputs if path is not None and Path(path).exists()]
    for output in outputs:
        if output.exists() and any(output.samefile(path) for path in read):
            raise InputError(f"Writing {output} would replace an input. Choose another path.")
        if output.is_dir() and output.suffix:
            raise InputError(f"Cannot write {output}: it is a folder.")
        nearest = next(folder for folder in output.absolute().parents if folder.exists())
        with explained(f"Cannot write {output}"), tempfile.TemporaryFile(dir=nearest):
            pass
