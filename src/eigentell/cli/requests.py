"""What the options say about loading and scanning a model, as records that can be sent to another process."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import eigentell
from eigentell.cli.options import numbers, sides, unescaped


@dataclass(frozen=True)
class Loader:
    arch: str | None
    key: str | None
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
    load: Loader
    data: Path | None
    task: str | None
    trigger: str | None
    reference: Path | None
    effort: str
    seed: int
    device: str

    def __call__(self, source: str) -> Any:
        model = self.load(source)
        return eigentell.scan(model, self.data, **self.options(model))

    def options(self, model: Any) -> dict[str, Any]:
        """The arguments that `scan` and `repair` share, for this kind of model."""
        from eigentell.io.models.sources import models_in

        common = {"trigger": self.trigger, "effort": self.effort, "seed": self.seed, "device": self.device}
        if is_language(model, image_options={"--reference": self.reference}):
            return common | {"task": self.task}
        if self.task or not self.data:
            raise eigentell.InputError(
                "An image model needs --data, a few hundred ordinary images, and takes no --task."
            )
        return common | {"reference": [self.load(path) for path in models_in(self.reference)] if self.reference else []}


def is_language(model: Any, image_options: dict[str, Any]) -> bool:
    """An option for image models is refused for a language model, where it would otherwise do nothing."""
    language = isinstance(model, eigentell.LanguageModel)
    if language and (given := [name for name, value in image_options.items() if value]):
        raise eigentell.InputError(f"{given[0]} is for image models, and this is a language model.")
    return language
