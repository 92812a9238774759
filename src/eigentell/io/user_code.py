"""Import a Python file that the user names. It is the user's own code, unlike the files that are scanned."""

import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from eigentell.core.errors import InputError, explained


def import_file(file: Path, usage: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"eigentell_user_{file.stem}", file)
    if not file.is_file() or spec is None or spec.loader is None:
        raise InputError(f"{file} is not a Python file. {usage}")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(file.absolute().parent))  # for its sibling modules; last, so that they shadow no library
    sys.dont_write_bytecode, previous = True, sys.dont_write_bytecode  # leave no cache in the user's folder
    try:
        with explained(f"Cannot import {file}"):
            spec.loader.exec_module(module)
    except SystemExit as error:
        raise InputError(f"{file} exits when it is imported. Move its script under `if __name__ == ...`.") from error
    finally:
        sys.dont_write_bytecode = previous
        sys.path.pop()
    return module


def callable_in(module: ModuleType, name: str) -> Callable[..., Any]:
    if not callable(found := getattr(module, name, None)):
        raise InputError(f"{module.__file__} has no class or function named {name}.")
    return found


def import_function(reference: str, usage: str) -> Callable[..., Any]:
    """What FILE.py:NAME names."""
    file, _, name = reference.rpartition(":")
    return callable_in(import_file(Path(file or reference), usage), name)
