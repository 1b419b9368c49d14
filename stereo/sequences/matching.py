"""Matching a sequence: reading and writing on other threads, all work of the device on this one."""

import hashlib
import json
import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from stereo import distributed
from stereo._utils.concurrency import draw_ahead, holding, map_ahead
from stereo.errors import BudgetError, FileError, InputError
from stereo.io.files import reporting_write_errors, write_files
from stereo.sequences.frames import Frame
from stereo.sequences.inputs import Inputs, Views
from stereo.sequences.ros_messages import CameraInfos

if TYPE_CHECKING:
    from stereo.pipeline import DepthFrame, Pipeline

_log = logging.getLogger(__name__)

_MOST_THREADS = 16
_PIXELS_IN_FLIGHT = 16_000_000  # For reading, and again for writing. Bounds the memory.
_JOURNAL = ".stereo-done-"

_frame_name: ContextVar[str | None] = ContextVar("frame_name", default=None)


class Outcome(NamedTuple):
    position: int
    name: str
    was_done: bool
    """Whether an earlier run had made its files."""
    fault: str | None


@dataclass
class _Job:
    position: int
    frame: Frame
    origin: bytes = b""
    """The journal's digest of the settings and of this frame's input files."""
    was_done: bool = False
    fault: str | None = None
    views: Views | None = None
    pipeline: "Pipeline | None" = None
    """The one that has rectified the views. Until then they are raw."""
    matched: "DepthFrame | None" = None

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """A fault in the frame is reported, and costs only this frame."""
        with holding(_frame_name, self.frame.name):
            try:
                yield
            except BudgetError:  # No fault of the frame: the next would fare no better.
                raise
            except (InputError, FileError) as error:
                self.fault = str(error)
                _log.warning("Skipped. %s", error)


