"""Atomic file writes. They are defined in `stylegan2_ada`, which cannot import this package."""

from stylegan2_ada.atomic import partial_of, replacing, sweep_partials, write_atomically

__all__ = ["partial_of", "replacing", "sweep_partials", "write_atomically"]
