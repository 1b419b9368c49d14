"""The messages in ROS 1 bags, and in ROS 2's SQLite and MCAP ones. No ROS is needed.

Only the few standard types that cameras use are read, by their standard definitions. The
definitions that a bag carries are never parsed, so no other topic can make it unreadable.
"""

import shutil
import sqlite3
import sys
import tempfile
import weakref
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import yaml

from stereo.errors import DependencyError, InputError, StereoError
from stereo.io.files import exists, read_bytes, read_text, reporting_write_errors
from stereo.sequences.ros_messages import nanoseconds

BAG_SUFFIXES = ".bag", ".db3", ".mcap"
IMAGES = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
CAMERA_INFO, TRANSFORM = "sensor_msgs/msg/CameraInfo", "geometry_msgs/msg/Transform"

_ZSTD_SIGNATURE = b"\x28\xb5\x2f\xfd"  # No message of ROS 2 starts so: its first byte is 0.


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
        has_log = exists(path.with_name(f"{path.name}-wal"))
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
