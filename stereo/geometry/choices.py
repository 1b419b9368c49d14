"""Moved to `stereo.geometry`."""

from stereo.geometry import LENSES, METRES_PER

__all__ = ["LENSES", "METRES_PER"]
