"""Models in every format."""
