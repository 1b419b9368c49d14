"""Live cameras: devices through OpenCV, and network streams through PyAV.

A thread for each camera keeps reading, so the frame that is taken is the newest.
"""

import logging
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from stereo.errors import FileError, without_secrets
from stereo.io.images import describe_size
from stereo.io.opencv import cv2, silenced
from stereo.sequences.frames import Frame, Synchronizer
from stereo.sequences.videos import TIMEOUT, open_container, packets_in, pixels_of, pyav

_log = logging.getLogger(__name__)

_FILE_SCHEMES = "http:", "https:", "ftp:", "file:"
_SECONDS_BEFORE_RETRY = 0.5
_SECONDS_TO_FETCH = 1.0
_QUEUE_SIZE = 4
_HIGHEST_RATE = 60.0  # Just after connecting, frames come in a burst.
_RATE_TOLERANCE = 0.02  # 29.97 passes for 30.
_SECONDS_BETWEEN_REPORTS = 5.0
_SECONDS_BETWEEN_LOOKS = 0.05
_LIST_MODES = "`v4l2-ctl --list-formats-ext` lists its modes."


def camera_address(source: str) -> str | None:
    """The URL, the V4L2 device or the camera's index, if the text is one and not a file's name."""
    url = source.strip().strip("'\"").strip()  # As it is often pasted.
    if re.match(r"[a-zA-Z][\w+.-]+://", url):
        return url
    is_index = re.fullmatch(r"[0-9]{1,2}", source) and not os.path.lexists(source)
    is_device = os.path.realpath(source).startswith(("/dev/video", "/dev/v4l/"))
    return source if is_index or is_device else None


@dataclass(frozen=True)
class Capture:
    """What to ask of a device."""

    size: tuple[int, int] | None = None
    rate: float | None = None
    pixel_format: str | None = None
    """Four letters, as V4L2 names it."""
    calibrated_size: tuple[int, int] | None = None
    """Asked for in place of `size`, but not insisted on: the calibration may be resized."""


@dataclass(frozen=True)
class Camera:
    address: str = field(repr=False)
    """A URL, or a device's path or index. It may hold a password: messages take `str(camera)`."""
    capture: Capture = Capture()

    @property
    def is_device(self) -> bool:
        return "://" not in self.address

    def __str__(self) -> str:
        return f"camera {self.address}" if self.address.isdigit() else without_secrets(self.address)

    def is_video_file(self) -> bool:
        """Whether it is no camera after all, but a file on a server."""
        if not self._may_be_a_file:  # Not tried, since some cameras take only one connection.
            return False
        try:
            with open_container(self.address) as container:
                packets = _packets(container)
                first, second = next(packets, None), next(packets, None)
                # A file of one picture is a camera's snapshot, which is fetched again and again.
                if not (first and second):
                    return False
                if (container.size or 0) > 0 or container.duration:
                    return True
                # A server need not state a length, but it sends a file as fast as it can.
                deadline = time.monotonic() + _SECONDS_TO_FETCH
                if _is_multipart(container) or any(time.monotonic() > deadline for _ in packets):
                    return False
            return self._starts_with(first)
        except pyav().FFmpegError:
            raise self._no_image() from None  # PyAV's message would show the password.

    @property
    def _may_be_a_file(self) -> bool:
        return self.address.lower().startswith(_FILE_SCHEMES)

    def _starts_with(self, packet: Any) -> bool:
        """Tells a file that has ended from a camera that has broken off, which goes on anew."""
        with open_container(self.address) as container:
            return bytes(next(_packets(container), b"")) == bytes(packet)

    def images(self, stop: threading.Event) -> Iterator[np.ndarray]:
        """Until `stop` is set, or a recording ends. Only the first attempt to connect may fail."""
        has_worked, has_ended = False, threading.Event()
        while True:
            is_working = False
            with closing(self._device() if self.is_device else self._stream(has_ended)) as images:
                for image in images:
                    if has_worked and not is_working:
                        _log.info("%s is back.", self)
                    has_worked = is_working = True
                    yield image
                    if stop.is_set():
                        return
            if not (has_worked or stop.is_set()):
                raise self._no_image()
            if has_ended.is_set() or stop.is_set():
                return
            if is_working:
                _log.warning("Lost %s. Reconnecting.", self)
            if stop.wait(_SECONDS_BEFORE_RETRY):
                return

    def _stream(self, has_ended: threading.Event) -> Generator[np.ndarray, None, None]:
        """Until the connection breaks."""
        with suppress(pyav().FFmpegError), open_container(self.address) as container:
            packets = _packets(container)
            if (first := next(packets, None)) is None:
                return
            count = 0
            for packet in chain([first], packets, [None]):  # None empties the decoder.
                with suppress(pyav().InvalidDataError):  # As before the first key frame.
                    for frame in first.stream.decode(packet):
                        count += 1
                        yield pixels_of(frame)
            may_replay = self._may_be_a_file and not _is_multipart(container)
            if count > 1 and (container.duration or (may_replay and self._starts_with(first))):
                has_ended.set()

    def _device(self) -> Generator[np.ndarray, None, None]:
        """Until it fails."""
        # OpenCV takes a device's timeout only from here. Its own is 10 seconds.
        os.environ.setdefault("OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT", str(TIMEOUT))
        backend = cv2.CAP_V4L2 if sys.platform == "linux" else cv2.CAP_ANY
        size = self.capture.size
        with silenced():
            place = int(self.address) if self.address.isdigit() else self.address
            device = cv2.VideoCapture(place, backend)
            try:
                self._set_mode(device)
                while (frame := device.read())[0]:
                    if size and frame[1].shape[1::-1] != size:
                        raise self._not_offered(describe_size(frame[1]), "size")
                    yield cv2.cvtColor(frame[1], cv2.COLOR_BGR2RGB)
            finally:
                device.release()

    def _set_mode(self, device: cv2.VideoCapture) -> None:
        """In this order, since the sizes depend on the format, and the rates on both."""
        asked = self.capture
        # Uncompressed, a stereo pair is too much for USB 2. A device without MJPEG ignores it.
        code = cv2.VideoWriter.fourcc(*(asked.pixel_format or "MJPG"))
        device.set(cv2.CAP_PROP_FOURCC, code)
        if size := asked.size or asked.calibrated_size:
            device.set(cv2.CAP_PROP_FRAME_WIDTH, size[0])
            device.set(cv2.CAP_PROP_FRAME_HEIGHT, size[1])
        if asked.rate:
            device.set(cv2.CAP_PROP_FPS, asked.rate)
            rate = device.get(cv2.CAP_PROP_FPS)  # Not positive if the driver does not tell.
            if rate > 0 and abs(rate / asked.rate - 1) > _RATE_TOLERANCE:
                raise self._not_offered(f"{rate:g} frames a second", "rate")
        given = int(device.get(cv2.CAP_PROP_FOURCC)) if asked.pixel_format else 0
        if given > 0 and given != code:
            raise self._not_offered(given.to_bytes(4, "little").decode("latin-1"), "format")

    def _not_offered(self, offered: str, kind: str) -> FileError:
        return FileError(f"{self} offers {offered} instead of the {kind} asked for. {_LIST_MODES}")

    def _no_image(self) -> FileError:
        remedy = "Check the address and the password, and that the camera is on."
        if self.is_device:
            remedy = "Check that it exists, is free, and that you are in the group video."
        return FileError(f"No image comes from {self}. {remedy}")


