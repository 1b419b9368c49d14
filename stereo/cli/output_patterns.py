"""Where the files of a sequence's frames go."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from stereo.cli.outputs import OUTPUTS, check_paths
from stereo.errors import InputError
from stereo.io.clouds import CLOUD_SUFFIXES
from stereo.io.disparity import DISPARITY_SUFFIXES
from stereo.io.files import check_distinct, check_writable, exists, resolved
from stereo.io.images import IMAGE_SUFFIXES
from stereo.sequences.bag_files import BAG_SUFFIXES
from stereo.sequences.frames import Frames
from stereo.sequences.inputs import NAME, Inputs, for_frame
from stereo.sequences.videos import VIDEO_SUFFIXES, check_video_path

# A name with one of these is meant for a file, be its format written or not. "v1.2" is a folder.
_FILE_SUFFIXES = {
    *DISPARITY_SUFFIXES, *IMAGE_SUFFIXES, *VIDEO_SUFFIXES, *CLOUD_SUFFIXES, *BAG_SUFFIXES,
    ".npz", ".h5", ".hdf5", ".mat", ".pt", ".pkl", ".exr", ".gif", ".csv", ".txt", ".json", ".bin",
    ".raw", ".las", ".laz", ".e57", ".xyz", ".obj", ".glb", ".stl", ".rrd", ".svo", ".zip", ".tar",
    ".gz",
}  # fmt: skip
_OTHER_PLACEHOLDER = re.compile(r"%\d*[ds](?![A-Za-z])|\{\w*(:\w*)?\}|\*")


class OutputPatterns:
    def __init__(self, paths: Mapping[str, Path]) -> None:
        """Each path is a folder, or holds `NAME`; but the preview may be one video."""
        paths, self.video = dict(paths), None
        if (preview := paths.get("preview")) and _is_video(preview):
            self.video = paths.pop("preview")
        self.patterns = {output: _as_pattern(output, path) for output, path in paths.items()}

    @property
    def folder(self) -> Path:
        """The one that holds all files of the first output."""
        first = next(iter(self.patterns.values()))
        return next(folder for folder in first.parents if NAME not in str(folder))

    def paths(self, name: str) -> dict[str, Path]:
        return {output: for_frame(pattern, name) for output, pattern in self.patterns.items()}

    def check(self, inputs: Inputs, frames: Frames, others: Iterable[Path | None]) -> None:
        """Refuse, before any is written, files that would replace others or become frames."""
        names = frames.known_names
        masks = {for_frame(mask, name) for mask in inputs.masks if mask for name in names}
        check_paths(self.paths(names[0]), inputs=())
        if self.video:
            check_video_path(self.video)
            check_writable(self.video)
        for path in self.paths(names[0]).values():
            is_image = path.suffix.lower() in IMAGE_SUFFIXES
            if is_image and resolved(path.parent) in map(resolved, inputs.sources):
                raise InputError(f"{path} would lie among the frames. Name another folder.")
        outputs = [path for name in names for path in self.paths(name).values()]
        check_distinct(filter(None, [*outputs, self.video]), [*frames.files, *masks, *others])


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and NAME not in str(path) and not path.is_dir()


def _as_pattern(output: str, path: Path) -> Path:
    if NAME in str(path):
        return path
    known = next(folder for folder in (path, *path.parents) if exists(folder))
    if _OTHER_PLACEHOLDER.search(rest := str(path.relative_to(known))):
        pattern = known / _OTHER_PLACEHOLDER.sub(NAME, rest)
        raise InputError(f"{path}: a frame's files are named by {NAME}. Give '{pattern}'.")
    usual = OUTPUTS[output].usual_suffix
    if path.suffix.lower() in _FILE_SUFFIXES and not path.is_dir():
        raise InputError(
            f"{path} names one file, but a sequence gives one for each frame. Name a folder, or a "
            f"pattern such as '{path.with_suffix('') / (NAME + usual)}'."
        )
    return path / (NAME + usual)
