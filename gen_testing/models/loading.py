"""Kept for the `reproduce.py` scripts that `crosscheck` stored with release 0.1.0."""

from gen_testing.classifiers.loading import load_adapter as load_adapter
