"""Video files, read and written through PyAV. Two videos pair by their containers' stamps."""

import errno
import logging
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from stereo._utils.concurrency import draw_ahead
from stereo._utils.progress import listing
from stereo.errors import FileError, InputError, without_secrets
from stereo.io.decoding import check_size
from stereo.io.files import read_bytes, staged_file, unused_names
from stereo.sequences.frames import (
    DriftWatch,
    Frame,
    check_synchronised,
    frame_period,
    pair_by_time,
)

_log = logging.getLogger(__name__)

VIDEO_SUFFIXES = (
    ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".mpg", ".mpeg", ".ts", ".mts",
    ".m2ts", ".y4m", ".mjpeg", ".mjpg", ".h264", ".h265", ".hevc",
)  # fmt: skip
TIMEOUT = 5
"""The seconds for which a camera or a server may be silent."""

# By extension: FFmpeg's names for the container, the codec and the pixel format.
WRITTEN_VIDEOS = {
    ".mp4": ("mp4", "mpeg4", "yuv420p"),
    ".mov": ("mov", "mpeg4", "yuv420p"),
    ".mkv": ("matroska", "mpeg4", "yuv420p"),
    ".avi": ("avi", "mjpeg", "yuvj420p"),
}
_QUANTISER = "3"  # From 2, the best, to 31.
_USUAL_RATE = 25
_RATE_TOLERANCE = 0.05
_LEAST_SHARE_OF_STATED = 0.9  # Some containers only estimate the count, from their sound track.


def pyav() -> ModuleType:
    """Imported late, since most runs open no video."""
    import av

    return av


def open_container(source: Path | str) -> Any:
    """A file, or a URL as text. Raises PyAV's errors."""
    av = pyav()
    # Before version 19, PyAV by default refuses a file whose title is not UTF-8.
    lenient = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
    if isinstance(source, Path):  # The prefix keeps FFmpeg from taking "a:b.mp4" for a protocol.
        return av.open(f"file:{source}", **lenient)
    # Over UDP, which FFmpeg tries first for RTSP, lost packets smear the images.
    return av.open(source, options={"rtsp_flags": "prefer_tcp"}, timeout=TIMEOUT, **lenient)


def packets_in(container: Any, stream: Any) -> Iterator[Any]:
    """Each frame's data, not decoded. A file that is truncated just ends early."""
    try:
        yield from (packet for packet in container.demux(stream) if packet.size)
    except pyav().FFmpegError as error:
        # A server that states no length ends a file by hanging up.
        has_hung_up = error.errno == errno.EIO and (container.size or 0) <= 0
        if not (has_hung_up or isinstance(error, pyav().InvalidDataError | EOFError)):
            raise


def pixels_of(frame: Any) -> np.ndarray:
    """Upright RGB. Over 10 bits are kept, and so is any deep grey, as one channel."""
    components = frame.format.components
    if len(components) == 1 and components[0].bits > 8:
        layout = "gray16le"
    else:
        layout = "rgb48le" if components[0].bits > 10 else "rgb24"
    pixels = frame.to_ndarray(format=layout)
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))


class Picture(NamedTuple):
    frame: Any
    seconds: float
    is_damaged: bool
    """Whether it, or a frame just before it, could not be decoded whole."""

    @property
    def pixels(self) -> np.ndarray:
        """Converted only now: on a reader's thread, and never for a frame that is left out."""
        return pixels_of(self.frame)


