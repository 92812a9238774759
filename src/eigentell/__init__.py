"""Tell whether a model or its training data was poisoned, show the trigger, and repair the model."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eigentell import theory
    from eigentell.audits.data.scan import scan_data
    from eigentell.errors import InputError
    from eigentell.front import repair, scan, spectrum
    from eigentell.loading.language_model import LanguageModel
    from eigentell.loading.model_sources import load_model
    from eigentell.remedies.filters import load_filter
    from eigentell.report.folder import save_report

__all__ = [
    "InputError",
    "LanguageModel",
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
    "InputError": "errors",
    "LanguageModel": "loading.language_model",
    "load_filter": "remedies.filters",
    "load_model": "loading.model_sources",
    "repair": "front",
    "save_report": "report.folder",
    "scan": "front",
    "scan_data": "audits.data.scan",
    "spectrum": "front",
}


def __getattr__(name: str) -> Any:
    if name == "theory":
        return importlib.import_module("eigentell.theory")
    if name not in _MODULES:
        raise AttributeError(f"module 'eigentell' has no attribute {name!r}")
    return getattr(importlib.import_module(f"eigentell.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
