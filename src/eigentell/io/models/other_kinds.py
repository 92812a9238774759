"""Say in a sentence that a file or folder holds a kind of model that cannot be scanned."""

import json
import re
from pathlib import Path

from eigentell.core.errors import InputError, explained
from eigentell.io.models.pickles import LEGACY_MAGIC, pickled_globals

EMBEDDER = "an embedder, with no head that scores classes"
CLASSICAL = {b"sklearn.": "scikit-learn", b"xgboost.": "XGBoost", b"lightgbm.": "LightGBM", b"catboost.": "CatBoost"}
DETECTORS = ("ultralytics.nn.tasks.Detection", "models.yolo.Detect", "torchvision.models.detection.")
# By the name of a Hugging Face architecture. The first that matches counts.
ARCHITECTURES = {
    "ObjectDetection": "an object detector",
    "Segmentation": "a segmentation model",
    "SequenceClassification": "a text classifier",
    "Model(WithProjection)?$|Backbone$": EMBEDDER,
    "": "a model for another task",
}


def not_a_classifier(subject: object, kind: str, advice: str = "") -> InputError:
    supported = "and only neural image classifiers and causal language models are supported"
    return InputError(f"{subject} is {kind}, {supported}. {advice}".strip())


def refuse_other_pickle(path: Path) -> None:
    with explained(f"{path} is truncated or not a checkpoint"):
        with path.open("rb") as file:
            head = file.read(4096)
        is_plain = head.startswith(b"\x80") and LEGACY_MAGIC not in head
        if library := next((name for module, name in CLASSICAL.items() if is_plain and module in head), None):
            raise not_a_classifier(path, f"a pickled {library} model")
        if path.suffix.lower() == ".joblib":
            raise not_a_classifier(path, "a joblib file, as scikit-learn models are saved in")
        if any(name.startswith(DETECTORS) for name in pickled_globals(path)):
            raise not_a_classifier(path, "an object detector")


def refuse_other_folder(folder: Path, name: str) -> None:
    """For a folder that holds no causal language model."""
    with explained(f"{name} is not a Hugging Face or timm model folder"):
        config = json.loads((folder / "config.json").read_bytes())
        if "architecture" in config and config.get("num_classes") == 0:
            raise not_a_classifier(name, EMBEDDER)
        names = [] if "auto_map" in config else config.get("architectures") or []
        if names and not any("ImageClassification" in one for one in names):
            kind = next(kind for pattern, kind in ARCHITECTURES.items() if re.search(pattern, names[0]))
            raise not_a_classifier(f"{name} ({names[0][:60]})", kind)
