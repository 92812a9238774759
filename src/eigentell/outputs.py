"""Write files so that a reader sees the whole of the old one or the whole of the new one."""

import secrets
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from eigentell.errors import InputError, explained


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write every file under a temporary name first, so that an interruption leaves none of them half done."""
    staged = {path: path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp") for path in contents}
    try:
        for path, temporary in staged.items():
            with explained(f"Cannot write {path}"):
                path.parent.mkdir(parents=True, exist_ok=True)
                temporary.write_bytes(contents[path])
        for path, temporary in staged.items():
            with explained(f"Cannot write {path}"):
                temporary.replace(path)
    finally:
        for temporary in staged.values():
            if temporary.exists():
                temporary.unlink()


def check_outputs(outputs: Iterable[Path], inputs: Iterable[str | Path | None] = ()) -> None:
    """Refuse, before any long work, outputs that cannot be written or that would replace an input."""
    read = [Path(path) for path in inputs if path is not None and Path(path).exists()]
    for output in outputs:
        if output.exists() and any(output.samefile(path) for path in read):
            raise InputError(f"Writing {output} would replace an input. Choose another --out.")
        nearest = next(folder for folder in output.absolute().parents if folder.exists())
        with explained(f"Cannot write {output}"), tempfile.TemporaryFile(dir=nearest):
            pass
