"""A hidden list of the files that a run wrote, for files such as weights whose content does not say who wrote them."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import TypeAdapter

from eigentell.io.destination import Destination
from eigentell.io.fingerprints import fingerprint
from eigentell.io.inputs import Source
from eigentell.io.outputs import write_files

DIGESTS = TypeAdapter(dict[str, str])
MOMENT = 0.5  # seconds between the files of one save, beyond the time that their bytes take
SLOWEST_DISK = 20e6  # bytes a second


class Ledgered(Destination):
    """Keeps each file's SHA-256 in `.GROUP.eigentell`, so that a file which has changed since counts as the user's."""

    def __init__(self, folder: Path, group: str, inputs: Iterable[Source] = (), force: bool = False) -> None:
        super().__init__(folder, inputs, force)
        self.ledger = folder / f".{group}.eigentell"
        self.digests: dict[str, str] = {}
        with suppress(OSError, ValueError):  # a ledger that cannot be read vouches for nothing
            self.digests = DIGESTS.validate_json(self.ledger.read_bytes()) if self.ledger.is_file() else {}

    def wrote(self, name: str) -> bool:
        path = self.folder / name
        # The ledger could have come with a scanned folder, so it vouches only for what lies below that folder.
        listed = name in self.digests and self.folder.resolve() in path.resolve().parents
        return listed and fingerprint(path, hidden=True) == self.digests[name]

    def matching(self, patterns: Iterable[str]) -> list[str]:
        paths = (path for pattern in patterns for path in self.folder.glob(pattern) if path.is_file())
        return [path.relative_to(self.folder).as_posix() for path in paths]

    def adopt(self, record: str, patterns: Iterable[str]) -> None:
        """Where there is no ledger, as version 0.1 kept none, take the files saved in the same moment as the record."""
        if self.ledger.exists():
            return
        found = {name: (self.folder / name).stat() for name in self.matching(patterns)}
        window = MOMENT + sum(status.st_size for status in found.values()) / SLOWEST_DISK
        saved = (self.folder / record).stat().st_mtime
        names = (name for name, status in found.items() if abs(status.st_mtime - saved) <= window)
        self.digests |= {name: fingerprint(self.folder / name) for name in names}

    def vouch_for(self, files: Mapping[str, bytes]) -> None:
        """A file that already has the bytes it is about to get loses nothing, whoever wrote it."""
        new = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        self.digests |= {name: digest for name, digest in new.items() if not self.owns(name)}

    def remove(self, names: Sequence[str]) -> None:
        super().remove(names)
        self.digests = {name: digest for name, digest in self.digests.items() if name not in names}
        self.save_ledger()

    @contextmanager
    def replacing(self, names: Sequence[str], folders: bool = False) -> Iterator[list[Path]]:
        with super().replacing(names, folders) as temporaries:
            yield temporaries
            # Listed before they take their places, so that a kill leaves no file of ours that looks like the user's.
            self.digests |= {name: fingerprint(one, hidden=True) for name, one in zip(names, temporaries, strict=True)}
            self.save_ledger()

    def save_ledger(self) -> None:
        if self.digests:
            write_files({self.ledger: DIGESTS.dump_json(self.digests, indent=1)})
        elif self.ledger.is_file():
            self.ledger.unlink()
