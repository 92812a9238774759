"""Images in a folder: flat, one subfolder a class, or listed in `metadata.csv`."""

from pathlib import Path

from eigentell.core.errors import InputError, explained
from eigentell.io.images.pictures import PictureImages, as_image_set
from eigentell.io.tables.delimited import read_delimited
from eigentell.io.tables.table import Table, as_text
from eigentell.io.walking import files_in

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
FILE_COLUMNS = ("file_name", "filename", "file", "path", "image")
LABEL_COLUMNS = ("label", "labels", "class", "target", "category", "fine_label")
SPLITS = {"train", "test", "val", "valid", "validation"}


def open_folder(folder: Path, label: str | None = None) -> PictureImages:
    listing = find_listing(folder)
    if label and not listing:
        raise InputError(f"--label names a column of metadata.csv, and {folder} has no such file.")
    files, labels = _listed(listing, label) if listing else _found(folder)
    if not files:
        raise InputError(f"There are no images in {folder}.")
    return as_image_set(files, labels)


def find_listing(folder: Path) -> Path | None:
    return next((path for path in folder.iterdir() if path.name.lower() == "metadata.csv"), None)


def read_listing(listing: Path) -> Table:
    table = read_delimited(listing, header_has=FILE_COLUMNS)
    if not table.find(FILE_COLUMNS):
        raise InputError(f"{listing} has no header with a column named {' or '.join(FILE_COLUMNS)}.")
    if table.malformed:
        raise InputError(f"{listing} is malformed. {table.malformed[0]}")
    return table


def label_column(table: Table, label: str | None) -> str | None:
    return table.named(label, "--label") if label else next(iter(table.find(LABEL_COLUMNS)), None)


def _found(folder: Path) -> tuple[list[Path], list[str] | None]:
    with explained(f"Cannot read {folder}"):
        found = sorted(path.relative_to(folder) for path in files_in(folder) if path.suffix.lower() in SUFFIXES)
    found = [path for path in found if not any(part.startswith("__MACOSX") for part in path.parts)]
    classes = [path.parent.name for path in found]
    are_classes = all(classes) and len(set(classes)) > 1 and not {name.lower() for name in classes} <= SPLITS
    return [folder / path for path in found], classes if are_classes else None


def _listed(listing: Path, label: str | None) -> tuple[list[Path], list[str] | None]:
    table = read_listing(listing)
    names = map(as_text, table.columns[table.find(FILE_COLUMNS)[0]])
    column = label_column(table, label)
    labels = [as_text(cell) for cell in table.columns[column]] if column else None
    on_disk = {path.relative_to(listing.parent).as_posix(): path for path in _found(listing.parent)[0]}
    any_case = {name.lower(): path for name, path in on_disk.items()}
    files = []
    for row, name in enumerate(names):
        key = Path(name.replace("\\", "/")).as_posix()
        path = on_disk.get(key) or any_case.get(key.lower())
        if path is None:
            raise InputError(f"{listing} lists {name!r}, which is not an image in that folder.")
        if labels and not labels[row] and any(labels):
            raise InputError(f"{listing} gives no label for {name!r}, though it does for other images.")
        files.append(path)
    return files, labels if labels and any(labels) else None
