import re
import shutil
import sqlite3
import sys
import tracemalloc
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from stereo import read_disparity
from stereo.io.images import encode_image, read_image
from stereo.sequences.bags import BagFrames
from tests.commands import refusal, stereo, succeed
from tests.sequences.rig import BY_HAND, QUICK, camera_info, image, wall

rosbag1 = pytest.importorskip("rosbags.rosbag1", reason="needs the extra `bags`")
rosbag2 = pytest.importorskip("rosbags.rosbag2")
typesys = pytest.importorskip("rosbags.typesys")

START = 1_700_000_000 * 10**9
SHIFTS = 5, 8, 10


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@cache
def typestore(is_ros1):
    return typesys.get_typestore(typesys.Stores["ROS1_NOETIC" if is_ros1 else "ROS2_HUMBLE"])


KINDS = {
    "p": "sensor_msgs/msg/CameraInfo",
    "format": "sensor_msgs/msg/CompressedImage",
    "encoding": "sensor_msgs/msg/Image",
    "translation": "geometry_msgs/msg/Transform",
}


def write_bag(name, entries, *, foreign=None, tail=b"", compression=None):
    """Each entry is a topic, the milliseconds of its stamp, and the message's fields.

    `foreign` is the type and the definition of one more topic. `tail` follows each image.
    """
    is_ros1, store = name.endswith(".bag"), typestore(name.endswith(".bag"))
    plugin = rosbag2.StoragePlugin["MCAP" if "mcap" in name else "SQLITE3"]
    writer = (
        rosbag1.Writer(name) if is_ros1 else rosbag2.Writer(name, version=8, storage_plugin=plugin)
    )
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    serialize, connections = store.serialize_ros1 if is_ros1 else store.serialize_cdr, {}
    with writer:
        if foreign:
            digest = {"md5sum": "5a" * 16} if is_ros1 else {"rihs01": "RIHS01_" + "5a" * 32}
            kind = foreign[0].replace("/srv/", "/msg/") if is_ros1 else foreign[0]
            line = writer.add_connection("/other", kind, msgdef=foreign[1], **digest)
            writer.write(line, START, bytes([0, 1, 0, 0, 7, 0, 0, 0]))
        for index, (topic, ms, fields) in enumerate(entries):
            kind = next(kind for field, kind in KINDS.items() if field in fields)
            if "translation" not in fields:
                time = store.types["builtin_interfaces/msg/Time"](
                    *divmod(START + ms * 10**6, 10**9)
                )
                header = store.types["std_msgs/msg/Header"](*[0] * is_ros1, time, "camera")
                fields = fields | {"header": header}
            if "p" in fields:
                fields = {k.upper() if is_ros1 and len(k) == 1 else k: v for k, v in fields.items()}
                fields["roi"] = store.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            data = bytes(serialize(store.types[kind](**fields), kind))
            writer.write(connections[topic], START + index, data + tail * ("encoding" in fields))
    return name


def recording(name="image_rect", sides=("left", "right"), encode=image, lag=0, **camera):
    for index, shift in enumerate(SHIFTS):
        for side, view in enumerate(wall(shift)):
            ms = 50 * index + lag * side
            yield f"/rig/{sides[side]}/{name}", ms, encode(view)
            yield f"/rig/{sides[side]}/camera_info", ms, camera_info(side, **camera)


def compressed(view):
    return {"format": "png", "data": np.frombuffer(encode_image(".png", view), np.uint8)}


