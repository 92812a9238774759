"""Detectors for image classifiers."""
