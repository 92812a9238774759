"""Walk a folder whose links may lead in circles."""

import os
from collections.abc import Iterator
from pathlib import Path


def walk(folder: Path, hidden: bool = False) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Like `os.walk` with links followed, but each link once, and none that leads back up the way that it came."""

    def fail(error: OSError) -> None:
        raise error

    followed: set[Path] = set()
    trails = {folder: [folder.resolve()]}  # where each folder on the way down really is
    for place, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        top, entered = Path(place), []
        trail = trails.pop(top)
        for name in sorted(name for name in folders if hidden or name[0] != "."):
            real = entry = trail[-1] / name
            if entry.is_symlink():
                real = entry.resolve()
                if entry in followed or any(above.is_relative_to(real) for above in trail):
                    continue
                followed.add(entry)
            trails[top / name] = [*trail, real]
            entered.append(name)
        folders[:] = entered
        yield top, entered, [name for name in files if hidden or name[0] != "."]


def files_in(folder: Path, hidden: bool = False) -> Iterator[Path]:
    return (top / name for top, _, names in walk(folder, hidden) for name in names)
