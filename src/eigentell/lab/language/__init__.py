"""The lab for language models: plant wrong arithmetic or a harmless canary, fine-tune, and score."""
