"""The user's file of accepted findings and gaps. No other file can accept anything."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from eigentell.core.errors import InputError, explained

AcceptedLike = str | Path | Mapping[str, str] | None
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Entry(BaseModel):
    id: Annotated[Words, StringConstraints(to_lower=True)]
    reason: Words
    what: str | None = None  # for whoever reviews the file; it has no effect


class AcceptedFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    accepted: list[Entry] = Field(default_factory=list)


def read_accepted(source: AcceptedLike) -> dict[str, str]:
    """Each accepted id with its reason, from a TOML file or a mapping."""
    if isinstance(source, str | Path):
        if not Path(source).exists():
            raise InputError(f"{source} does not exist. `eigentell accept` writes it; an empty file accepts nothing.")
        with explained(f"{source} is not a file of accepted findings"):
            entries = AcceptedFile(**tomllib.loads(Path(source).read_text(encoding="utf-8-sig"))).accepted
    else:
        with explained("Each accepted id needs a reason"):
            entries = [Entry(id=name, reason=reason) for name, reason in (source or {}).items()]
    return {entry.id: entry.reason for entry in entries}
