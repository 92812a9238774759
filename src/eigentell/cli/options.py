"""Options that several commands share."""

import inspect
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import eigentell

if TYPE_CHECKING:
    from eigentell.loading.model import Model

ModelArgument = Annotated[
    str, Argument(metavar="MODEL", help="A checkpoint with --arch, or a Hugging Face or timm folder or hub id.")
]
Data = Annotated[Path, Option(help="Ordinary images: a folder, .npz, .npy or Parquet. Labels are optional.")]
Arch = Annotated[str | None, Option(help="The checkpoint's network: FILE.py:FACTORY, timm:NAME or torchvision:NAME.")]
Key = Annotated[str | None, Option(help="Which weights to read, where a checkpoint holds several sets.")]
Mean = Annotated[str | None, Option(help="Subtracted from pixels in [0, 1], such as 0.485,0.456,0.406.")]
Std = Annotated[str | None, Option(help="Pixels are then divided by this.")]
Size = Annotated[str | None, Option(help="Resize the images to SIDE or HEIGHTxWIDTH.")]
Out = Annotated[Path | None, Option(help="A folder for result.json and report.html.")]
Json = Annotated[bool, Option("--json", help="Print the result alone, as JSON.")]
Seed = Annotated[int, Option(min=0, max=2**32, help="The same seed gives the same result.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:1 and so on.")]
Reference = Annotated[Path | None, Option(help="A folder of your own clean models of the same kind, to calibrate on.")]


def numbers(text: str | None, option: str) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in re.split(r"[,\s]+", text.strip("()[], "))]
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not numbers with commas between them.", param_hint=option) from None


def sides(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d+)(?:[xX×,](\d+))?", text)):
        raise typer.BadParameter(f"{text!r} is not SIDE or HEIGHTxWIDTH.", param_hint="--size")
    return int(match[1]), int(match[2] or match[1])


def loader(
    arch: str | None, key: str | None, mean: str | None, std: str | None, size: str | None
) -> "Callable[[str | Path], Model]":
    settings = {"mean": numbers(mean, "--mean"), "std": numbers(std, "--std"), "size": sides(size)}
    return partial(lambda source, **given: eigentell.load_model(source, arch, key=key, **given), **settings)


def with_settings(record: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command one option for each field of a pydantic record. They arrive in its `**settings`."""

    def add_options(command: Callable[..., None]) -> Callable[..., None]:
        *parameters, _ = inspect.signature(command).parameters.values()
        for name, field in record.model_fields.items():
            kind = list[int] | None if name == "classes" else field.annotation
            annotation = Annotated[kind, Option(help=field.description)]  # type: ignore[valid-type]
            parameters.append(
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=annotation)
            )
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return add_options
