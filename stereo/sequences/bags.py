"""The frames of a ROS 1 bag, or of ROS 2's SQLite and MCAP ones. No ROS is needed.

Only the few standard types that cameras use are read, by their standard definitions. The
definitions that a bag carries are never parsed, so no other topic can make it unreadable.
"""

import logging
import re
import shutil
import sqlite3
import sys
import tempfile
import weakref
from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import chain, islice, pairwise, permutations
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
import yaml

from stereo.errors import DependencyError, InputError, StereoError
from stereo.io.files import exists, read_bytes, read_text, reporting_write_errors
from stereo.sequences.frames import (
    SIMULTANEOUS,
    DriftWatch,
    Frame,
    Synchronizer,
    check_synchronised,
    frame_period,
)
from stereo.sequences.ros_messages import CameraInfos, decode_message, is_calibrated, nanoseconds

BAG_SUFFIXES = ".bag", ".db3", ".mcap"
IMAGES = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
CAMERA_INFO, TRANSFORM = "sensor_msgs/msg/CameraInfo", "geometry_msgs/msg/Transform"

_ZSTD_SIGNATURE = b"\x28\xb5\x2f\xfd"  # No message of ROS 2 starts so: its first byte is 0.

_log = logging.getLogger(__name__)

_QUEUE_SIZE = 32  # By so many images one camera may be recorded ahead of the other.
_MESSAGES_SAMPLED = 200  # From the start, to learn the cameras' rate and timing.
_RECTIFIED = re.compile(r"(?<![a-z])rect(?:ified)?(?![a-z])", re.IGNORECASE)


class Topic(NamedTuple):
    kind: str
    messages: int


class Record(NamedTuple):
    topic: str
    stamp: int
    """Nanoseconds: the header's, or if a driver leaves that empty, the time of recording."""
    message: Any

    @property
    def seconds(self) -> float:
        return self.stamp / 1e9


class _Connection(NamedTuple):
    """A topic in one file, with the field names of rosbags."""

    id: int
    topic: str
    msgtype: str
    msgcount: int


class Bag:
    def __init__(self, path: Path) -> None:
        """`path` is a file, or ROS 2's folder."""
        self.path = path.parent if path.name == "metadata.yaml" else path
        try:
            from rosbags.typesys import Stores, get_typestore
        except ImportError as error:
            raise DependencyError(
                "Reading a bag needs rosbags, of the extra `bags`. Run: pip install rosbags"
            ) from error
        self._open_files = ExitStack()
        weakref.finalize(self, self._open_files.close)
        with self._reporting_damage():
            self.files = _files_in(self.path) if self.path.is_dir() else [self.path]
            # Once, since opening reads the whole index, and unpacks a file that is compressed.
            self._readers = [self._open(file) for file in self.files]
        self._is_ros1 = self.files[0].suffix.lower() == ".bag"
        self._types = get_typestore(Stores.ROS1_NOETIC if self._is_ros1 else Stores.ROS2_HUMBLE)

        counts = Counter[tuple[str, str]]()
        for connection in (c for reader in self._readers for c in reader.connections):
            if connection.msgtype in (*IMAGES, CAMERA_INFO, TRANSFORM):
                counts[connection.topic, connection.msgtype] += connection.msgcount
        self.topics = {name: Topic(kind, n) for (name, kind), n in sorted(counts.items()) if n}

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """One at a time, in the order of recording."""
        wanted = {(name, self.topics[name].kind) for name in topics}
        with self._reporting_damage():
            for reader in self._readers:
                connections = [c for c in reader.connections if (c.topic, c.msgtype) in wanted]
                for connection, recorded, data in (
                    reader.messages(connections) if connections else ()
                ):
                    message = self._deserialize(data, connection.msgtype)
                    stamp = nanoseconds(message) if hasattr(message, "header") else 0
                    yield Record(connection.topic, stamp or recorded, message)

    def _deserialize(self, data: bytes, kind: str) -> Any:
        if self._is_ros1:
            # Unlike `deserialize_ros1`, this allows bytes after the message. RealSense's
            # recordings have 4 after each image, for the unit of its depth.
            definition = self._types.get_msgdef(kind)
            return definition.deserialize_ros1(data, 0, definition.cls, self._types)[0]
        if data[:4] == _ZSTD_SIGNATURE:
            data = _zstd().decompress(data)
        return self._types.deserialize_cdr(data, kind)

    def _open(self, path: Path) -> Any:
        from rosbags import rosbag1, rosbag2

        read_bytes(path, limit=1)  # For the usual messages.
        if path.suffix == ".zstd":
            path = self._unpacked(path)
        if (suffix := path.suffix.lower()) not in BAG_SUFFIXES:
            raise InputError(f"{path} is no bag. Name a .bag, .db3 or .mcap file, or a folder.")
        if suffix == ".db3":
            return self._open_files.enter_context(closing(_SqliteReader(path)))
        reader: Any = (rosbag1 if suffix == ".bag" else rosbag2).Reader(path)
        if suffix == ".mcap":
            reader.storage.schemas = _SchemasWithoutDefinitions()
        return self._open_files.enter_context(reader)

    def _unpacked(self, path: Path) -> Path:
        copy = Path(self._open_files.enter_context(tempfile.TemporaryDirectory()), path.stem)
        with _zstd().open(path) as packed, reporting_write_errors(copy), copy.open("wb") as file:
            shutil.copyfileobj(packed, file)
        return copy

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except (StereoError, ImportError, MemoryError):
            raise
        except Exception as error:  # Damage surfaces from the storage libraries as any type.
            raise InputError(
                f"{self.path} is truncated or damaged ({str(error).rstrip('.')[:200]}). Copy it "
                "again, or mend it with `rosbag reindex`, `ros2 bag reindex` or `mcap recover`."
            ) from error