def depths(folder="z"):
    """The median of each map, by the milliseconds of its frame."""
    maps = {(int(p.stem) - START) // 10**6: read_disparity(p) for p in Path(folder).glob("*.tif")}
    return {ms: pytest.approx(np.nanmedian(depth), rel=0.02) for ms, depth in maps.items()}


def predict(bag, *options):
    return "predict", "--bag", bag, *QUICK, "--depth", "z", *options


@pytest.mark.parametrize(
    ("name", "given", "options"),
    [
        ("run.bag", "run.bag", {"sides": ("cam0", "cam1"), "lag": 3}),
        ("sqlite", "sqlite", {"name": "image_rect/compressed", "encode": compressed}),
        ("sqlite", "sqlite/sqlite.db3", {"sides": ("infra1", "infra2"), "name": "image_rect_raw"}),
        ("mcap", "mcap/mcap.mcap", {}),
    ],
)
def test_each_kind_of_bag_gives_metres_and_resumes(name, given, options):
    write_bag(name, recording(**options))
    succeed(*predict(given, "--drop-doubtful"))
    assert depths() == {0: 4, 50: 2.5, 100: 2}
    next(Path("z").glob("*.tif")).unlink()
    assert "Kept 2 of 3" in succeed(*predict(given, "--drop-doubtful")).stderr


def test_a_bag_without_definitions_of_its_types():
    write_bag("humble", recording())
    with closing(sqlite3.connect("humble/humble.db3")) as database:
        database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version=3")
    succeed(*predict("humble/humble.db3"))
    assert depths() == {0: 4, 50: 2.5, 100: 2}


@pytest.mark.parametrize("name", ["image_raw", "image_rect_color"])
def test_only_raw_images_are_rectified(name):
    succeed(
        *predict(write_bag("run.bag", recording(name, distortion=0.4)), "--rectified-left", "l")
    )
    left = read_image(f"l/{START}.png")
    assert np.array_equal(left[..., :3], wall(0)[0]) == (name != "image_raw")


def test_binned_images_scale_the_calibration():
    def doubled(info):
        scaled = {n: info[n].reshape(3, -1) * [[2], [2], [1]] for n in "kp"}
        sizes = {"width": 2 * info["width"], "height": 2 * info["height"]}
        return (
            info
            | sizes
            | {"binning_x": 2, "binning_y": 2}
            | {n: m.ravel() for n, m in scaled.items()}
        )

    entries = ((t, ms, doubled(f) if "p" in f else f) for t, ms, f in recording())
    succeed(*predict(write_bag("run.bag", entries)))
    assert depths() == {0: 4, 50: 2.5, 100: 2}


def test_ambiguous_topics_are_listed_and_can_be_named():
    write_bag("run.bag", [*recording(), *recording("image_raw")])
    message = refusal(*predict("run.bag"))
    assert "has 2 pairs of topics" in message
    assert "/rig/left/image_rect (3)" in message
    assert "/rig/right/image_raw (3)" in message
    topics = "--left", "/rig/left/image_raw", "--right", "rig/right/image_raw"
    succeed(*predict("run.bag", *topics))
    assert len(depths()) == 3
    assert "no images in /typo" in refusal(*predict("run.bag", *topics, "--left", "/typo"))


def test_joined_frames_without_camera_info():
    write_bag("run.bag", [("/both", 0, image(np.hstack(wall(8))))])
    command = predict("run.bag", "--side-by-side", "/both")
    assert "has no calibrated camera_info" in refusal(*command)
    succeed(*command, *BY_HAND)
    assert depths() == {0: 2.5}


def test_cameras_without_a_projection_give_disparity_but_no_depth():
    entries = ((t, ms, f | {"p": np.zeros(12)} if "p" in f else f) for t, ms, f in recording())
    assert "has no calibrated camera_info" in refusal(*predict(write_bag("run.bag", entries)))
    succeed("predict", "--bag", "run.bag", *QUICK, "--out", "maps")


def test_lost_and_bad_images_cost_only_their_frames():
    entries = list(recording(lag=2))
    entries[0][2]["height"] += 1
    del entries[6]
    result = stereo(*predict(write_bag("run.bag", entries)))
    assert "Left out 1 of 5 images" in result.stderr
    assert "Skipped 1 of 2 frames" in result.stderr
    assert depths() == {100: 2}


@pytest.mark.parametrize("name", ["run.bag", "mcap"])
def test_a_late_camera_is_refused_with_its_offset_unless_allowed(name):
    write_bag(name, recording(lag=20))
    for options in ([], ["--sync-tolerance", "5ms"]):
        message = refusal(*predict(name, *options))
        assert "usually differ by 20 ms" in message
        assert "--sync-tolerance 21ms" in message
    succeed(*predict(name, "--sync-tolerance", "21ms"))
    assert depths() == {0: 4, 50: 2.5, 100: 2}


def test_a_driver_that_loads_its_calibration_late():
    zeros = {"k": np.zeros(9), "r": np.zeros(9), "p": np.zeros(12)}
    entries = [
        (topic, ms, fields | zeros if "p" in fields and not ms else fields)
        for topic, ms, fields in recording()
    ]
    Path(write_bag("run.bag", entries)).rename("RUN.BAG")
    succeed(*predict("RUN.BAG"))
    assert depths() == {0: 4, 50: 2.5, 100: 2}


def test_messages_that_a_killed_recorder_left_in_the_log_are_read():
    with closing(sqlite3.connect(f"{write_bag('whole', recording())}/whole.db3")) as database:
        rows = database.execute("SELECT * FROM messages").fetchall()
        database.execute("DELETE FROM messages WHERE id > 4")
        database.commit()
        database.execute("PRAGMA journal_mode=WAL")
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows[4:])
        database.commit()
        shutil.copytree("whole", "killed")
    succeed(*predict("killed"))
    assert depths() == {0: 4, 50: 2.5, 100: 2}