@dataclass
class SequenceRun:
    inputs: Inputs
    pipeline: "Pipeline"
    paths: Callable[[str], dict[str, Path]]
    """Those of a frame's outputs, by its name."""
    encode: Callable[[dict[str, Path], "DepthFrame", tuple[Path, ...]], dict[Path, bytes]]
    recheck: int | None = None
    """Every so many frames, the pair is examined as by `stereo check`."""
    journal: "Journal | None" = None
    """Without one, no frame is kept from an earlier run, and this run leaves no record."""
    watch: Callable[["DepthFrame"], None] | None = None
    """Gets the frames in order, on the caller's thread."""
    pipeline_for: Callable[[Frame, Views], "Pipeline"] | None = None
    """If a bag's own calibration is used: makes a new pipeline when its camera_info changes."""
    camera_infos: CameraInfos | None = None
    """Those that `pipeline` was made from."""

    def __post_init__(self) -> None:
        self._current = self.camera_infos, self.pipeline  # One value, since other threads read it.

    def outcomes(
        self, frames: Iterable[Frame], pixels: int, is_live: bool = False
    ) -> Iterator[Outcome]:
        """Read, match and write this process's share of the frames, of about so many pixels."""
        threads = max(min(_PIXELS_IN_FLIGHT // pixels, _MOST_THREADS, os.cpu_count() or 1), 1)
        if is_live:  # A frame that is read ahead would be old by its turn.
            loaded: Iterator[_Job] = map(self._load, self._plan(frames))
        else:
            loaded = map_ahead(self._load, draw_ahead(self._plan(frames)), threads)
        return map_ahead(self._write, map(self._match, loaded), threads)

    def _plan(self, frames: Iterable[Frame]) -> Iterator[_Job]:
        for position, frame in enumerate(frames):
            if position % distributed.world_size() == distributed.rank():
                job = _Job(position, frame)
                if self.journal:
                    job.origin = self.journal.origin(self.inputs.files(frame))
                    job.was_done = self.journal.has(job.origin, self.paths(frame.name).values())
                yield job

    def _load(self, job: _Job) -> _Job:
        if not job.was_done:
            with job.attempt():
                views = self.inputs.views(job.frame)
                job.pipeline = self._pipeline_of(job.frame)
                if job.pipeline:
                    views = job.pipeline.rectify(*views)
                job.views = views
        return job

    def _match(self, job: _Job) -> _Job:
        if views := job.views:
            with job.attempt():
                if not (pipeline := job.pipeline):
                    pipeline = self._follow_camera(job.frame, views)
                    views = pipeline.rectify(*views)
                job.matched = pipeline.match_owned(*views)
                is_due = self.recheck and job.position % self.recheck == 0
                if is_due and not job.matched.result.warnings:  # Those have been logged.
                    for warning in pipeline.matcher.check(*views):
                        _log.warning("%s", warning)
        if job.matched and self.watch:
            self.watch(job.matched)
        return job

    def _pipeline_of(self, frame: Frame) -> "Pipeline | None":
        """None if the frame's camera_info asks for a new one."""
        infos, pipeline = self._current
        return pipeline if infos is None or infos == frame.camera_infos else None

    def _follow_camera(self, frame: Frame, views: Views) -> "Pipeline":
        if self.pipeline_for and not self._pipeline_of(frame):
            _log.info("The bag's camera_info changes here, and is followed.")
            self._current = frame.camera_infos, self.pipeline_for(frame, views)
        return self._current[1]

    def _write(self, job: _Job) -> Outcome:
        if job.matched:
            paths = self.paths(job.frame.name)
            with job.attempt():
                contents = self.encode(paths, job.matched, job.frame.files)
            if not job.fault:
                write_files(contents)  # A full disk is no fault of the frame, and ends the run.
                if self.journal:
                    self.journal.add(job.origin, paths.values())
        return Outcome(job.position, job.frame.name, job.was_done, job.fault)


class Journal:
    """Which frames are done, so that running a command again does only what is left.

    A line is a digest of all that a frame's files were made from, and of those files as they were
    written. If an option, an input or an output changes, no line fits and the frame is made anew.
    """

    def __init__(self, folder: Path, rank: int, settings: object) -> None:
        """`settings` is whatever all frames depend on: plain values, and paths of files."""
        # A file for each process, since appending is not atomic on network file systems.
        self._path = folder / f"{_JOURNAL}{rank}"
        self._settings = _digest(settings)
        self._lock = threading.Lock()
        with reporting_write_errors(folder):
            journals = folder.glob(f"{_JOURNAL}*")
            self._lines = {line for path in journals for line in path.read_bytes().split()}

    def origin(self, inputs: Iterable[Path]) -> bytes:
        """Take it before the inputs are read, so that a change meanwhile is not missed."""
        return _digest([self._settings.decode(), *inputs])

    def has(self, origin: bytes, outputs: Iterable[Path]) -> bool:
        return bool(self._lines) and _line(origin, outputs) in self._lines

    def add(self, origin: bytes, outputs: Iterable[Path]) -> None:
        with self._lock, reporting_write_errors(self._path), self._path.open("ab") as file:
            # The line end comes first, and so also ends a line that a crash has cut short.
            file.write(b"\n" + _line(origin, outputs))


def _line(origin: bytes, outputs: Iterable[Path]) -> bytes:
    return _digest([origin.decode(), *outputs])


def _digest(value: object) -> bytes:
    text = json.dumps(value, sort_keys=True, default=_stamp)
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest().encode()


def _stamp(path: Path) -> list[object]:
    try:
        status = path.stat()
    except OSError:
        return [str(path.absolute())]
    return [str(path.absolute()), status.st_size, status.st_mtime_ns]


class FrameLabels(logging.Filter):
    """Puts the frame's name before a message. Of notes on frames, the first of a kind passes."""

    def __init__(self, shows_notes: bool) -> None:
        super().__init__()
        self._shows_notes = shows_notes
        self._kinds_shown: set[tuple[str, int]] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        name, kind = _frame_name.get(), (record.pathname, record.lineno)
        if record.levelno < logging.WARNING:
            if not self._shows_notes or (name is not None and kind in self._kinds_shown):
                return False
            self._kinds_shown.add(kind)
        if name is not None:
            record.msg, record.args = "Frame %s: %s", (name, record.getMessage())
        return True
