"""Gather evidence about a model and reach a verdict."""