def test_a_clock_that_starts_again_and_a_changed_calibration():
    succeed(*predict(write_bag("run.bag", [*recording(), *recording(baseline=0.2)])))
    maps = sorted(Path("z").glob("*.tif"), key=lambda path: ("-" in path.name, path.name))
    medians = [np.nanmedian(read_disparity(path)) for path in maps]
    assert medians == pytest.approx([4, 2.5, 2, 8, 5, 4], rel=0.02)


@pytest.mark.parametrize("order", ["after", "before", "all first", "only on change"])
def test_each_frame_gets_the_camera_info_of_its_stamp(order):
    images = [entry for entry in recording() if "p" not in entry[2]]
    infos = [
        (f"/rig/{name}/camera_info", ms, camera_info(side, baseline=0.1 if ms < 40 else 0.2))
        for ms in ((0, 40) if order == "only on change" else (0, 50, 100))
        for side, name in enumerate(("left", "right"))
    ]
    entries = [*images, *infos] if order == "after" else [*infos, *images]
    write_bag("run.bag", entries if order == "all first" else sorted(entries, key=lambda e: e[1]))
    succeed(*predict("run.bag"))
    assert depths() == {0: 4, 50: 5, 100: 4}
    succeed(*predict("run.bag", *BY_HAND))
    assert depths() == {0: 4, 50: 2.5, 100: 2}


@pytest.mark.parametrize("name", ["run.bag", "sqlite", "mcap"])
@pytest.mark.parametrize(
    "foreign",
    [
        ("lamp_msgs/srv/Reset_Event", "bool hard\n---\nbool done\n"),
        ("lamp_msgs/msg/Text", "wstring text\n"),
        ("foxglove_msgs/msg/CompressedImage", "# nothing\n"),
    ],
)
def test_another_topic_does_no_harm(name, foreign):
    assert len(list(BagFrames(Path(write_bag(name, recording(), foreign=foreign)), (), 1))) == 3


def test_definitions_in_an_unknown_encoding_do_no_harm():
    """As rosbag2 records a type that it cannot find."""
    with closing(sqlite3.connect(f"{write_bag('sqlite', recording())}/sqlite.db3")) as database:
        database.executescript("UPDATE message_definitions SET encoding = 'unknown'")
    mcap = Path(write_bag("mcap", recording()), "mcap.mcap")
    mcap.write_bytes(mcap.read_bytes().replace(b"ros2msg", b"unknown"))
    assert [len(list(BagFrames(Path(name), (), 1))) for name in ("sqlite", "mcap")] == [3, 3]


