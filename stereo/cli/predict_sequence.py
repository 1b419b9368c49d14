"""`stereo predict` for folders, globs, videos, bags and live cameras."""

import logging
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import chain, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stereo import __version__, distributed
from stereo._utils.concurrency import stop_requests
from stereo._utils.progress import listing, tracked
from stereo.cli.console import filtering_log
from stereo.cli.outputs import OUTPUTS, check_paths
from stereo.cli.predict import Prediction
from stereo.cli.window import Window
from stereo.errors import InputError
from stereo.io.clouds import CLOUD_SUFFIXES
from stereo.io.disparity import DISPARITY_SUFFIXES
from stereo.io.files import check_distinct, check_writable, exists, resolved
from stereo.io.images import IMAGE_SUFFIXES
from stereo.sequences.bags import BAG_SUFFIXES
from stereo.sequences.frames import Frame, Frames
from stereo.sequences.inputs import NAME, Inputs, Views, for_frame
from stereo.sequences.live import LiveFrames
from stereo.sequences.matching import FrameLabels, Journal, Outcome, SequenceRun
from stereo.sequences.videos import VIDEO_SUFFIXES, check_video_path, writing_video

if TYPE_CHECKING:
    from stereo.pipeline import DepthFrame, Pipeline

_log = logging.getLogger(__name__)

_FREE_TO_CHANGE = ("device", "max_memory", "cuda_graphs")  # A run may go on elsewhere.
_PICTURES_IN_FLIGHT = 3
# A name with one of these is meant for a file, be its format written or not. "v1.2" is a folder.
_FILE_SUFFIXES = {
    *DISPARITY_SUFFIXES, *IMAGE_SUFFIXES, *VIDEO_SUFFIXES, *CLOUD_SUFFIXES, *BAG_SUFFIXES,
    ".npz", ".h5", ".hdf5", ".mat", ".pt", ".pkl", ".exr", ".gif", ".csv", ".txt", ".json", ".bin",
    ".raw", ".las", ".laz", ".e57", ".xyz", ".obj", ".glb", ".stl", ".rrd", ".svo", ".zip", ".tar",
    ".gz",
}  # fmt: skip
_OTHER_PLACEHOLDER = re.compile(r"%\d*[ds](?![A-Za-z])|\{\w*(:\w*)?\}|\*")


class OutputPatterns:
    """Where the files of a sequence's frames go."""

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


def predict_sequence(prediction: Prediction, recheck: int | None) -> None:
    inputs, geometry = prediction.inputs, prediction.geometry
    rank, world_size = distributed.rank(), distributed.world_size()
    patterns = OutputPatterns(prediction.paths)
    if not (prediction.paths or prediction.window):
        raise click.UsageError("Name a folder for the maps, as in --out maps, or add --show.")
    if world_size > 1 and (patterns.video or inputs.cameras):
        raise click.UsageError("Cameras, and a video as --preview, take one process, not torchrun.")

    def pipeline_for(frame: Frame, views: Views) -> "Pipeline":
        pipeline = prediction.pipeline(frame, views)
        # From this pair in every process, and not from whichever it happens to match first.
        pipeline.matcher.find_range(*pipeline.rectify(*views))
        if ("preview" in prediction.paths or prediction.window) and not prediction.preview_scale:
            prediction.preview_scale = pipeline.matcher.rig.range.around_first
        return pipeline

    with filtering_log(FrameLabels(shows_notes=rank == 0)), ExitStack() as stack:
        frames = stack.enter_context(inputs.opened())
        is_live = isinstance(frames, LiveFrames)
        patterns.check(inputs, frames, others=prediction.files)
        first, views = inputs.first_readable(frames)
        pipeline = pipeline_for(first, views)
        has_own_camera = geometry.files or geometry.for_camera

        # Entered before the video, so that a second Ctrl-C cannot cut its last write short.
        wanted = stack.enter_context(_until_stopped(frames, prediction.window))
        run = SequenceRun(
            inputs,
            pipeline,
            patterns.paths,
            prediction.encode,
            recheck=recheck,
            journal=_journal(prediction, patterns, pipeline),
            watch=stack.enter_context(_watching(prediction, patterns, frames.rate, is_live)),
            pipeline_for=pipeline_for,
            camera_infos=None if has_own_camera else first.camera_infos,
        )
        outcomes = run.outcomes(wanted, views[0].shape[0] * views[0].shape[1], is_live)
        share = len(range(rank, frames.expected_count, world_size))
        own = _tally(tracked(outcomes, "Matching", share) if rank == 0 else outcomes)

    shares = distributed.gather(own)
    if rank == 0:
        sharing = f", in {world_size} processes" if world_size > 1 else ""
        _log.info("%s%s.", prediction.describe(pipeline), sharing)
        counts, skipped = zip(*shares, strict=True)
        _report(sum(counts, Counter()), sorted(chain(*skipped)), patterns)


