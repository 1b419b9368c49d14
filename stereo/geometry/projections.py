"""Moved to `stereo.geometry.rig`."""

from stereo.geometry.rig import with_usable_views

__all__ = ["with_usable_views"]
