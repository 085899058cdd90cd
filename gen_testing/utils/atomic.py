"""Atomic file writes. They are defined in `stylegan2_ada`, which cannot import this package."""

from stylegan2_ada.atomic import atomic_path, partial_path, remove_stale_partials, write_atomically

__all__ = ["atomic_path", "partial_path", "remove_stale_partials", "write_atomically"]
