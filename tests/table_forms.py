"""The same rows as each kind of file, written by the format's own library."""

import bz2
import csv
import gzip
import io
import json

import openpyxl
import pyarrow as pa
from pyarrow import feather, parquet


def as_csv(rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


TEXT_FORMS = {
    "plain.csv": lambda rows: as_csv(rows).encode(),
    "excel.CSV": lambda rows: ("Reviews;\r\n;\r\n" + as_csv(rows, delimiter=";")).encode("utf-8-sig"),
    "wide.tsv": lambda rows: as_csv(rows, delimiter="\t").encode("utf-16"),
    "bare.csv": lambda rows: as_csv(rows).split("\n", 1)[1].encode("utf-8-sig"),
    "rows.jsonl": lambda rows: as_lines(rows).encode(),
    "wide.jsonl": lambda rows: as_lines(rows).encode("utf-16"),
    "rows.json": lambda rows: json.dumps(rows, indent=2, ensure_ascii=False).encode("utf-8-sig"),
    "wrapped.json": lambda rows: json.dumps({"version": 1, "data": rows}).encode(),
    "decoy.json": lambda rows: json.dumps({"about": {"data": [1, 2]}, "é": '"data": [', "data": rows}).encode(),
    "deep.json": lambda rows: json.dumps({"data": {"data": rows}}).encode(),
    "nested.jsonl": lambda rows: as_lines({"data": row} for row in rows).encode(),
}


def _save_workbook(rows, path):
    book = openpyxl.Workbook()
    for cells in (["Reviews"], [], list(rows[0]), *(list(row.values()) for row in rows)):
        book.active.append(cells)
    book.save(path)


def _load_workbook(path):
    title, _, names, *rows = openpyxl.load_workbook(path).active.values
    assert title[0] == "Reviews"
    return [dict(zip(names, row, strict=True)) for row in rows]


def _save_stream(rows, path):
    table = pa.Table.from_pylist(rows)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=7)


# Each has a function that saves rows, and one that loads them.
BINARY_FORMS = {
    "set.jsonl.gz": (
        lambda rows, path: path.write_bytes(gzip.compress(as_lines(rows).encode())),
        lambda path: list(map(json.loads, gzip.decompress(path.read_bytes()).splitlines())),
    ),
    "set.json.gz": (
        lambda rows, path: path.write_bytes(gzip.compress(json.dumps(rows).encode())),
        lambda path: json.loads(gzip.decompress(path.read_bytes())),
    ),
    "set.csv.bz2": (
        lambda rows, path: path.write_bytes(bz2.compress(as_csv(rows).encode())),
        lambda path: list(csv.DictReader(io.StringIO(bz2.decompress(path.read_bytes()).decode()))),
    ),
    "set.parquet": (
        lambda rows, path: parquet.write_table(pa.Table.from_pylist(rows), path),
        lambda path: parquet.read_table(path).to_pylist(),
    ),
    "set.feather": (
        lambda rows, path: feather.write_feather(pa.Table.from_pylist(rows), path),
        lambda path: feather.read_table(path).to_pylist(),
    ),
    "set.arrow": (_save_stream, lambda path: pa.ipc.open_stream(path.read_bytes()).read_all().to_pylist()),
    "set.xlsx": (_save_workbook, _load_workbook),
}
