"""The one error that users are meant to read, and helpers that raise it."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from pydantic import ValidationError


class InputError(ValueError):
    """A file, array or setting that eigentell cannot work with. The message names the cause."""


class RunsCode(InputError):
    """A file that was refused because loading it would run code."""


def first_line(error: BaseException, limit: int = 240) -> str:
    if isinstance(error, ValidationError):
        fault = error.errors()[0]
        return f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ")[:limit]
    if isinstance(error, KeyError):  # its text is the bare key
        return f"it has no entry {error}"[:limit]
    lines = str(error).strip().splitlines()
    return lines[0][:limit] if lines else type(error).__name__


def describe_error(error: BaseException) -> str:
    if isinstance(error, InputError):
        return str(error)
    return f"{type(error).__name__}: {first_line(error)} (set EIGENTELL_DEBUG=1 for the traceback)"


@contextmanager
def explained(context: str) -> Iterator[None]:
    """Turn whatever a library or a user's code raises into one line that starts with `context`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{context}: {first_line(error)}") from error


def import_extra(name: str, extra: str | None = None) -> ModuleType:
    """Import an optional library. Its extra has the same name unless another is given."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        command = f"pip install '.[{extra or name}]'"
        raise InputError(f"This needs {name}. In the eigentell checkout, run: {command}") from error
