"""What a user can say about input files that the files do not say themselves."""

from typing import Any, NamedTuple


class ReadOptions(NamedTuple):
    nodata: float | None = None
    """A stored value that marks pixels without data, beside that of a GDAL_NODATA tag."""
    truth_scale: float | None = None
    """What a truth file holds for one pixel of disparity, if not its format's usual value."""
    ignore_orientation: bool = False
    """Take the pixels as they are stored, whatever the EXIF orientation."""
    truth_depth: Any = None
    """A `DepthTruth`, if truth files hold depth. `truth_scale` is then their value for a metre."""


AS_TAGGED = ReadOptions()
