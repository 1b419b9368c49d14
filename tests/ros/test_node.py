"""Over real DDS, held to this machine. The command runs in a second process."""

import os
import re
import signal
import subprocess
import sys
import time
from array import array
from contextlib import contextmanager
from dataclasses import asdict
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

from tests.commands import refusal, succeed
from tests.conftest import REPOSITORY
from tests.sequences.rig import FOCAL, HEIGHT, WIDTH, camera_info, image, wall

rclpy = pytest.importorskip("rclpy", reason="needs ROS 2, or the extra `ros-test`")
pytest.importorskip("stereo_msgs", reason="needs ROS 2's stereo_msgs")

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus  # noqa: E402
from rcl_interfaces.srv import SetParameters  # noqa: E402
from rclpy.executors import SingleThreadedExecutor  # noqa: E402
from rclpy.qos import qos_profile_sensor_data  # noqa: E402
from sensor_msgs.msg import CameraInfo, CompressedImage, Image  # noqa: E402

from stereo.io.images import encode_image  # noqa: E402
from stereo.ros.messages import TOPICS, Messages  # noqa: E402
from stereo.ros.node import StereoNode  # noqa: E402
from stereo.ros.parameters import Parameters  # noqa: E402
from stereo.sequences.ros_messages import decode_message  # noqa: E402

PATIENCE = 120
SECONDS = count(1)


