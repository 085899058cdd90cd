"""Measurements behind the figures in docs/. Run them on an idle machine."""
