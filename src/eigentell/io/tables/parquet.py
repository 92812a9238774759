"""Parquet and Arrow files, read a batch at a time."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from eigentell.core.errors import InputError, explained
from eigentell.io.tables.table import Table, check_shape

BATCH = 1024
MAX_TABLE_BYTES = 4 * 2**30
ARROW_FILE = b"ARROW1"  # without this start, it is Arrow's stream format, which Hugging Face saves


def read_parquet(path: Path) -> Table:
    with explained(f"{path} is not a readable Parquet file"), parquet.ParquetFile(path) as file:
        facts = file.metadata
        check_shape(path, facts.num_rows, facts.num_columns)
        _check_size(path, sum(facts.row_group(group).total_byte_size for group in range(facts.num_row_groups)))
        return _as_table(path, file.schema_arrow, file.iter_batches(BATCH // 8), copy_without)


def read_arrow(path: Path) -> Table:
    with explained(f"{path} is not a readable Arrow file"), _arrow(path) as (schema, found, _):
        return _as_table(path, schema, found, _copy_arrow_without)


def image_columns(path: Path) -> list[str]:
    """Columns of encoded pictures: bytes, alone or in the `{bytes, path}` form that Hugging Face writes."""

    def holds_files(kind: Any) -> bool:
        if pa.types.is_struct(kind):
            return kind.get_field_index("bytes") >= 0
        return pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind)

    with explained(f"{path} is not a readable Parquet file"):
        return [field.name for field in parquet.read_schema(path) if holds_files(field.type)]


def class_names(schema: pa.Schema, column: str | None) -> dict[int, str]:
    """Those of a Hugging Face `ClassLabel`, by index."""
    with suppress(KeyError, TypeError, ValueError):
        feature = json.loads(schema.metadata[b"huggingface"])["info"]["features"][column]
        return dict(enumerate(map(str, feature["names"])))
    return {}


def batches(path: Path) -> Iterator[dict[str, list[Any]]]:
    with explained(f"{path} is not a readable Parquet file"), parquet.ParquetFile(path) as file:
        for batch in file.iter_batches(BATCH):
            yield batch.to_pydict()


def copy_without(path: Path, dropped: set[int], target: Path) -> None:
    with parquet.ParquetFile(path) as file, parquet.ParquetWriter(target, file.schema_arrow) as writer:
        _write_without(file.iter_batches(8 * BATCH), dropped, writer)


def _copy_arrow_without(path: Path, dropped: set[int], target: Path) -> None:
    with _arrow(path) as (schema, found, new), new(str(target), schema) as writer:
        _write_without(found, dropped, writer)


@contextmanager
def _arrow(path: Path) -> Iterator[tuple[pa.Schema, Iterable[pa.RecordBatch], Any]]:
    """Its schema, its batches, and what makes a writer of the same format."""
    with pa.memory_map(str(path)) as source:
        if source.read_at(len(ARROW_FILE), 0) == ARROW_FILE:
            file = pa.ipc.open_file(source)
            yield file.schema, map(file.get_batch, range(file.num_record_batches)), pa.ipc.new_file
        else:
            stream = pa.ipc.open_stream(source)
            yield stream.schema, stream, pa.ipc.new_stream


def _as_table(path: Path, schema: pa.Schema, found: Iterable[pa.RecordBatch], copy: Any) -> Table:
    columns: dict[str, Any] = {name: [] for name in schema.names}
    count = size = 0
    for batch in found:
        count, size = count + len(batch), size + batch.nbytes  # the file stores a repeated value once
        _check_size(path, size)
        check_shape(path, count, len(columns))
        for name, cells in batch.to_pydict().items():
            columns[name] += cells
    for name, cells in columns.items():
        if names := class_names(schema, name):
            columns[name] = [None if cell == -1 else names.get(cell, cell) for cell in cells]  # −1 is no label
    return Table(str(path), columns, count, [], partial(copy, path))


def _write_without(found: Iterable[pa.RecordBatch], dropped: set[int], writer: Any) -> None:
    start = 0
    for batch in found:
        writer.write_batch(
            batch.filter(pa.array([start + row not in dropped for row in range(len(batch))], pa.bool_()))
        )
        start += len(batch)


def _check_size(path: Path, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise InputError(f"{path} unpacks to more than the limit of 4 GiB.")
