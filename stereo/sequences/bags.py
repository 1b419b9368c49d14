"""The frames of a ROS bag: its two cameras' topics, paired by their stamps."""

import logging
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise, permutations
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from stereo.errors import InputError
from stereo.geometry.calibration import Calibration
from stereo.sequences.bag_files import CAMERA_INFO, IMAGES, TRANSFORM, Bag, Record
from stereo.sequences.frames import Frame
from stereo.sequences.ros_messages import CameraInfos, decode_message, is_calibrated
from stereo.sequences.stamps import (
    SIMULTANEOUS,
    DriftWatch,
    Synchronizer,
    check_synchronised,
    frame_period,
)

_log = logging.getLogger(__name__)

_QUEUE_SIZE = 32  # By so many images one camera may be recorded ahead of the other.
_MESSAGES_SAMPLED = 200  # From the start, to learn the cameras' rate and timing.
_RECTIFIED = re.compile(r"(?<![a-z])rect(?:ified)?(?![a-z])", re.IGNORECASE)


class _Moment(NamedTuple):
    images: Sequence[Record]
    infos: list[list[Record]]
    """Each camera's latest camera_info messages, at the time when the images were complete."""


class BagFrames:
    def __init__(self, path: Path, topics: Sequence[str], tolerance: float) -> None:
        """`topics` are the left and the right one, or one with both views; if none, are found."""
        self._bag = bag = Bag(path)
        self._topics, self._tolerance = _choose_topics(bag, topics), tolerance
        _log.info("Reading %s.", " and ".join(self._topics))
        self.files, self.known_names = bag.files, ["0"]
        self.expected_count = min(bag.topics[topic].messages for topic in self._topics)

        stamps: dict[str, list[float]] = {topic: [] for topic in self._topics}
        for record in islice(bag.records(self._topics), _MESSAGES_SAMPLED):
            stamps[record.topic].append(record.seconds)
        self.rate = 1 / frame_period(*stamps.values())
        self._first_stamps = [each[0] for each in stamps.values() if each]
        if len(stamps) == 2:
            left, right = stamps.values()
            check_synchronised(left, right, tolerance, self._topics)

        self.is_rectified = all(map(_RECTIFIED.search, self._topics))
        self._transforms = _realsense_transforms(bag, self._topics)
        self._first_infos = _first_camera_infos(bag, self._topics, has_poses=bool(self._transforms))
        self.camera_infos = self._camera_infos(self._first_infos)
        """The first ones; None unless both cameras are calibrated."""

    def calibration(
        self, image: np.ndarray, frame: Frame | None = None, **options: Any
    ) -> Calibration:
        """The bag's own, for a frame or else for its start. It must have `camera_infos`."""
        infos = (frame and frame.camera_infos) or self.camera_infos
        assert infos
        return infos.calibration(image, **options)

    def __iter__(self) -> Iterator[Frame]:
        latest, count, drift = 0, 0, DriftWatch(self._tolerance)
        # One moment ahead, since an image's own camera_info may be recorded just after it.
        for count, (moment, following) in enumerate(pairwise(self._moments()), 1):
            left, right = moment.images[0], moment.images[-1]
            # A clock that stands still or starts again must not give two frames one name.
            name = f"{left.stamp:019d}" + (f"-{count}" if left.stamp <= latest else "")
            latest = max(latest, left.stamp)
            infos = list(map(_info_for, moment.images, moment.infos, following.infos))
            frame = Frame.of(name, tuple(self.files), moment.images, _image_in, self._topics)
            frame = replace(frame, camera_infos=self._camera_infos(infos))
            yield drift.checked(frame, left.seconds, right.seconds)
        within = f"within {1000 * min(self._tolerance, 0.5 / self.rate):.3g} ms"
        if not count:
            starts = " and ".join(f"{seconds:.3f} s" for seconds in self._first_stamps)
            raise InputError(
                f"No two images of {' and '.join(self._topics)} have stamps {within}: they begin "
                f"at {starts}. Check that the cameras were synchronised, and share one clock."
            )
        total = sum(self._bag.topics[topic].messages for topic in self._topics)
        if lone := total - count * len(self._topics):
            _log.warning("Left out %d of %d images, which have no partner %s.", lone, total, within)

    def _moments(self) -> Iterator[_Moment]:
        """One for each pair, and a last one without images."""
        synchronizer = Synchronizer[Record](_QUEUE_SIZE, self._tolerance, 1 / self.rate)
        infos = {first.topic: deque([first], _QUEUE_SIZE) for first in self._first_infos}
        for record in self._bag.records([*self._topics, *infos]):
            images: Sequence[Record] | None = None
            if record.topic in infos:
                # A driver that has not loaded its calibration yet publishes zeros.
                if is_calibrated(record.message, has_pose=bool(self._transforms)):
                    infos[record.topic].append(record)
            elif len(self._topics) == 1:
                images = [record]
            else:
                images = synchronizer.add(self._topics.index(record.topic), record.seconds, record)
            if images:
                yield _Moment(images, list(map(list, infos.values())))
        yield _Moment([], list(map(list, infos.values())))

    def _camera_infos(self, records: Sequence[Record]) -> CameraInfos | None:
        if not records:
            return None
        messages, topics = [r.message for r in records], [r.topic for r in records]
        return CameraInfos.of(messages, topics, self.is_rectified, self._transforms)


