"""Poison in tables."""