class Robot:
    """Publishes a camera's topics with best effort, and keeps what it subscribes to."""

    def __init__(self, context):
        self.context, self.namespace = context, f"/test_{os.getpid()}_{next(SECONDS)}"
        self.node = rclpy.create_node("robot", namespace=self.namespace, context=context)
        self.executor = SingleThreadedExecutor(context=context)
        self.executor.add_node(self.node)
        self.received, self._publishers = {}, {}

    def subscribe(self, topic, name=None):
        def keep(message):
            self.received.setdefault(message.header.stamp.sec, {})[topic] = message

        self.node.create_subscription(TOPICS[topic], name or topic, keep, 10)

    def send(self, shift, name="image_rect", lag=0, spoil=None, **camera):
        """One pair, with the seconds that are returned as its stamp."""
        seconds = self.last_stamp = next(SECONDS)
        for index, (side, view) in enumerate(zip(("left", "right"), wall(shift), strict=True)):
            picture = Image(**image(view) | {"data": array("B", view.tobytes())} | (spoil or {}))
            if name.endswith("compressed"):
                picture = CompressedImage(format="png", data=array("B", encode_image(".png", view)))
            fields = camera_info(index, **camera)
            info = CameraInfo(**fields | {"d": fields["d"].tolist()})
            for topic, message in ((f"{side}/camera_info", info), (f"{side}/{name}", picture)):
                message.header.frame_id = f"{side}_optical"
                message.header.stamp.sec, message.header.stamp.nanosec = seconds, 7 + lag * index
                if topic not in self._publishers:
                    self._publishers[topic] = self.node.create_publisher(
                        type(message), topic, qos_profile_sensor_data
                    )
                self._publishers[topic].publish(message)
        return seconds

    def spin(self, seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self.executor.spin_once(0.01)

    def answers(self, topics, *scene, step=lambda: None, **camera):
        """Send a scene again and again, until one of its frames is answered on so many topics."""
        stamps, deadline = [], time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            stamps.append(self.send(*scene, **camera))
            self.spin(0.05)
            step()
            for stamp in stamps:
                if len(self.received.get(stamp, ())) == topics:
                    return self.received[stamp]
        raise TimeoutError

    def set_parameter(self, name, value):
        client = self.node.create_client(SetParameters, "stereo/set_parameters")
        assert client.wait_for_service(PATIENCE)
        parameter = rclpy.Parameter(name, value=value).to_parameter_msg()
        future = client.call_async(SetParameters.Request(parameters=[parameter]))
        self.executor.spin_until_future_complete(future, PATIENCE)
        return future.result().results[0]


@pytest.fixture(autouse=True)
def _on_this_machine_only(monkeypatch, tmp_path):
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
    monkeypatch.setenv("ROS_LOCALHOST_ONLY", "1")  # The same, up to Humble.
    monkeypatch.setenv("ROS_DOMAIN_ID", str(30 + os.getpid() % 60))
    monkeypatch.setenv("ROS_LOG_DIR", str(tmp_path))


@pytest.fixture
def robot():
    context = rclpy.Context()
    context.init(args=[])
    robot = Robot(context)
    yield robot
    for node in robot.executor.get_nodes():
        node.destroy_node()
    context.shutdown()


@contextmanager
def command(*words):
    """Yield the process, and end it with Ctrl-C."""
    words = sys.executable, "-m", "stereo", "ros", "--ros-args", *words
    with subprocess.Popen(words, cwd=REPOSITORY, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            process.notes = process.communicate(timeout=PATIENCE)[1]
            print(process.notes)


def node_beside(robot, *words):
    """The node in this process, to be stepped by hand."""
    words = ["--ros-args", "-p", "method:=census", *words]
    node = rclpy.create_node(
        "stereo", namespace=robot.namespace, context=robot.context, cli_args=words
    )
    robot.executor.add_node(node)
    return StereoNode(node)


def pixels(message):
    assert (message.encoding, message.step) == ("32FC1", 4 * message.width)
    return np.frombuffer(message.data, "<f4").reshape(message.height, message.width)


def distances(answer):
    """As the disparity, the depth and the cloud give it."""
    disparity = answer["disparity"]
    values = pixels(disparity.image)
    by_disparity = disparity.f * disparity.t / values[values >= disparity.min_disparity]
    points = np.frombuffer(answer["points2"].data, "<f4").reshape(HEIGHT, WIDTH, 4)
    depths = pixels(answer["depth"])
    assert len(by_disparity) == np.isfinite(depths).sum() > depths.size / 2
    return [np.nanmedian(z) for z in (by_disparity, depths, points[..., 2])]


def test_a_wall_arrives_at_its_distance_through_bad_frames_and_changes(robot):
    for topic in ("disparity", "depth", "confidence", "points2"):
        robot.subscribe(topic, "cloud" if topic == "points2" else None)
    options = "-r", f"__ns:={robot.namespace}", "-r", "points2:=cloud", "-p", "method:=census"
    options += "-p", "P1:=200.0", "-p", "use_sim_time:=false"
    with command(*options, "-p", "min_disparity:=2", "-p", "disparity_range:=32") as process:
        is_alive = lambda: process.poll() is None or pytest.fail("it has ended")  # noqa: E731
        answer = robot.answers(4, 8, step=is_alive, distortion=0.4)
        assert distances(answer) == pytest.approx([2.5] * 3, rel=0.01)
        assert (answer["disparity"].min_disparity, answer["disparity"].max_disparity) == (2, 33)
        for message in (*answer.values(), answer["disparity"].image):
            assert (message.header.frame_id, message.header.stamp.nanosec) == ("left_optical", 7)
        assert 0 < np.median(pixels(answer["confidence"])) <= 1

        cloud = answer["points2"]
        assert [(f.name, f.offset) for f in cloud.fields] == list(
            zip(("x", "y", "z", "rgb"), (0, 4, 8, 12), strict=True)
        )
        point = bytes(cloud.data)[10 * cloud.row_step + 100 * cloud.point_step :][:16]
        expected = np.array([100 - WIDTH / 2, 10 - HEIGHT / 2, FOCAL]) * 2.5 / FOCAL
        assert np.frombuffer(point[:12], "<f4") == pytest.approx(expected, rel=0.03)
        assert list(point[12:15]) == list(wall(8)[0][10, 100, ::-1])  # Not rectified twice.

        robot.send(8, spoil={"height": 500})
        robot.spin(0.1)
        answer = robot.answers(4, 8, step=is_alive, baseline=0.2, doffs=2.0)
        assert distances(answer) == pytest.approx([4] * 3, rel=0.01)

        assert "must be from 0" in robot.set_parameter("disparity_range", -1).reason
        assert "Set one to 0" in robot.set_parameter("min_depth", 1.0).reason
        assert np.isneginf(pixels(robot.answers(4, 48, step=is_alive)["depth"])).mean() > 0.9
        assert robot.set_parameter("disparity_range", 48).successful
        assert robot.answers(4, 40, step=is_alive)["disparity"].max_disparity == 49
    assert process.returncode == 0
    assert "Traceback" not in process.notes
    assert process.notes.count("something is too near") == 1
    assert re.search(r"Give disparity_range:=\d+", process.notes)
    assert "It can see as near as 0.606 m." in process.notes
    assert "Ignoring P1. " in process.notes
    assert "ROS calibration" not in process.notes  # Those notes are of `stereo predict`'s options.


def test_only_the_newest_frame_is_matched_and_only_for_subscribers(robot, monkeypatch):
    matched = []
    monkeypatch.setattr(Messages, "points2", lambda _: pytest.fail("nobody wants the cloud"))
    match = StereoNode._match
    monkeypatch.setattr(StereoNode, "_match", lambda *a: matched.append(a[1]) or match(*a))
    node = node_beside(robot)
    for _ in range(3):
        robot.send(8)
        robot.spin(0.05)
        node.step()
    assert not matched

    robot.subscribe("depth")
    robot.answers(1, 8, step=node.step)
    matched.clear()
    stamps = [robot.send(8) for _ in range(3)]
    robot.spin(0.5)
    node.step()
    node.step()
    assert [pair.images[0].header.stamp.sec for pair in matched] == stamps[-1:]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"spoil": {"height": 500}}, "The left image states 128 x 500"),
        ({"spoil": {"width": 64}}, "but these are 64 x 48"),
        ({"baseline": 0.0}, "right/camera_info"),
        ({"baseline": np.nan}, "has 'nan'"),
    ],
)
def test_a_bad_frame_is_named_and_costs_only_itself(robot, fault, message):
    robot.subscribe("depth")
    node, errors = node_beside(robot), []
    node._log = SimpleNamespace(info=print, error=lambda text, **_: errors.append(text))
    robot.answers(1, 8, step=node.step)
    stamp = robot.send(8, **fault)
    robot.spin(0.2)
    node.step()
    assert np.nanmedian(pixels(robot.answers(1, 5, step=node.step)["depth"])) == pytest.approx(
        4, 0.01
    )
    assert stamp not in robot.received
    assert message in errors[0]
    assert "--" not in errors[0]


