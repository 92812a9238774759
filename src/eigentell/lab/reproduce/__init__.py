"""Rerun the experiments of the two source papers, and set their claims beside what is measured."""
