"""Typed records of what each command found. One record feeds the terminal, the JSON and the page."""
