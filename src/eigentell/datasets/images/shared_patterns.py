"""Find images of one class that share a stamp or a pattern, and that do not look like their label."""

from dataclasses import dataclass, field

from eigentell.datasets.evidence import DataDetector, DataEvidence
from eigentell.datasets.shifts.search import ShiftSearch
from eigentell.datasets.training_sets import TrainingSet

MODEL_CHECK = "warps and clean-label poison"


@dataclass(frozen=True)
class SharedPatterns(DataDetector):
    """A model's features are one more view in the same search, so this detector reports two checks."""

    name = "shared patterns"

    search: ShiftSearch = field(default_factory=ShiftSearch)
    most_blank: float = 0.05  # past this share, the images were probably saved or decoded wrongly

    def applies(self, case: TrainingSet) -> bool:
        return case.images is not None

    def detect(self, case: TrainingSet) -> DataEvidence:
        from eigentell.datasets.images.groups import describe_groups, search_images  # a scan of text needs no PyTorch

        assert case.images is not None and case.classes is not None
        rng, model = case.rng(), case.request.model
        features, found = search_images(case.images, case.classes, model, case.request.device, self.search, rng)
        if model is None:
            with_model = self.skipped("These need --model, a model that was trained on the images.")
        else:
            with_model = self.ran("Groups in the model's features and curvature, and patterns that the model obeys.")
        views = ", ".join(features.views)
        checks = [
            self.ran(f"Groups within each class, in these views of the pixels: {views}.{found.note}"),
            with_model.model_copy(update={"name": MODEL_CHECK}),
        ]
        blank = f"{features.blank:,} of {len(case.images):,} images are of one shade, and show nothing to examine."
        gaps = [self.gap("blank images", blank)] if features.blank > self.most_blank * len(case.images) else []
        evidence = DataEvidence(checks, gaps=gaps, score=found.score, suspicion=found.suspicion)
        for group in sorted(found.groups, key=lambda group: -group.score):
            check = self.name if group.disagrees and group.view != "model" else MODEL_CHECK
            evidence |= DataEvidence(
                findings=describe_groups(case.images, case.classes, group, found.agreement, check, rng)
            )
        return evidence
