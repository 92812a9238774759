"""Tell whether a model or its training data was poisoned, show the trigger, and repair the model."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eigentell import theory
    from eigentell.api import repair, scan, spectrum
    from eigentell.core.errors import InputError
    from eigentell.datasets.scan import scan_data
    from eigentell.io.models.language_model import LanguageModel
    from eigentell.io.models.sources import load_model
    from eigentell.report.accepting import accept
    from eigentell.report.folder import save_report
    from eigentell.vision.filters import load_filter

__all__ = [
    "InputError",
    "LanguageModel",
    "accept",
    "load_filter",
    "load_model",
    "repair",
    "save_report",
    "scan",
    "scan_data",
    "spectrum",
    "theory",
]

# Imported on first use: PyTorch takes seconds to load, and `eigentell --help` should not wait for it.
_MODULES = {
    "InputError": "core.errors",
    "LanguageModel": "io.models.language_model",
    "accept": "report.accepting",
    "load_filter": "vision.filters",
    "load_model": "io.models.sources",
    "repair": "api",
    "save_report": "report.folder",
    "scan": "api",
    "scan_data": "datasets.scan",
    "spectrum": "api",
}


def __getattr__(name: str) -> Any:
    if name == "theory":
        return importlib.import_module("eigentell.theory")
    if name not in _MODULES:
        raise AttributeError(f"module 'eigentell' has no attribute {name!r}")
    return getattr(importlib.import_module(f"eigentell.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
