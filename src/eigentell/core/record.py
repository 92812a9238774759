"""What all result records share, and how their arrays are stored in JSON."""

import base64
import math
import time
from importlib import metadata
from statistics import NormalDist
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, WithJsonSchema
from pydantic_core import to_jsonable_python

CONFIDENCE = 0.95


def _pack(array: np.ndarray) -> dict[str, Any]:
    dtype = "uint8" if array.dtype == np.uint8 else "<f4"
    return {
        "shape": list(array.shape),
        "dtype": dtype,
        "base64": base64.b64encode(array.astype(dtype).tobytes()).decode(),
    }


def _unpack(value: Any) -> np.ndarray:
    if not isinstance(value, dict):
        return np.asarray(value)
    if value.get("dtype") not in ("uint8", "<f4") or not {"shape", "base64"} <= value.keys():
        raise ValueError("an array needs a shape, base64 data and the dtype uint8 or <f4")
    return np.frombuffer(base64.b64decode(value["base64"]), value["dtype"]).reshape(value["shape"]).copy()


_PACKED_FIELDS = {
    "shape": {"type": "array", "items": {"type": "integer"}},
    "dtype": {"enum": ["uint8", "<f4"]},
    "base64": {"type": "string"},
}
Numbers = Annotated[
    np.ndarray,
    PlainValidator(lambda values: np.asarray(values, float)),
    PlainSerializer(np.ndarray.tolist, when_used="json"),
    WithJsonSchema({"type": "array", "items": {"type": "number"}}),
]
Packed = Annotated[
    np.ndarray,
    PlainValidator(_unpack),
    PlainSerializer(_pack, when_used="json"),
    WithJsonSchema({"type": "object", "properties": _PACKED_FIELDS, "required": list(_PACKED_FIELDS)}),
]


class Record(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)

    def to_json(self) -> str:
        return self.model_dump_json(indent=1, exclude_none=True)

    def __repr_args__(self) -> Any:
        """Leave out pictures and other large arrays, which would flood a console."""
        return [(name, value) for name, value in super().__repr_args__() if getattr(value, "size", 0) < 100]


class Subject(Record):
    """What was examined, and how its inputs were prepared."""

    model: str
    base: str | None = None  # the backbone that it was compared with
    data: str | None = None
    images: int
    shape: tuple[int, int, int]
    classes: int
    outputs: Literal["logits", "probabilities", "log-probabilities"]
    mean: list[float] | None = None
    std: list[float] | None = None
    weights_sha256: str
    probe: list[float] | None = None  # from its logits on fixed pictures: tells the same weights in another network
    model_sha256: str | None = None  # of the file or folder, where the model came from one
    data_sha256: str | None = None


class Result(Record):
    schema_version: Literal[1] = 1
    version: str | None = None  # of eigentell
    seed: int
    device: str
    seconds: float
    settings: dict[str, Any] = Field(default_factory=dict)


def run_facts(started: float, seed: int, device: object = "cpu", **settings: object) -> dict[str, Any]:
    """The fields of `Result`, for a run that began at `time.perf_counter()` = `started`."""
    given = {name: value for name, value in settings.items() if value is not None}
    return {
        "version": metadata.version("eigentell"),
        "seed": seed,
        "device": str(device),
        "seconds": time.perf_counter() - started,
        "settings": to_jsonable_python(given, fallback=lambda value: getattr(value, "__name__", type(value).__name__)),
    }


class Share(Record):
    """A share of some trials, with its 95% Wilson interval.

    >>> share = Share.of(9, 10)
    >>> share.value, round(share.low, 3), round(share.high, 3)
    (0.9, 0.596, 0.982)
    """

    value: float
    low: float
    high: float
    count: int

    @classmethod
    def of(cls, hits: int, count: int) -> "Share":
        if not count:
            return cls(value=0, low=0, high=1, count=0)
        z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
        centre = (hits + z * z / 2) / (count + z * z)
        half = z * math.sqrt(hits * (count - hits) / count + z * z / 4) / (count + z * z)
        return cls(value=hits / count, low=max(0, centre - half), high=min(1, centre + half), count=count)

    def of_these(self, things: str = "images") -> str:
        return f"{self.value:.1%} of {self.count} {things} (95% interval {100 * self.low:.1f}–{self.high:.1%})"

    __str__ = of_these
