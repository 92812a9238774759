"""Detectors for language models."""
