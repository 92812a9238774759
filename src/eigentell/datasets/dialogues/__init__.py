"""Poison in prompts and their responses."""
