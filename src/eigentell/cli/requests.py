"""What the options say about loading and scanning a model, as records that can be sent to another process."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import eigentell
from eigentell.cli.options import numbers, sides, unescaped
from eigentell.io.inputs import Source, code_file


@dataclass(frozen=True)
class Loader:
    arch: str | None
    key: str | None
    output: str | None
    mean: list[float] | None
    std: list[float] | None
    size: tuple[int, int] | None
    trust_code: bool
    base: str | None
    template: str | None

    @classmethod
    def of(cls, given: dict[str, Any]) -> "Loader":
        """From the options that `with_model_options` adds to a command."""
        mean, std = (numbers(given[name], f"--{name}") for name in ("mean", "std"))
        parsed: dict[str, Any] = {
            "mean": mean,
            "std": std,
            "size": sides(given["size"]),
            "template": unescaped(given["template"]),
        }
        return cls(**given | parsed)

    def __call__(self, source: str | Path) -> Any:
        return eigentell.load_model(source, **asdict(self))


@dataclass(frozen=True)
class Scanner:
    loader: Loader
    data: Path | None
    task: str | None
    trigger: str | None
    reference: Path | None
    effort: str
    accepted: dict[str, str]
    seed: int
    device: str

    def __call__(self, source: str) -> Any:
        model = self.load(source)
        return eigentell.scan(model, self.data, **self.options(model)).model_copy(update={"inputs": model.files})

    def load(self, source: str) -> Any:
        """A language model is loaded together with its base. An image model's base goes to the scan."""
        from eigentell.io.models.sources import is_language_source

        alone = self.loader.base and not is_language_source(source, self.loader.arch)
        return (replace(self.loader, base=None) if alone else self.loader)(source)

    def options(self, model: Any) -> dict[str, Any]:
        """The arguments that `scan` and `repair` share, for this kind of model."""
        from eigentell.io.models.sources import models_in

        options = {name: getattr(self, name) for name in ("trigger", "effort", "accepted", "seed", "device")}
        if is_language(model, image_options={"--reference": self.reference}):
            return options | {"task": self.task}
        if self.task or not self.data:
            raise eigentell.InputError(
                "An image model needs --data, a few hundred ordinary images, and takes no --task."
            )
        load = replace(self.loader, base=None)
        options["base"] = self.loader.base
        return options | {"reference": [load(path) for path in models_in(self.reference)] if self.reference else []}


def named_files(loading: dict[str, Any]) -> list[Source]:
    """The files that the options of `with_model_options` name."""
    return [code_file(loading["arch"]), loading["base"]]


def is_language(model: Any, image_options: dict[str, Any]) -> bool:
    """An option for image models is refused for a language model, where it would otherwise do nothing."""
    language = isinstance(model, eigentell.LanguageModel)
    if language and (given := [name for name, value in image_options.items() if value]):
        raise eigentell.InputError(f"{given[0]} is for image models, and this is a language model.")
    return language
