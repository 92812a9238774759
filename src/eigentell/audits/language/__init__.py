"""The scan of a language model: planted text, and keyed errors on tasks that can be checked."""