class Video:
    """Iterate over it for its pictures, as often as needed."""

    def __init__(self, source: Path | str) -> None:
        """`source` is a file, or the URL of one."""
        self._source = source
        if isinstance(source, Path):
            read_bytes(source, limit=1)  # For the usual messages.
        with self._opened() as (container, stream):
            check_size(stream.codec_context.width * stream.codec_context.height, self)
            self.rate = float(stream.guessed_rate or _USUAL_RATE)
            seconds = (container.duration or 0) / pyav().time_base
            self.stated_count = stream.frames or round(seconds * self.rate)
            flags = pyav().format.Flags
            is_counted = container.format.name == "yuv4mpegpipe"
            self._is_bare = is_counted or bool(container.format.flags & flags.no_timestamps.value)
            # AVI says when each packet is due, but not in which order its frames are shown.
            self._has_stamps = not self._is_bare and container.format.name != "avi"
            self.clock = None
            """Stamps compare only within one kind: MPEG's streams start at any time, files at 0."""
            if self._has_stamps:
                is_stream = container.format.flags & flags.ts_discont.value
                self.clock = "stream" if is_stream else "file"

    def __str__(self) -> str:
        return without_secrets(str(self._source))

    def stamps(self) -> list[float]:
        """The seconds of all frames in order, found without decoding."""
        with self._opened() as (container, stream):
            packets = self._packets(container, stream)
            stamps = [seconds for packet, seconds in packets if packet and not packet.is_discard]
        if not stamps:
            raise self._undecodable()
        return sorted(stamps)

    def __iter__(self) -> Iterator[Picture]:
        count, first, last, has_failed, due = 0, math.inf, -math.inf, False, deque[float]()
        with self._opened() as (container, stream):
            for packet, seconds in self._packets(container, stream):
                try:
                    frames = stream.decode(packet)
                except pyav().FFmpegError:
                    has_failed = True
                    continue
                due.append(seconds)
                for frame in frames:
                    seconds = due.popleft() if due else last + 1 / self.rate
                    if self._has_stamps and frame.pts is not None:
                        seconds = float(frame.pts * stream.time_base)
                    yield Picture(frame, seconds, has_failed or frame.is_corrupt)
                    count, first, last, has_failed = count + 1, min(first, seconds), seconds, False
        if not count:
            raise self._undecodable()
        if max(count, (last - first) * self.rate + 1) < _LEAST_SHARE_OF_STATED * self.stated_count:
            _log.warning(
                "%s ends after %d frames, but states %d. If it is truncated, copy it again.",
                *(self, count, self.stated_count),
            )

    def _packets(self, container: Any, stream: Any) -> Iterator[tuple[Any, float]]:
        """Each with its seconds. The last is None, which makes a decoder give up what it holds."""
        seconds = -1 / self.rate
        for packet in packets_in(container, stream):
            ticks = packet.pts if self._has_stamps else packet.dts
            is_known = ticks is not None and not self._is_bare
            seconds = float(ticks * stream.time_base) if is_known else seconds + 1 / self.rate
            yield packet, seconds
        yield None, seconds + 1 / self.rate

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, Any]]:
        try:
            with open_container(self._source) as container:
                stream = container.streams.best("video")
                if stream is None or stream.codec_context is None:
                    raise self._undecodable()
                yield container, stream
        except pyav().FFmpegError:
            raise self._undecodable() from None  # PyAV's message would show a URL's password.

    def _undecodable(self) -> InputError:
        return InputError(
            f"{self} is no video, is damaged, or has a codec that FFmpeg lacks. "
            "Copy it again, or save its frames as images."
        )


class VideoFrames:
    """Of a left and a right video, or of one that holds both views."""

    def __init__(self, sources: Sequence[Path | str], tolerance: float) -> None:
        self._videos, self._tolerance = [Video(source) for source in sources], tolerance
        self.files = [source for source in sources if isinstance(source, Path)]
        self.known_names = ["000000"]
        self.rate, self.expected_count = self._videos[0].rate, self._videos[0].stated_count
        self._lead = 0.0
        """What the right video's clock shows when the left one's shows 0."""
        if len(sources) == 2:
            self._compare_stamps(*self._videos)

    def _compare_stamps(self, left: Video, right: Video) -> None:
        lefts, rights = left.stamps(), right.stamps()
        if not left.clock or left.clock != right.clock:
            if not math.isclose(left.rate, right.rate, rel_tol=_RATE_TOLERANCE):
                raise InputError(
                    f"{left} has {left.rate:.4g} frames a second, but {right} has "
                    f"{right.rate:.4g}. Give two videos that were recorded in step."
                )
            self._lead = rights[0] - lefts[0]
            rights = [seconds - self._lead for seconds in rights]
        # The rate that a container states is the mean, which lost frames lower.
        self.rate = 1 / frame_period(lefts, rights, default=1 / self.rate)
        self.expected_count = max(len(lefts), len(rights))
        if max(lefts[0], rights[0]) - min(lefts[-1], rights[-1]) > 0.5 / self.rate:
            raise InputError(
                f"{left} and {right} have no moment in common: their stamps start at "
                f"{lefts[0]:.2f} s and {rights[0]:.2f} s. If they did start together, set both "
                "to 0, as with `ffmpeg -i IN -c copy OUT.mkv`."
            )
        check_synchronised(lefts, rights, self._tolerance, self._videos)

    def __iter__(self) -> Iterator[Frame]:
        first, *others = self._videos
        moments: Iterator[tuple[Picture | None, ...]] = zip(first)
        if others:
            rights = (p._replace(seconds=p.seconds - self._lead) for p in draw_ahead(others[0]))
            moments = pair_by_time(first, rights, min(self._tolerance, 0.5 / self.rate))
        drift, lone = DriftWatch(self._tolerance), []
        for index, moment in enumerate(moments):
            pictures = list(filter(None, moment))
            if len(pictures) == len(moment):
                yield self._frame(f"{index:06d}", pictures, drift)
            else:
                lone.append(f"{self._videos[moment.index(None)]} at {pictures[0].seconds:.2f} s")
        if lone:  # Unlike a missing file, a frame that a camera has dropped cannot be mended.
            _log.warning(
                "Left out %d of %d frames, which one video lacks:%s",
                *(len(lone), index + 1, listing(lone)),
            )

    def _frame(self, name: str, pictures: list[Picture], drift: DriftWatch) -> Frame:
        files, seconds = tuple(self.files), pictures[0].seconds
        for video, picture in zip(self._videos, pictures, strict=True):
            if picture.is_damaged:
                return Frame.broken(name, files, f"{video} is damaged at {seconds:.2f} s.")
        frame = Frame.of(name, files, pictures, lambda picture: picture.pixels, self._videos)
        return drift.checked(frame, seconds, pictures[-1].seconds)


