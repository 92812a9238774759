"""Poison in labelled images."""
