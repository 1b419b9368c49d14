"""Moved to `stereo.io.images`."""

from stereo.io.images import Image, as_8_bit_rgb, as_image, as_rgb, is_colour, size_of

__all__ = ["Image", "as_8_bit_rgb", "as_image", "as_rgb", "is_colour", "size_of"]
