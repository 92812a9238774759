"""The one rule for what a run may replace: what eigentell wrote, or with `force` any file that is not an input."""

import itertools
import os
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from eigentell.core.errors import InputError, explained
from eigentell.io.inputs import Inputs, Source
from eigentell.io.outputs import staged


class Destination(ABC):
    """A folder that a run writes into. Names are relative to it. The folder may be a link, but nothing in it may."""

    def __init__(self, folder: Path, inputs: Iterable[Source] = (), force: bool = False) -> None:
        self.folder, self.inputs, self.force = folder, Inputs(inputs), force

    @abstractmethod
    def wrote(self, name: str) -> bool:
        """Whether what has this name is eigentell's. It exists, and no link leads to it."""

    def owns(self, name: str) -> bool:
        return (self.folder / name).exists() and self._link_to(name) is None and self.wrote(name)

    def is_input(self, name: str) -> bool:
        return self.inputs.includes(self._link_to(name) or self.folder / name)

    def check(self, names: Iterable[str], folders: bool = False) -> None:
        """Refuse what cannot or must not be written. `folders` says that the outputs are whole folders."""
        for name in names:
            path = self.folder / name
            with explained(f"Cannot write {path}"):
                check_writable(path.parent)
                if self._link_to(name) or path.exists():
                    self._check_replaceable(name, folders)

    def withdraw(self, names: Iterable[str]) -> None:
        """Remove what an earlier run wrote under these names. The files belong together, so all stay if one is read."""
        with explained(f"Cannot remove the earlier output in {self.folder}"):
            earlier = [name for name in dict.fromkeys(names) if self.owns(name)]
            if not any(map(self.is_input, earlier)):
                self.remove(earlier)

    def claim(self, names: Sequence[str], folders: bool = False) -> None:
        """Call this before the work starts, since a process that is killed cannot remove anything afterwards."""
        self.check(names, folders)
        self.withdraw(names)

    def remove(self, names: Sequence[str]) -> None:
        """With the subfolders that this leaves empty. A link is removed, and never what it leads to."""
        for name in names:
            _remove(self._link_to(name) or self.folder / name)
            with suppress(OSError):
                for parent in Path(name).parents[:-1]:
                    (self.folder / parent).rmdir()

    @contextmanager
    def replacing(self, names: Sequence[str], folders: bool = False) -> Iterator[list[Path]]:
        """A temporary path for each name. If all goes well, they take their places in the order given."""
        self.check(names, folders)
        self.remove([name for name in names if self._link_to(name)])
        with ExitStack() as stack:
            temporaries = [stack.enter_context(staged(self.folder / name)) for name in reversed(names)][::-1]
            yield temporaries
            for name in names if folders else ():  # a rename cannot replace a folder
                _remove(self.folder / name)

    def write(self, files: Mapping[str, bytes]) -> None:
        with self.replacing(list(files)) as temporaries:
            for temporary, content in zip(temporaries, files.values(), strict=True):
                temporary.write_bytes(content)

    def _link_to(self, name: str) -> Path | None:
        steps = (self.folder / step for step in [*reversed(Path(name).parents[:-1]), Path(name)])
        return next(filter(Path.is_symlink, steps), None)

    def _check_replaceable(self, name: str, folders: bool) -> None:
        path, link = self.folder / name, self._link_to(name)
        if path.exists() and not path.is_file() and not (folders and path.is_dir()):
            raise InputError(f"Cannot write {path}: it is {'a folder' if path.is_dir() else 'not an ordinary file'}.")
        if path.is_dir() and Path.cwd().is_relative_to(path.resolve()):
            raise InputError(f"Writing {path} would replace the working folder. Choose another path.")
        if self.is_input(name):
            raise InputError(f"Writing {path} would replace an input. Choose another path.")
        if not self.force and (link or not (_is_empty(path) or self.wrote(name))):
            fault = f"{link} is a link" if link else f"{path} exists, and is not what eigentell wrote there"
            raise InputError(f"{fault}. Choose another path, or replace it with --force (force=True in Python).")


class Recognised(Destination):
    """For files whose content says that eigentell wrote them, as `recognises` tells."""

    def __init__(
        self, folder: Path, recognises: Callable[[Path], bool], inputs: Iterable[Source] = (), force: bool = False
    ) -> None:
        super().__init__(folder, inputs, force)
        self.recognises = recognises

    def wrote(self, name: str) -> bool:
        return (self.folder / name).is_file() and self.recognises(self.folder / name)

    def is_input(self, name: str) -> bool:
        """No scan reads a report that lies in a folder of data, so one is an input only where it was named as one."""
        return self.inputs.names(self.folder / name) if self.owns(name) else super().is_input(name)


def check_writable(folder: Path) -> None:
    with explained(f"Cannot write in {folder}"):
        nearest = next(filter(os.path.lexists, [folder, *folder.absolute().parents]))
        tempfile.TemporaryFile(dir=nearest).close()


def check_apart(outputs: Iterable[Path]) -> None:
    """Refuse outputs of which one would replace or hold another. Case is ignored, as some file systems ignore it."""
    places = sorted((Path(str(path.parent.resolve() / path.name).casefold()), path) for path in outputs)
    for (outer, first), (inner, second) in itertools.pairwise(places):
        if inner.is_relative_to(outer):
            raise InputError(f"The outputs {first} and {second} would replace each other. Choose other paths.")


def _is_empty(path: Path) -> bool:
    """As `mktemp` leaves it. There is nothing in it to lose."""
    return not (any(path.iterdir()) if path.is_dir() else path.stat().st_size)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():  # moved aside first, so that a kill leaves no half of it
        with tempfile.TemporaryDirectory(prefix=".eigentell-", dir=path.parent) as scratch:
            path.rename(Path(scratch, "old"))
    else:
        path.unlink(missing_ok=True)
