"""Add a finding or a gap to the user's file of accepted ones."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import tomlkit
from tomlkit.items import Array

from eigentell.core.accepted import Entry, read_accepted
from eigentell.core.errors import InputError, explained
from eigentell.core.results.kinds import AnyResult
from eigentell.core.results.stored import read_result
from eigentell.io.outputs import staged
from eigentell.report import text

LISTED = 10


def accept(result: AnyResult | str | Path, id: str, reason: str, accepted: str | Path) -> Entry:
    """Record that the finding or gap with this id is harmless, and return the entry.

    Args:
        result: A scan, a repair or a batch that reports the id, or its `result.json`. It is not changed.
        reason: Why it is harmless. It replaces any earlier reason.
        accepted: A TOML file, made if it is missing. Its other entries and its comments stay. Give it to later scans.
    """
    found = dict(_described(read_result(result) if isinstance(result, str | Path) else result))
    if (name := id.strip().lower()) not in found:
        known = f"Its ids are {text.some(list(found), LISTED)}." if found else "It has nothing to accept."
        raise InputError(f"The result has no finding or gap with the id {id!r}. {known}")
    if not reason.strip():
        raise InputError("Give a reason, for whoever reviews the file.")
    entry = Entry(id=name, reason=reason, what=text.printable(found[name]))
    path = Path(accepted).resolve()  # the file is edited, so a link to it stays a link
    if exists := path.exists():
        read_accepted(accepted)  # refuses any other kind of file
    with explained(f"Cannot add to {accepted}"), staged(path) as temporary:
        temporary.write_bytes(_with_entry(path.read_bytes().decode("utf-8-sig") if exists else "", entry).encode())
        if exists:
            shutil.copymode(path, temporary)
    return entry


def _described(result: AnyResult) -> Iterator[tuple[str, str]]:
    for scan in text.scans_in(result):
        yield from ((one.id, f"{text.name_of(scan)}: {text.describe(one, scan)}") for one in scan.acceptables)


def _with_entry(source: str, entry: Entry) -> str:
    document = tomlkit.parse(source)
    entries = document.setdefault("accepted", tomlkit.aot())
    earlier = [table for table in entries if table["id"].strip().lower() == entry.id]
    for table in earlier:
        table["reason"] = entry.reason
    if not earlier:
        table = tomlkit.inline_table() if isinstance(entries, Array) else tomlkit.table()
        table.update(entry.model_dump())
        table.trivia.indent = "\n" if source.strip() and not isinstance(entries, Array) else ""
        entries.append(table)
    return tomlkit.dumps(document)
