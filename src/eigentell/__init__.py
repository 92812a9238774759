"""Tell whether a model was poisoned, show the trigger, and repair the model without retraining."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eigentell import theory
    from eigentell.audits.data.scan import scan_data
    from eigentell.audits.image.scan import scan
    from eigentell.audits.spectrum import spectrum
    from eigentell.errors import InputError
    from eigentell.loading.model_sources import load_model
    from eigentell.remedies.filters import load_filter
    from eigentell.remedies.repair import repair
    from eigentell.report.folder import save_report

__all__ = [
    "InputError",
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
    "load_filter": "remedies.filters",
    "load_model": "loading.model_sources",
    "repair": "remedies.repair",
    "save_report": "report.folder",
    "scan": "audits.image.scan",
    "scan_data": "audits.data.scan",
    "spectrum": "audits.spectrum",
}


def __getattr__(name: str) -> Any:
    if name == "theory":
        return importlib.import_module("eigentell.theory")
    if name not in _MODULES:
        raise AttributeError(f"module 'eigentell' has no attribute {name!r}")
    return getattr(importlib.import_module(f"eigentell.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
