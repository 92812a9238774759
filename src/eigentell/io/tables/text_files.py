"""Text files, which may be compressed: their encoding, their lines, and a copy that lacks some lines."""

import io
import itertools
import logging
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from eigentell.core.errors import InputError, explained

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
MAX_BYTES = 2**31
CHUNK = 2**22
BYTE_ORDER_MARK = "\ufeff"

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # or it prints a warning before our own error


def format_of(path: Path) -> str:
    """The ending that says what a file holds.

    >>> format_of(Path("train.v2.JSONL.gz")), format_of(Path("train.csv"))
    ('.jsonl', '.csv')
    """
    return (Path(path.stem) if path.suffix.lower() in CODECS else path).suffix.lower()


@contextmanager
def unpacked(path: Path, mode: str = "rb") -> Iterator[IO[bytes]]:
    """Open a file through the codec that its name gives."""
    with path.open(mode) as file:
        if codec := CODECS.get(path.suffix.lower()):
            import pyarrow as pa  # slow to import

            opener: Any = pa.input_stream if mode == "rb" else pa.output_stream
            with opener(file, compression=codec) as stream:
                yield stream
        else:
            yield file


def check_size(path: Path, most: int = MAX_BYTES) -> None:
    size = path.stat().st_size
    if path.suffix.lower() in CODECS:
        with unpacked(path) as stream:
            size = sum(map(len, itertools.islice(iter(lambda: stream.read(CHUNK), b""), most // CHUNK + 1)))
    if size > most:
        raise InputError(f"{path} is over the limit of {most / 2**30:g} GiB for one file, unpacked. Split it.")


def encoding_of(path: Path) -> str:
    """That of its byte-order mark, or else UTF-8 if it is valid as that, or else the likeliest."""
    from bs4.dammit import UnicodeDammit

    with explained(f"Cannot read {path}"):
        check_size(path)
        with unpacked(path) as stream:
            decoded = UnicodeDammit(stream.read(), user_encodings=["utf-8"])
    text = decoded.unicode_markup or ""
    if (text and decoded.contains_replacement_characters) or text.count("\0") > len(text) / 1000 + 1:
        raise InputError(f"{path} is not a text file.")
    return decoded.original_encoding or "utf-8"


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """With their line ends. Bytes that are not valid in the encoding become surrogates."""
    with explained(f"Cannot read {path}"), _as_text(path, "rb", encoding) as file:
        yield file.readline().removeprefix(BYTE_ORDER_MARK)
        yield from file


def copy_lines(path: Path, encoding: str, gone: Container[int], target: Path) -> None:
    """`gone` are line numbers from 0. The other lines keep their bytes."""
    with _as_text(path, "rb", encoding) as source, _as_text(target, "wb", encoding) as copy:
        for number, line in enumerate(source):
            if number not in gone:
                copy.write(line)
            elif number == 0 and line.startswith(BYTE_ORDER_MARK):
                copy.write(BYTE_ORDER_MARK)


def is_fence(line: str) -> bool:
    """What is left of a Markdown code block when a table was copied out of one."""
    return line.startswith("```") and line.rstrip()[3:].isalpha() == (len(line.rstrip()) > 3)


@contextmanager
def _as_text(path: Path, mode: str, encoding: str) -> Iterator[IO[str]]:
    with unpacked(path, mode) as stream, io.TextIOWrapper(stream, encoding, "surrogateescape", "") as text:
        yield text