def _image_in(record: Record) -> np.ndarray:
    return decode_message(record.message, record.topic)


def _info_for(image: Record, earlier: list[Record], later: list[Record]) -> Record:
    """The camera_info with the image's stamp, or else the last one before it."""
    newest_first = earlier[::-1]
    nearby = chain(earlier[-1:], later[::-1], newest_first)  # A clock may have started again.
    own = (i for i in nearby if abs(i.seconds - image.seconds) <= SIMULTANEOUS)
    older = (info for info in newest_first if info.stamp <= image.stamp)
    return next(chain(own, older, newest_first))


def _choose_topics(bag: Bag, asked: Sequence[str]) -> list[str]:
    images = [name for name, topic in bag.topics.items() if topic.kind in IMAGES]
    if not images:
        raise InputError(f"{bag.path} has no Image or CompressedImage. Record the cameras' topics.")
    by_name = {name.strip("/"): name for name in images}
    if asked:
        chosen = [by_name.get(name.strip("/"), "") for name in asked]
        if all(chosen) and len(set(chosen)) == len(chosen):
            return chosen
        fault = (
            f"has no images in {asked[chosen.index('')]}" if "" in chosen else "needs two topics"
        )
    else:
        pairs = [[left, right] for left, right in permutations(images, 2) if _pair(left, right)]
        if len(pairs) == 1:
            return pairs[0]
        fault = f"has {len(pairs) or 'no'} pairs of topics that look like a left and a right camera"
    listed = ", ".join(f"{name} ({bag.topics[name].messages})" for name in images)
    raise InputError(
        f"{bag.path} {fault}. Give two of its image topics as --left and --right, or one as "
        f"--side-by-side: {listed}."
    )


def _pair(left: str, right: str) -> bool:
    """Whether the names differ only as left and right do, or as cam0 and cam1."""
    following = (
        left[: number.start()] + str(int(number[0]) + 1) + left[number.end() :]
        for number in re.finditer(r"\d+", left)
    )
    return left.lower().replace("left", "right") == right.lower() or right in following


def _first_camera_infos(bag: Bag, topics: Sequence[str], has_poses: bool) -> list[Record]:
    """Each camera's first that holds a calibration; none unless both have one."""
    infos = {}
    for topic in topics:
        # The second place is that of RealSense's recordings.
        places = ("camera_info", "info/camera_info")
        nearby = (str(parent / p) for parent in PurePosixPath(topic).parents for p in places)
        name = next((name for name in nearby if name in bag.topics), None)
        if name and bag.topics[name].kind == CAMERA_INFO:
            records = islice(bag.records([name]), _MESSAGES_SAMPLED)
            infos[name] = next((r for r in records if is_calibrated(r.message, has_poses)), None)
    found = list(filter(None, infos.values()))
    return found if len(found) == 2 else []


def _realsense_transforms(bag: Bag, topics: Sequence[str]) -> list[Any]:
    """The cameras' poses, in a recording of RealSense's viewer or SDK; else none.

    Beside STREAM/image/data it has STREAM/tf/N, where N numbers the common frame of reference.
    """
    streams = [topic.removesuffix("/image/data") + "/tf/" for topic in topics]
    poses = [name for name, topic in bag.topics.items() if topic.kind == TRANSFORM]
    for number in (name.removeprefix(streams[0]) for name in poses):
        if all(stream + number in poses for stream in streams):
            return [next(bag.records([stream + number])).message for stream in streams]
    return []
