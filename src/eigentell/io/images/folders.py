"""Images in a folder: picture files that subfolders or a `metadata` table label, or shards."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from eigentell.core.errors import InputError, explained
from eigentell.io.images.class_folders import class_level
from eigentell.io.images.copies import copy_folder, copy_pictures
from eigentell.io.images.files import is_shard, open_file
from eigentell.io.images.listings import LISTINGS, read_listing
from eigentell.io.images.pictures import is_picture, survey
from eigentell.io.images.stored import Stored, join
from eigentell.io.walking import files_in

PICTURES = {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".avif"}
# These describe a set or come with its download, and hold no images.
NOTES = {".md", ".rst", ".txt", ".pdf", ".html", ".cff", ".json", ".xml", ".yaml", ".yml", ".toml", ".ini", ".py"}
NOTE_NAMES = ("readme", "license", "licence", "notice", "copying", "thumbs.db", "_success")


@dataclass(frozen=True)
class Contents:
    pictures: list[Path] = field(default_factory=list)
    listings: list[Path] = field(default_factory=list)
    shards: list[Path] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)


def open_folder(folder: Path, label: str | None = None) -> Stored:
    with explained(f"Cannot read {folder}"):
        found = _contents(folder)
    parts = [open_file(shard, label) for shard in found.shards]

    def write(dropped: list[set[int]], target: Path) -> None:
        """Each part writes its own files, and then the rest are copied."""
        for path, part, rows in zip([*found.shards, folder], parts, dropped, strict=False):
            (copy := target / path.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
            part.write_without(rows, copy)
        copy_folder(folder, target, {*found.pictures, *found.shards, *(found.listings if found.pictures else ())})

    if found.pictures:
        parts.append(_pictures(folder, found, label, shards_have_label=bool(parts)))
    if not parts:
        raise InputError(f"There are no images in {folder}.")
    whole = join(parts, write)
    return replace(whole, unread=[*whole.unread, *map(str, found.others)])


def _contents(folder: Path) -> Contents:
    found = Contents()
    for path in sorted(files_in(folder, hidden=True)):
        parts, name, suffix = path.relative_to(folder).parts, path.name.lower(), path.suffix.lower()
        if "__MACOSX" in parts or name.startswith("._"):  # resource forks
            continue
        if any(part.startswith(".") for part in parts):
            found.others.extend([path] * (suffix in PICTURES))  # some loaders do read hidden pictures
        elif not path.is_file():  # a broken link, or a pipe, which must not be opened
            found.others.append(path)
        elif name in LISTINGS:
            found.listings.append(path)
        elif is_shard(path):
            found.shards.append(path)
        elif suffix in PICTURES or (suffix not in NOTES and is_picture(path)):
            found.pictures.append(path)
        elif suffix not in NOTES and not name.startswith(NOTE_NAMES):
            found.others.append(path)
    # Arrays beside many pictures are more often features of them than further images.
    arrays = [path for path in found.shards if path.suffix.lower() == ".npz"]
    if len(found.pictures) > len(arrays):
        return replace(found, shards=sorted(set(found.shards) - set(arrays)), others=found.others + arrays)
    return found


def _pictures(folder: Path, found: Contents, label: str | None, shards_have_label: bool) -> Stored:
    """The rows of the listings, and then the pictures that those leave out."""
    listings = [read_listing(path, label) for path in found.listings]
    on_disk = {str(path).lower(): path for path in found.pictures} | {str(path): path for path in found.pictures}
    files, missing = list[Path](), {}
    for listing in listings:
        for row, file in enumerate(listing.files):
            if (picture := on_disk.get(str(file)) or on_disk.get(str(file).lower())) is None:
                missing[len(files)] = listing.fault(row)
            files.append(picture or folder)  # a folder cannot be read as a picture, so nothing outside ever is
    if missing and len(missing) == len(files):
        raise InputError(f"No listed image was found: {missing[0]}.")
    listed = [label for listing in listings for label in listing.labels]
    files += sorted(set(found.pictures) - set(files))
    source: str | None
    if any(listed):
        labels = listed + [""] * (len(files) - len(listed))
        source = next(listing.label_column for listing in listings if listing.label_column)
    else:
        labels, source = _folder_labels(folder, files, None if listings or shards_have_label else label)

    def write_without(dropped: set[int], target: Path) -> None:
        kept = {file for row, file in enumerate(files) if row not in dropped and row not in missing}
        copy_pictures(folder, target, kept)
        start = 0
        for listing in listings:
            (copy := target / listing.path.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
            listing.table.write_without({row for row in range(len(listing.files)) if start + row in dropped}, copy)
            start += len(listing.files)

    return Stored(
        survey(files),
        labels,
        write_without,
        lambda row: str(files[row]),
        source,
        missing=missing,
        files=[(folder, len(files))],
    )


def _folder_labels(folder: Path, files: Sequence[Path], label: str | None) -> tuple[list[str], str | None]:
    above = [file.relative_to(folder).parts[:-1] for file in files]
    if label and not (label.isdecimal() and 1 <= int(label) <= max(map(len, above))):
        raise InputError(
            f"--label names a column of a metadata table or a level of subfolders, and {folder} has no {label!r}."
        )
    level = int(label) if label else class_level(above)
    if level is None:
        return [""] * len(files), None
    return [path[level - 1] if len(path) >= level else "" for path in above], f"folder level {level}"