def _journal(
    prediction: Prediction, patterns: OutputPatterns, pipeline: "Pipeline"
) -> Journal | None:
    """None where nothing can be resumed: a video needs every frame, and a camera's are gone."""
    inputs, options = prediction.inputs, prediction.matcher_options
    if patterns.video or inputs.cameras or not patterns.patterns:
        return None
    settings = {
        "version": __version__,
        "inputs": [inputs.layout, inputs.right_first, inputs.options, inputs.bayer],
        "pairing": [inputs.topics, inputs.tolerance],
        "geometry": [vars(prediction.geometry), prediction.camera_digest, prediction.preview_scale],
        "range": [pipeline.matcher.disp_min, pipeline.matcher.disp_max],
        "matcher": {k: v for k, v in options.items() if k not in _FREE_TO_CHANGE},
    }
    return Journal(patterns.folder, distributed.rank(), settings)


@contextmanager
def _watching(
    prediction: Prediction, patterns: OutputPatterns, rate: float, is_live: bool
) -> Iterator[Callable[["DepthFrame"], None]]:
    """Yield what puts a frame into the window and into the preview's video."""
    if not patterns.video:
        yield prediction.show
        return
    # Matching goes on while pictures are drawn, and while one thread encodes them in order.
    pending: deque[Future[None]] = deque()
    with (
        writing_video(patterns.video, rate, is_live) as add,
        ThreadPoolExecutor(_PICTURES_IN_FLIGHT) as drawing,
        ThreadPoolExecutor(1) as encoding,
    ):

        def watch(frame: "DepthFrame") -> None:
            prediction.show(frame)
            picture = drawing.submit(prediction.preview, frame)
            pending.append(encoding.submit(lambda: add(picture.result())))
            if len(pending) > _PICTURES_IN_FLIGHT:
                pending.popleft().result()

        yield watch
        for added in pending:
            added.result()


@contextmanager
def _until_stopped(frames: Frames, window: Window | None) -> Iterator[Iterable[Frame]]:
    """Closing the window ends the frames, and so does Ctrl-C for cameras, which have no end."""
    if not isinstance(frames, LiveFrames):
        yield takewhile(lambda _: not (window and window.is_closed), frames)
        return
    with stop_requests() as interrupted:

        def should_stop() -> bool:
            if window:
                window.update()
            return interrupted.is_set() or bool(window and window.is_closed)

        yield frames.until(should_stop)


def _tally(outcomes: Iterable[Outcome]) -> tuple[Counter[str], list[Outcome]]:
    """How many were kept, written and skipped; and the latter. A camera may run for days."""
    counts, skipped = Counter[str](), []
    for outcome in outcomes:
        counts["skipped" if outcome.fault else "kept" if outcome.was_done else "written"] += 1
        skipped += [outcome] if outcome.fault else []
    return counts, skipped


def _report(counts: Counter[str], skipped: list[Outcome], patterns: OutputPatterns) -> None:
    total, paths = counts.total(), [*patterns.patterns.values(), patterns.video]
    if counts["kept"]:
        _log.info("Kept %d of %d frames from an earlier run.", counts["kept"], total)
    if counts["written"] and any(paths):
        places = ", ".join(map(click.format_filename, filter(None, paths)))
        _log.info("Wrote %d of %d frames to %s", counts["written"], total, places)
    if faults := [f"{outcome.name}: {outcome.fault}" for outcome in skipped]:
        raise InputError(
            f"Skipped {len(faults)} of {total} frames. Mend them and run the same command "
            f"again, which keeps what is done:{listing(faults)}"
        )
