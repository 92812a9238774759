"""Training sets of images, text, tables and dialogues."""
