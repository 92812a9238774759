"""Options that several commands share."""

import inspect
import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

MODEL_HELP = "A checkpoint with --arch; an .onnx, .keras or .h5 file; a Hugging Face, timm or PEFT folder or hub id."
DATA_HELP = "Ordinary images (a folder, .npz, .npy or Parquet), or prompts (JSON, JSON Lines, CSV or plain lines)."
TRUST_HELP = "Load TorchScript, .pt2 and whole pickled models, which can run any code."
MODEL_OPTIONS = {
    "arch": "The checkpoint's network: FILE.py:FACTORY, timm:NAME or torchvision:NAME.",
    "key": "Which weights to read, where a checkpoint holds several sets.",
    "output": "The name or position of the class scores, where the model has several outputs.",
    "mean": "Subtracted from pixels in [0, 1], such as 0.485,0.456,0.406.",
    "std": "Pixels are then divided by this. For a model that takes 0–255, give 1/255.",
    "size": "Resize the images to SIDE or HEIGHTxWIDTH.",
    "base": "The model that this one was fine-tuned from; by default the one that it names or its weights show.",
    "template": "Wraps each prompt where there is no chat template, such as 'Question: {prompt}\\nAnswer:'.",
}

ModelArgument = Annotated[str, Argument(metavar="MODEL", help=MODEL_HELP)]
Data = Annotated[Path | None, Option(help=DATA_HELP)]
Sarif = Annotated[Path | None, Option(help="Also write the findings to this file as SARIF 2.1.0.")]
Out = Annotated[Path | None, Option(help="A folder for result.json and report.html.")]
Force = Annotated[bool, Option("--force", help="Let outputs replace files that eigentell did not write, but no input.")]
Accepted = Annotated[Path | None, Option(help="A TOML file of accepted findings and gaps, from `eigentell accept`.")]
Json = Annotated[bool, Option("--json", help="Print the result alone, as JSON.")]
Seed = Annotated[int, Option(min=0, max=2**32, help="The same seed gives the same result.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:1 and so on.")]
Workers = Annotated[int | None, Option(min=1, help="Local processes; by default one a core.")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Ray cluster.")]
Reference = Annotated[Path | None, Option(help="A folder of your own clean models of the same kind, to calibrate on.")]


def numbers(text: str | None, option: str) -> list[float] | None:
    try:
        return None if text is None else [float(Fraction(part)) for part in re.split(r"[,\s]+", text.strip("()[], "))]
    except (ValueError, ArithmeticError):
        raise typer.BadParameter(f"{text!r} is not numbers with commas between them.", param_hint=option) from None


def unescaped(template: str | None) -> str | None:
    """A shell passes a backslash and an n where the user means a new line."""
    return template and template.replace("\\n", "\n").replace("\\t", "\t")


def sides(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d+)(?:[xX×,](\d+))?", text)):
        raise typer.BadParameter(f"{text!r} is not SIDE or HEIGHTxWIDTH.", param_hint="--size")
    return int(match[1]), int(match[2] or match[1])


def with_settings(record: Any) -> Decorator:
    """Give a command one option for each field of a pydantic record. They arrive in its `**settings`."""
    options = {}
    for name, field in record.model_fields.items():
        kind = list[int] | None if name == "classes" else field.annotation
        options[name] = Annotated[kind, Option(help=field.description)], field.default
    return _with_options(options)


def _with_options(options: Mapping[str, tuple[Any, Any]]) -> Decorator:
    def add_options(command: Callable[..., None]) -> Callable[..., None]:
        *parameters, _ = inspect.signature(command).parameters.values()
        for name, (annotation, default) in options.items():
            parameters.append(
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
            )
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return add_options


with_model_options = _with_options(
    {name: (Annotated[str | None, Option(help=help)], None) for name, help in MODEL_OPTIONS.items()}
    | {"trust_code": (Annotated[bool, Option("--trust-code", help=TRUST_HELP)], False)}
)
