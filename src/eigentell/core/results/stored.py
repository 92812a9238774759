"""Read back a result that was saved earlier."""

from pathlib import Path

from pydantic import TypeAdapter

from eigentell.core.errors import InputError, explained
from eigentell.core.results.kinds import AnyResult, ByKind

MAX_BYTES = 2**30


def result_file(source: str | Path) -> Path:
    return Path(source, "result.json") if Path(source).is_dir() else Path(source)


def read_result(source: str | Path) -> AnyResult:
    path = result_file(source)
    with explained(f"{path} is not the result of a scan or of another command"):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over the limit of 1 GiB.")
        return TypeAdapter(ByKind).validate_json(path.read_bytes())