@contextmanager
def writing_video(
    path: Path, rate: float, is_live: bool = False
) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that adds an RGB picture, at the first one's size. Then put it in place.

    A failure leaves an older file as it is. A live camera's frames cannot be read again, so what
    there is of its video is then kept, under a numbered name if need be.
    """
    with staged_file(path) as stage:
        encoder = None
        try:
            with stage.open("wb") as file, closing(_Encoder(file, path, rate, is_live)) as encoder:
                yield encoder.add
        except BaseException:
            if is_live and encoder and encoder.count:
                [kept] = unused_names(str(path.with_suffix("")), path.suffix)
                with suppress(OSError):
                    stage.rename(kept)
                    _log.warning("The video so far is kept as %s.", kept)
            raise
        if not encoder.count:
            raise InputError(f"No frame could be matched, so {path} is not written.")


class _Encoder:
    def __init__(self, file: BinaryIO, path: Path, rate: float, is_live: bool) -> None:
        self.count, self._path = 0, path
        container, codec, pixel_format = WRITTEN_VIDEOS[path.suffix.lower()]
        # An MP4 in fragments can be played even if its end could not be written.
        is_in_fragments = is_live and container in ("mp4", "mov")
        options = {"movflags": "frag_keyframe+empty_moov"} if is_in_fragments else {}
        self._file = _WatchedFile(file)
        self._container = pyav().open(self._file, "w", container, container_options=options)
        self._stream = self._container.add_stream(
            codec,
            Fraction(max(rate, 0.1)).limit_denominator(100),
            options={"qmin": _QUANTISER, "qmax": _QUANTISER},
        )
        self._codec = self._stream.codec_context
        self._codec.pix_fmt = pixel_format

    def close(self) -> None:
        with self._reporting_errors(), self._container:
            if self.count:
                self._container.mux(self._stream.encode(None))

    def add(self, picture: np.ndarray) -> None:
        if not self.count:  # The codecs need even sides.
            self._codec.height, self._codec.width = (n // 2 * 2 for n in picture.shape[:2])
        frame = pyav().VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")
        with self._reporting_errors():
            self._container.mux(self._stream.encode(frame))
        self.count += 1

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except pyav().FFmpegError as error:
            raise FileError(
                f"Cannot encode {self._path}: {error.strerror}. Name a folder for pictures."
            ) from error
        if self._file.error:
            raise self._file.error


class _WatchedFile:
    """Keeps the first error, since FFmpeg passes over some that occur as it ends a file."""

    def __init__(self, file: BinaryIO) -> None:
        self.error: OSError | None = None
        self.write, self.seek = partial(self._call, file.write), partial(self._call, file.seek)
        self.tell = file.tell

    def _call(self, method: Callable[..., int], *arguments: Any) -> int | None:
        if not self.error:
            try:
                return method(*arguments)
            except OSError as error:
                self.error = error
        return None
