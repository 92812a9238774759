"""Parquet files, read a batch at a time."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from eigentell.core.errors import InputError, explained
from eigentell.io.tables.table import Table, check_width

BATCH = 1024
MAX_TABLE_BYTES = 4 * 2**30
MAX_CELLS = 2**28


def read_parquet(path: Path) -> Table:
    with explained(f"{path} is not a readable Parquet file"), parquet.ParquetFile(path) as file:
        facts = file.metadata
        check_width(path, facts.num_columns)
        size = sum(facts.row_group(group).total_byte_size for group in range(facts.num_row_groups))
        if size > MAX_TABLE_BYTES or facts.num_rows * facts.num_columns > MAX_CELLS:
            raise InputError(f"{path} is over the limits for a table, of 4 GiB unpacked and {MAX_CELLS:,} cells.")
        columns: dict[str, Any] = {name: [] for name in file.schema_arrow.names}
        unpacked = 0
        for batch in file.iter_batches(BATCH // 8):
            if (unpacked := unpacked + batch.nbytes) > MAX_TABLE_BYTES:  # repeated values are stored once
                raise InputError(f"{path} unpacks to more than the limit of 4 GiB.")
            for name, cells in batch.to_pydict().items():
                columns[name] += cells
        return Table(str(path), columns, facts.num_rows, [], partial(copy_without, path))


def image_columns(path: Path) -> list[str]:
    """Columns of encoded pictures: bytes, alone or in the `{bytes, path}` form that Hugging Face writes."""

    def holds_files(kind: Any) -> bool:
        if pa.types.is_struct(kind):
            return kind.get_field_index("bytes") >= 0
        return pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind)

    with explained(f"{path} is not a readable Parquet file"):
        return [field.name for field in parquet.read_schema(path) if holds_files(field.type)]


def batches(path: Path) -> Iterator[dict[str, list[Any]]]:
    with explained(f"{path} is not a readable Parquet file"), parquet.ParquetFile(path) as file:
        for batch in file.iter_batches(BATCH):
            yield batch.to_pydict()


def copy_without(path: Path, dropped: set[int], target: Path) -> None:
    with parquet.ParquetFile(path) as file, parquet.ParquetWriter(target, file.schema_arrow) as writer:
        start = 0
        for batch in file.iter_batches(8 * BATCH):
            writer.write_batch(batch.filter([row not in dropped for row in range(start, start + len(batch))]))
            start += len(batch)