@pytest.mark.parametrize("name", ["sqlite", "mcap"])
@pytest.mark.parametrize("compression", ["MESSAGE", "FILE"])
def test_a_compressed_bag_by_its_folder_and_by_its_file(name, compression):
    metadata = Path(write_bag(name, recording(), compression=compression), "metadata.yaml")
    metadata.write_text(
        re.sub("storage_identifier: .*", "storage_identifier: ''", metadata.read_text())
    )
    folder = Path(name).rename("50% #1?.bag")
    for path in (folder, *folder.glob(f"{name}.*")):
        first, *others = BagFrames(path, (), 1)
        assert len(others) == 2
        np.testing.assert_array_equal(first.read(), wall(SHIFTS[0]))


@pytest.mark.parametrize("model", ["Brown Conrady", "Inverse Brown Conrady", "None"])
def test_a_recording_of_the_realsense_viewer(model):
    types, entries = typestore(True).types, []
    zeros = {"r": np.zeros(9), "p": np.zeros(12), "distortion_model": model}
    for number, view, x in zip((1, 2), wall(5), (0.0, -0.05), strict=True):
        stream = f"/device_0/sensor_0/Infrared_{number}"
        pose = {
            "translation": types["geometry_msgs/msg/Vector3"](x, 0.0, 0.0),
            "rotation": types["geometry_msgs/msg/Quaternion"](0.0, 0.0, 0.0, 1.0),
        }
        entries += [
            (f"{stream}/info/camera_info", -9000, camera_info(0) | zeros),
            (f"{stream}/tf/0", 0, pose),
            (f"{stream}/image/data", 0, image(view[..., 0].copy(), "8UC1")),
        ]
    succeed(*predict(write_bag("run.bag", entries, tail=bytes(4))))
    assert depths() == {0: 2}


def test_a_topics_name_says_nothing_about_the_users_own_calibration():
    matrix = camera_info(0)["k"].reshape(3, 3)
    rig = {"K1": matrix, "K2": matrix, "D1": np.zeros(5), "D2": np.zeros(5), "R": np.eye(3)}
    np.savez("c.npz", **rig, T=[-0.2, 0, 0])
    succeed(*predict(write_bag("run.bag", recording()), "--calib", "c.npz", "--calib-unit", "m"))
    assert depths() == {0: 8, 50: 5, 100: 4}


@pytest.mark.parametrize("name", ["run.bag", "sqlite", "mcap"])
def test_memory_does_not_grow_with_the_bag(name):
    """Even if one camera falls silent."""
    big = image(np.zeros((250, 400), np.uint8), "mono8")
    entries = (
        (f"/{s}", 50 * n, big) for n in range(300) for s in ("left", "right")[: 1 + (n < 50)]
    )
    frames = BagFrames(Path(write_bag(name, entries)), (), tolerance=1)
    tracemalloc.start()
    try:
        assert sum(1 for _ in frames) == 50
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 10e6  # Of 35 MB.


def test_what_is_no_whole_bag_is_named(monkeypatch):
    content = Path(write_bag("run.bag", recording())).read_bytes()
    for name in ("cut.bag", "cut.mcap", "cut.db3"):
        Path(name).write_bytes(content[: len(content) // 2])
        assert f"{name} is truncated or damaged" in refusal(*predict(name))
    assert "Cannot read absent.bag" in refusal(*predict("absent.bag"))
    assert "no metadata.yaml" in refusal(*predict("."))
    assert "Give it as --bag" in refusal("predict", "--side-by-side", "run.bag")
    monkeypatch.setitem(sys.modules, "rosbags.typesys", None)
    assert "the extra `bags`" in refusal(*predict("run.bag"))


def test_check_takes_a_bag_with_its_calibration():
    result = succeed("check", "--bag", write_bag("run.bag", recording()))
    assert "baseline 0.1 m" in result.stderr
    assert "about 5 to " in result.stdout
