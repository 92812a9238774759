"""The scan of an image classifier: look, search, verify."""
