"""Reads users' files, and hands on one kind of classifier and one kind of image set."""
