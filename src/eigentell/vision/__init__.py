"""Image classifiers: triggers, detectors and remedies."""
