"""Kept for the `reproduce.py` scripts that `crosscheck` stored with release 0.1.0."""

from gen_testing.classifiers.outputs import named_arrays as named_arrays