def test_by_default_it_sees_near_and_min_depth_narrows_the_range(robot):
    robot.subscribe("disparity")
    for words, shift, end in (((), 42, 63), (("-p", "min_depth:=1"), 20, 23)):
        node = node_beside(robot, *words)
        robot.answers(1, 4, step=node.step)
        disparity = robot.answers(1, shift, step=node.step)["disparity"]
        assert np.median(pixels(disparity.image)[:, shift:]) == pytest.approx(shift, abs=0.1)
        assert disparity.max_disparity == end


def test_diagnostics_tell_of_a_fault_and_of_its_end(robot):
    node, states = node_beside(robot, "-p", "disparity_range:=16"), []

    def keep(message):
        states.extend(s for s in message.status if s.hardware_id == robot.namespace)

    robot.node.create_subscription(DiagnosticArray, "/diagnostics", keep, 10)
    black = {"data": array("B", bytes(3 * WIDTH * HEIGHT))}
    for level, words, shift, spoil in (
        (DiagnosticStatus.OK, "No fault", 8, None),
        (DiagnosticStatus.ERROR, "same image", 0, None),
        (DiagnosticStatus.WARN, "too near", 24, None),
        (DiagnosticStatus.ERROR, "no depth", 8, black),
        (DiagnosticStatus.OK, "No fault", 8, None),
    ):
        deadline = time.monotonic() + PATIENCE
        while not (states and states[-1].level == level) and time.monotonic() < deadline:
            robot.send(shift, spoil=spoil)
            robot.spin(0.05)
            node.step()
        assert words in states[-1].message


def test_raw_images_come_back_rectified_with_the_camera_of_the_depth(robot):
    for topic in ("image_rect", "camera_info", "points2", "depth_uncertainty"):
        robot.subscribe(topic)
    node = node_beside(robot)
    answer = robot.answers(4, 8, "image_raw", step=node.step, distortion=0.4)
    info, view = answer["camera_info"], decode_message(answer["image_rect"], "")
    assert view.shape == (info.height, info.width, 3)
    assert not any(info.d)
    assert not view[:, -1].any()  # Undistorted, the raw image does not reach there.
    points = np.frombuffer(answer["points2"].data, "<f4").reshape(HEIGHT, WIDTH, 4)
    u, v, w = info.p.reshape(3, 4) @ [*points[10, 100, :3], 1]
    assert (u / w, v / w) == pytest.approx((100, 10), abs=1e-3)
    assert list(points[10, 100, 3:].tobytes()[2::-1]) == list(view[10, 100])
    assert np.isnan(pixels(answer["depth_uncertainty"])).all()  # census has no estimate.


def test_the_default_method_gives_an_uncertainty_wherever_there_is_a_depth(robot):
    for topic in ("depth", "depth_uncertainty"):
        robot.subscribe(topic)
    node = node_beside(robot, "-p", "method:=learned", "-p", "preset:=fast")
    answer = robot.answers(2, 8, step=node.step)
    depth, sigma = pixels(answer["depth"]), pixels(answer["depth_uncertainty"])
    np.testing.assert_array_equal(np.isfinite(sigma), np.isfinite(depth))
    assert 0 < np.nanmedian(sigma / depth) < 0.05


def test_the_cloud_takes_its_colours_from_image_rect_color(robot):
    robot.subscribe("points2")
    node, blue = node_beside(robot), np.full((HEIGHT, WIDTH, 3), (1, 2, 250), np.uint8)
    publisher = robot.node.create_publisher(Image, "left/image_rect_color", 5)

    def send_colours_and_step():
        message = Image(**image(blue) | {"data": array("B", blue.tobytes())})
        message.header.stamp.sec, message.header.stamp.nanosec = robot.last_stamp, 7
        publisher.publish(message)
        robot.spin(0.05)
        node.step()

    for _ in range(3):
        cloud = robot.answers(1, 8, step=send_colours_and_step)["points2"]
    assert list(cloud.data[12:15]) == [250, 2, 1]


