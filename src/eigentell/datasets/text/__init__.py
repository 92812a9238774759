"""Poison in labelled text."""