def _packets(container: Any) -> Iterator[Any]:
    streams = container.streams.video
    return packets_in(container, streams[0]) if streams else iter(())


def _is_multipart(container: Any) -> bool:
    """The MJPEG of network cameras. Of a still scene, it may send the same bytes each time."""
    return bool(container.format.name == "mpjpeg")


class LiveFrames:
    """While `connected`, these end only with a recording that is played as a stream."""

    expected_count = 0

    def __init__(self, cameras: Sequence[Camera], tolerance: float) -> None:
        self.files: list[Path] = []
        self.known_names = ["0"]
        self._readers: list[Future[None]] = []
        self._cameras = cameras
        self._synchronizer = Synchronizer[np.ndarray](_QUEUE_SIZE, tolerance)
        self._arrival = threading.Condition()
        self._newest: Frame | None = None
        self._received, self._taken = [0] * len(cameras), 0

    @property
    def rate(self) -> float:
        with self._arrival:
            return min(1 / self._synchronizer.period, _HIGHEST_RATE)

    @contextmanager
    def connected(self) -> Iterator[None]:
        stop, sides = threading.Event(), range(len(self._cameras))
        if len(sides) == 2:
            _log.warning(
                "Two live cameras are paired by when their images arrive, not by when they were "
                "exposed. Unless the cameras are synchronised, whatever moves gets a wrong depth."
            )
        with ThreadPoolExecutor(len(sides)) as pool:
            try:
                self._readers = [pool.submit(self._read, side, stop) for side in sides]
                yield
            finally:
                stop.set()

    def __iter__(self) -> Iterator[Frame]:
        return self.until(lambda: False)

    def until(self, should_stop: Callable[[], bool]) -> Iterator[Frame]:
        """Each time, the newest frame. `should_stop` is also asked while none comes."""
        start = last = self._tally()
        while not should_stop():
            ended = [reader.result() for reader in self._readers if reader.done()]
            with self._arrival:
                self._arrival.wait_for(lambda: self._newest, _SECONDS_BETWEEN_LOOKS)
                frame, self._newest = self._newest, None
            if frame:
                self._taken += 1
                yield frame
            if ended:
                break
            if time.monotonic() - last[0] > _SECONDS_BETWEEN_REPORTS:
                self._report("In the last", last)
                last = self._tally()
        self._report("Over the whole", start)

    def _read(self, side: int, stop: threading.Event) -> None:
        for image in self._cameras[side].images(stop):
            with self._arrival:
                self._received[side] += 1
                # Streams have no common clock, so the time of arrival stands in for a stamp.
                pair = self._synchronizer.add(side, time.monotonic(), image)
                if images := [image] if len(self._cameras) == 1 else pair:
                    self._newest = Frame.of(
                        str(time.time_ns()), (), images, np.asarray, self._cameras
                    )
                    self._arrival.notify()

    def _tally(self) -> np.ndarray:
        """The time, the frames taken, and those received, not counting one that still waits."""
        with self._arrival:
            received = max(self._received) - bool(self._newest)
        return np.array([time.monotonic(), self._taken, received])

    def _report(self, span: str, since: np.ndarray) -> None:
        seconds, taken, received = self._tally() - since
        rate, dropped = taken / max(seconds, 1e-3), max(received - taken, 0)
        _log.info("%s %.0f s: %.1f frames a second, %d dropped.", span, seconds, rate, dropped)
