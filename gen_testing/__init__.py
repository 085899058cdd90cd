"""Find realistic images that a classifier gets wrong."""

from gen_testing.errors import InputError

__all__ = ["InputError"]
