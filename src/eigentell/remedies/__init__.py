"""The one repair loop."""