def test_qos_overrides_are_honoured(robot):
    overrides = {"depth.publisher": "best_effort", "left/image_rect.subscription": "reliable"}
    names = (f"qos_overrides.{robot.namespace}/{k}.reliability:={v}" for k, v in overrides.items())
    node_beside(robot, *(word for name in names for word in ("-p", name)))
    robot.spin(0.3)
    (publisher,) = robot.node.get_publishers_info_by_topic(f"{robot.namespace}/depth")
    (reader,) = robot.node.get_subscriptions_info_by_topic(f"{robot.namespace}/left/image_rect")
    assert publisher.qos_profile.reliability.name == "BEST_EFFORT"
    assert reader.qos_profile.reliability.name == "RELIABLE"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (
            "Too near. Give --disp-max 72, or leave it out.",
            "Too near. Give disparity_range:=70, or leave it out.",
        ),
        ("Near. Give --min-depth 0.27m, or not.", "Near. Give min_depth:=0.27, or not."),
        ("Low. Correct it with --row-offset -1.25.", "Low. Correct it with row_offset:=-1.25."),
        ("Off. Calibrate again. --self-rectify repairs it.", "Off. Calibrate again."),
        ("It has one camera: repeat --calib.", "It has one camera."),
    ],
)
def test_messages_name_parameters_and_no_options(message, expected):
    assert Parameters(min_disparity=2).reword(message) == expected


def test_raw_compressed_images_of_remapped_topics_with_stamps_that_differ(robot):
    robot.subscribe("depth")
    remapped = [w for s in ("left", "right") for w in ("-r", f"{s}/image_raw:={s}/picture")]
    node = node_beside(
        robot, *remapped, "-p", "image_transport:=compressed", "-p", "approximate_sync:=true"
    )
    answer = robot.answers(1, 8, "picture/compressed", step=node.step, lag=10**6, distortion=0.4)
    depth = pixels(answer["depth"])
    assert np.nanmedian(depth) == pytest.approx(2.5, rel=0.03)
    assert np.isnan(depth[:, -1]).all()  # Undistorted, the raw image does not reach there.


def test_a_node_that_gets_no_pairs_says_why(robot, monkeypatch):
    def hears(words, send):
        deadline = time.monotonic() + PATIENCE
        while not any(words in text for text in said):
            assert time.monotonic() < deadline, said
            send()
            robot.spin(0.05)
            node.step()

    def keep(message):
        said.extend(s.message for s in message.status if s.hardware_id == robot.namespace)

    said = []
    monkeypatch.setattr("stereo.ros.subscriber._SECONDS_BETWEEN_COMPLAINTS", 0.5)
    monkeypatch.setattr("stereo.ros.node._SECONDS_TILL_STALE", 0)
    logger = type(robot.node.get_logger())
    monkeypatch.setattr(logger, "warning", lambda _, text: said.append(text))
    robot.subscribe("depth")
    robot.node.create_subscription(DiagnosticArray, "/diagnostics", keep, 10)
    node = node_beside(robot)
    hears(f"Waiting for images on {robot.namespace}/left/image_rect", lambda: None)
    hears("No pair of images arrives.", lambda: None)
    hears("no stamps pair up. Set approximate_sync", lambda: robot.send(8, lag=10**6))
    assert not robot.received


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--method", "census"], "as in --ros-args -p"),
        (["--ros-args", "-p", "disparity_range"], "ROS does not start"),
        (["--ros-args", "-p", "disparity_range:=wide"], "disparity_range takes"),
        (["--ros-args", "-p", "method:=magic"], "magic"),
        (["--ros-args", "-p", "model:=absent.onnx"], "Cannot read absent.onnx"),
        (
            ["--ros-args", "-p", "qos_overrides./depth.publisher.reliability:=shaky"],
            "qos_overrides",
        ),
        (["--ros-args", "-p", "weights:=absent.safetensors"], "Cannot read absent"),
    ],
)
def test_a_wrong_argument_is_named(words, message):
    assert message in refusal("ros", *words)


def test_the_help_lists_every_topic_and_parameter():
    text = succeed("ros", "--help").stdout
    for topic, kind in TOPICS.items():
        assert re.search(rf"{topic} +\w+/{kind.__name__}\b", text)
    stated = dict(re.findall(r"^  (\w+):=(\S*)", text, re.M))
    defaults = {name: str(value).lower() for name, value in asdict(Parameters()).items()}
    assert stated == defaults
