"""The scan of a training set: which rows are poisoned, and what they share."""
