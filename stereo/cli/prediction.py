"""The work of `stereo predict`: for one pair, and for folders, videos, bags and live cameras."""

import logging
import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stereo import __version__, distributed
from stereo._utils.concurrency import stop_requests
from stereo._utils.progress import listing, tracked
from stereo.cli.console import echo, filtering_log
from stereo.cli.inputs import GeometryOptions, focal_in_exif
from stereo.cli.options import network_files
from stereo.cli.outputs import NO_UNCERTAINTY, FrameOutputs, OutputPatterns, check_paths
from stereo.cli.window import Window
from stereo.errors import InputError
from stereo.io.files import exists, read_bytes, unused_names, write_files
from stereo.io.images import as_8_bit_rgb
from stereo.io.tiff import TIFF_SUFFIXES, read_georeference
from stereo.sequences.frames import Frame, Frames
from stereo.sequences.inputs import Inputs, Views, for_frame
from stereo.sequences.live import LiveFrames
from stereo.sequences.matching import FrameLabels, Journal, Outcome, SequenceRun
from stereo.sequences.videos import writing_video

if TYPE_CHECKING:
    from stereo.pipeline import DepthFrame, Pipeline

_log = logging.getLogger(__name__)

_PIXELS_FOR_A_PAGE = 1_500_000
_FREE_TO_CHANGE = ("device", "max_memory", "cuda_graphs")  # A run may go on elsewhere.
_PICTURES_IN_FLIGHT = 3


@dataclass
class Prediction:
    """What the command was asked for, be it for one pair or for each frame."""

    inputs: Inputs
    paths: dict[str, Path]
    geometry: GeometryOptions
    preview_scale: tuple[float, float] | None
    matcher_options: dict[str, Any]
    window: Window | None
    has_scale: bool
    """Whether the user gave --scale."""
    camera_digest: str = ""
    """All of the camera that the frames' maps depend on."""
    _focal_in_exif: float | None = None

    @property
    def files(self) -> list[Path | None]:
        """Those that all frames need. No output may replace them."""
        return [*network_files(self.matcher_options), *self.geometry.files]

    def pipeline(self, frame: Frame, views: Views) -> "Pipeline":
        """For frames like this one."""
        geometry, options = self.geometry, self.matcher_options
        calibration = camera = geometry.calibration(views[0], self.inputs.bag, frame)
        # Recordings are read ahead, shared and resumed, so their frames come in any order.
        follows = bool(self.inputs.cameras)
        if rectifier := geometry.self_rectifier(calibration, options["vertical"], follows):
            camera = rectifier.calibration_for(*views)
            if camera.unit and not geometry.files and "focal" not in geometry.for_camera:
                self._focal_in_exif = focal_in_exif(frame.files)
        self.camera_digest = repr([camera, [warp.view for warp in camera.warps] if camera else []])
        is_depth_png = (depth := self.paths.get("depth")) and depth.suffix.lower() == ".png"
        if is_depth_png and camera and camera.unit == "steps":
            raise InputError(f"{depth} would hold millimetres. Give --baseline, or write .tif.")

        suffixes = [path.suffix.lower() for name, path in self.paths.items() if name != "preview"]
        if suffixes == [".html"] and not (self.has_scale or options["gdn"]):  # A gdn cannot scale.
            pixels = views[0].shape[0] * views[0].shape[1]
            scale = options["scale"] = min(round(math.sqrt(_PIXELS_FOR_A_PAGE / pixels), 2), 1.0)
            if scale < 1:
                _log.info(
                    f"Matching at --scale {scale}, which gives all the points that a page holds."
                )

        # Only now, so that a mistyped name is reported without waiting for torch.
        from stereo.matcher import Matcher
        from stereo.pipeline import Pipeline

        matcher = Matcher(**options)
        if "depth_uncertainty" in self.paths and not matcher.runner.model.may_give_uncertainty:
            raise click.UsageError(NO_UNCERTAINTY)
        return Pipeline(
            calibration, matcher, self_rectify=rectifier or False, min_depth=geometry.min_depth
        )

    def outputs(self, frame: "DepthFrame", title: str = "") -> FrameOutputs:
        scale = self.matcher_options["scale"]
        return FrameOutputs(frame, self.geometry, self.preview_scale, scale, title)

    def encode(
        self, paths: Mapping[str, Path], frame: "DepthFrame", sources: tuple[Path, ...]
    ) -> dict[Path, bytes]:
        """The content of each file, for a frame that was read from `sources`."""
        if self._focal_in_exif and self.inputs.is_sequence:
            focal = focal_in_exif(sources) or self._focal_in_exif
            if not math.isclose(focal, self._focal_in_exif, rel_tol=0.01):
                raise InputError(
                    f"By its EXIF, the focal length is {focal:.0f} px, but the first pair's is "
                    f"{self._focal_in_exif:.0f} px. Match this pair on its own."
                )
        outputs = self.outputs(frame, title=" and ".join(source.name for source in sources))
        outputs.report_depth()
        is_warped = frame.calibration and frame.calibration.warps
        contents = {}
        for name, path in paths.items():
            georeference = []
            if len(sources) == 2 and not is_warped and path.suffix.lower() in TIFF_SUFFIXES:
                georeference = read_georeference(sources["right" in name], self.inputs.options)
            contents[path] = outputs.encode(name, path, georeference)
        return contents

    def show(self, frame: "DepthFrame") -> None:
        """In the window, if there is one."""
        if self.window:
            self.window.show(as_8_bit_rgb(frame.left), self.outputs(frame).preview())


def predict_pair(prediction: Prediction) -> None:
    """All files are written, or none."""
    inputs, frame = prediction.inputs, prediction.inputs.single_frame()
    paths = {output: for_frame(path, frame.name) for output, path in prediction.paths.items()}
    if not paths and not prediction.window:
        names = unused_names(frame.name, "-disparity.pfm", "-preview.png")
        paths = {"out": names[0], "preview": names[1]}
    # A missing input may be a mistyped folder, and then the outputs' names are not at fault.
    for path in frame.files:
        if not exists(path):
            read_bytes(path)  # Raises, with the reason.
    check_paths(paths, inputs=[*inputs.files(frame), *prediction.files])
    views = inputs.views(frame)
    pipeline = prediction.pipeline(frame, views)
    matched = pipeline.match_owned(*pipeline.rectify(*views))
    write_files(prediction.encode(paths, matched, frame.files))
    _log.info("Matched with %s.", pipeline.matcher.describe())
    for path in paths.values():
        echo(f"Wrote {path}", err=True)
    prediction.show(matched)
    if prediction.window:
        prediction.window.wait()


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
        _log.info("Matched with %s%s.", pipeline.matcher.describe(), sharing)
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
            picture = drawing.submit(lambda: prediction.outputs(frame).preview())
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
    """How many were kept, written and skipped. Only the skipped stay, as a run may take days."""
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