def _files_in(folder: Path) -> list[Path]:
    """Those of a ROS 2 bag, in order. All else that its metadata says, the files say too."""
    if not exists(metadata := folder / "metadata.yaml"):
        raise InputError(
            f"{folder} has no metadata.yaml, so it is no ROS 2 bag. Name one .bag, "
            ".db3 or .mcap file, or run `ros2 bag reindex` on the folder."
        )
    names = yaml.safe_load(read_text(metadata))["rosbag2_bagfile_information"][
        "relative_file_paths"
    ]
    if not names:
        raise InputError(f"{metadata} lists no files. Name one .db3 or .mcap file.")
    # Early versions put the folder's name first, with either kind of slash.
    return [folder / PureWindowsPath(name).name for name in names]


class _SchemasWithoutDefinitions(dict[int, Any]):
    """rosbags refuses an MCAP file for one type whose definition has an unknown encoding."""

    def __setitem__(self, key: int, schema: Any) -> None:
        super().__setitem__(key, schema._replace(encoding="ros2msg", data=""))


class _SqliteReader:
    """In place of that of rosbags, which refuses a file for one type without a definition."""

    def __init__(self, path: Path) -> None:
        # A recorder that was killed leaves its last messages in a log, which `immutable` skips.
        log = path.with_name(f"{path.name}-wal")
        has_log = exists(log) and log.stat().st_size > 0
        address = f"{path.absolute().as_uri()}?{'mode=ro' if has_log else 'immutable=1'}"
        self._database = sqlite3.connect(address, uri=True, check_same_thread=False)
        self.close = self._database.close
        topics = self._database.execute(
            "SELECT topics.id, name, type, count(*) FROM messages "
            "JOIN topics ON topics.id = topic_id GROUP BY topic_id"
        )
        self.connections = [_Connection(*row) for row in topics]

    def messages(self, connections: list[_Connection]) -> Iterator[tuple[_Connection, int, bytes]]:
        by_id = {connection.id: connection for connection in connections}
        rows = self._database.execute(
            "SELECT topic_id, timestamp, data FROM messages "
            f"WHERE topic_id IN ({', '.join('?' * len(by_id))}) ORDER BY timestamp",
            list(by_id),
        )
        return ((by_id[topic], recorded, data) for topic, recorded, data in rows)


def _zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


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
