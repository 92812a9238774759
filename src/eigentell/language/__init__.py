"""Causal language models: the runner, tasks, detectors and the adapter edit."""
