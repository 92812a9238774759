"""Unpickle a checkpoint with PyTorch's weights-only loader, with inert stand-ins for whatever else it holds."""

import contextlib
import io
import pickle
import re
import struct
import warnings
import zipfile
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch._weights_only_unpickler import get_globals_in_pkl

from eigentell.core.errors import InputError, RunsCode, first_line

MAX_UNPACKED_BYTES = 32 * 2**30
MAX_GLOBALS = 1000
LEGACY_MAGIC = pickle.dumps(torch.serialization.MAGIC_NUMBER, 2)[2:-1]
LEGACY_PICKLES = 4  # three of header, and then the content
# Calls that only rebuild data. They are not made either, but a file that asks for any other is refused.
DATA = re.compile(
    r"numpy\.(dtype|_?core\.\w+\.(_reconstruct|scalar|_frombuffer)|ma\.core\._mareconstruct|random\.[\w.]+)"
    r"|pathlib(\._local)?\.\w*Path|datetime\.\w+|decimal\.Decimal|fractions\.Fraction|uuid\.UUID"
    r"|builtins\.(bytes|range|slice|frozenset)|collections\.(defaultdict|deque)|types\.SimpleNamespace"
    r"|(pytorch_)?lightning[\w.]*\.(enums|states)\.\w+|torchmetrics\.utilities\.enums\.\w+"
    r"|transformers\.(trainer_utils|training_args)\.\w+|torchvision\.transforms\.functional\.InterpolationMode"
)


@dataclass(frozen=True)
class Unpickled:
    content: Any
    objects: list[tuple[str, Any]]  # each stand-in for an object, with the name of its class

    def module_weights(self) -> Iterator[tuple[str, Tensor]]:
        """The weight matrices of whole modules that were pickled, each with its module's class."""
        for name, stand_in in self.objects:
            stored = vars(stand_in).get("_parameters")
            values = stored.values() if isinstance(stored, dict) else ()
            yield from ((name, value) for value in values if isinstance(value, Tensor) and value.ndim > 1)


def unpickle(path: Path, trust_code: bool) -> Unpickled:
    objects: list[tuple[str, Any]] = []
    try:
        stand_ins = [(_stand_in(name, path, objects), name) for name in pickled_globals(path)]
        with torch.serialization.safe_globals(list(stand_ins)), warnings.catch_warnings(action="ignore"):
            return Unpickled(torch.load(path, map_location="cpu", weights_only=not trust_code), objects)
    except pickle.UnpicklingError as error:
        if called := re.search(r"GLOBAL (\S+)", str(error)):
            raise would_run_code(path, called[1]) from error
        if "persistent_load of storage" in str(error):  # how PyTorch before 1.6 stored a module's class
            raise would_run_code(path, "a pickled module") from error
        cause = first_line(error.__context__ or error, 80)
        raise InputError(f"{path} is not a checkpoint that can be read without running code ({cause}).") from error


def would_run_code(path: Path, name: str) -> RunsCode:
    return RunsCode(
        f"{path} was refused: loading it would run code ({name}). None of it was run. "
        "Ask for the weights alone, as safetensors or a state_dict."
    )


def pickled_globals(path: Path) -> set[str]:
    """The classes and functions that a checkpoint names, as far as its pickle can be followed."""
    names: set[str] = set()
    with contextlib.suppress(pickle.UnpicklingError, EOFError, UnicodeError, struct.error):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                    raise InputError(f"{path} unpacks to more than the limit of 32 GiB.")
                for member in (name for name in archive.namelist() if name.endswith("/data.pkl")):
                    names |= get_globals_in_pkl(io.BytesIO(archive.read(member)))
        else:
            with path.open("rb") as file:
                for _ in range(LEGACY_PICKLES):
                    names |= get_globals_in_pkl(file)
    if len(names) > MAX_GLOBALS:
        raise InputError(f"{path} names more than the limit of {MAX_GLOBALS:,} classes and functions.")
    return names


def _stand_in(name: str, path: Path, objects: list[tuple[str, Any]]) -> type:
    """A class that imports and runs nothing. The loader puts items only into plain dictionaries and lists."""

    class Called(type):
        def __call__(cls: Any, *_: object) -> Any:
            if not DATA.fullmatch(name):
                raise would_run_code(path, name)
            return {"collections.defaultdict": {}, "collections.deque": []}.get(name, object.__new__(cls))

    class StandIn(metaclass=Called):
        def __new__(cls, *_: object) -> Any:  # how pickle makes an ordinary object, before it sets the attributes
            objects.append((name, made := OrderedDict[str, Any]()))
            return made

        def __setstate__(self, state: object) -> None:
            """The state of an array or a path is of no use to a scan."""

    return StandIn
