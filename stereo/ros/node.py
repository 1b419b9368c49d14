"""The node. An executor's thread receives; the main thread matches the newest pair."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import rclpy
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.exceptions import ParameterException
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from stereo._utils.concurrency import stop_requests
from stereo._utils.spelling import as_flags
from stereo.errors import InputError, StereoError
from stereo.matcher import Matcher
from stereo.pipeline import Pipeline
from stereo.result import Status
from stereo.ros.messages import TOPICS, Messages
from stereo.ros.parameters import Parameters
from stereo.ros.subscriber import OVERRIDABLE, SIDES, Pair, PairSubscriber
from stereo.sequences.ros_messages import CameraInfos, decode_message

_SECONDS_BETWEEN_LOOKS = 0.1
_SECONDS_BETWEEN_ERRORS = 5.0
_SECONDS_BETWEEN_DIAGNOSTICS = 1.0
_SECONDS_TILL_STALE = 3.0
_OK, _WARN, _ERROR, _STALE = (bytes([level]) for level in range(4))  # Of a DiagnosticStatus.


class StereoNode(logging.Handler):
    """Matches pairs and publishes their maps. As a handler, it passes our log on to that of ROS."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self._node, self._log = node, node.get_logger()
        self._parameters = _declare_parameters(node)
        with self._in_own_words():
            self._matcher = Matcher(**self._parameters.for_matcher)
        self._pipeline: Pipeline | None = None
        self._set_up_for: object = None
        self._turn = threading.Lock()  # Parameters change between frames.
        try:
            self._publishers = {
                topic: node.create_publisher(kind, topic, 1, qos_overriding_options=OVERRIDABLE)
                for topic, kind in TOPICS.items()
            }
            self._subscriber = PairSubscriber(node, self._parameters)
        except (RuntimeError, ParameterException) as error:
            raise InputError(f"Check qos_overrides: {error}") from error
        self._diagnostics = _Diagnostics(node)
        # ROS passes over these in silence, be they mistyped or for stereo_image_proc's matchers.
        if unknown := [name for name in node._parameter_overrides if not node.has_parameter(name)]:
            self._log.warning(
                f"Ignoring {', '.join(unknown)}. `stereo ros --help` lists the parameters."
            )
        node.add_on_set_parameters_callback(self._set_parameters)
        self._log.info(f"Matching with {self._matcher.describe()}.")

    def emit(self, record: logging.LogRecord) -> None:
        text = self._parameters.reword(record.getMessage())
        if record.levelno >= logging.WARNING:
            self._log.warning(text)
        elif not record.name.startswith("stereo.geometry"):  # The node logs its camera itself.
            self._log.info(text)

    def step(self) -> None:
        """Publish the newest pair, if one comes soon. A fault costs only its frame."""
        pair = self._subscriber.take(_SECONDS_BETWEEN_LOOKS)
        wanted = {t: p for t, p in self._publishers.items() if p.get_subscription_count()}
        if not (pair and (wanted or self._diagnostics.is_wanted)):
            self._diagnostics.idle()
            return
        try:
            with self._turn, self._in_own_words():
                messages = self._match(pair)
            for topic, publisher in wanted.items():
                publisher.publish(getattr(messages, topic)())
        except StereoError as error:
            text = f"Skipped a frame. {error}"
            self._log.error(text, throttle_duration_sec=_SECONDS_BETWEEN_ERRORS)
            self._diagnostics.report(_ERROR, [text])
            return
        result = messages.frame.result
        level = _WARN if result.warnings else _OK
        if result.warnings and (result.status == Status.NO_DATA.value).all():
            level = _ERROR
        self._diagnostics.report(level, [self._parameters.reword(each) for each in result.warnings])

    def _match(self, pair: Pair) -> Messages:
        left, right = map(decode_message, pair.images, (f"The {side} image" for side in SIDES))
        pipeline = self._pipeline_for(pair, left)
        frame = pipeline.match_owned(*pipeline.rectify(left, right))
        colours = frame.left
        if pair.colours and self._publishers["points2"].get_subscription_count():
            given = decode_message(pair.colours, "The left image_rect_color")
            colours = given if given.shape[:2] == colours.shape[:2] else colours
        assert frame.calibration
        header, for_cloud = pair.images[0].header, self._parameters.for_cloud
        return Messages(frame, frame.calibration, header, for_cloud, left.ndim == 2, colours)

    def _pipeline_for(self, pair: Pair, image: np.ndarray) -> Pipeline:
        topics = [self._node.resolve_topic_name(f"{side}/camera_info") for side in SIDES]
        infos = CameraInfos.of(pair.infos, topics, pair.is_rectified)
        needs = infos, image.shape[:2], self._matcher
        if not self._pipeline or needs != self._set_up_for:
            camera, min_depth = infos.calibration(image), self._parameters.min_depth or None
            self._pipeline = Pipeline(camera, self._matcher, min_depth=min_depth)
            self._set_up_for = needs
            self._log.info(f"{'Rectified' if pair.is_rectified else 'Raw'} images, for {camera}.")
        return self._pipeline

    def _set_parameters(self, changes: Sequence[Any]) -> SetParametersResult:
        try:
            parameters = self._parameters.changed({change.name: change.value for change in changes})
            with self._turn, self._in_own_words():
                self._parameters, self._matcher = parameters, Matcher(**parameters.for_matcher)
        except StereoError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    @contextmanager
    def _in_own_words(self) -> Iterator[None]:
        """Errors name the node's parameters, as the messages that pass `emit` do."""
        try:
            with as_flags():
                yield
        except StereoError as error:
            raise type(error)(self._parameters.reword(str(error))) from error


def _declare_parameters(node: Node) -> Parameters:
    """Any type passes here: ROS would refuse 10 for a float, and do so with a traceback."""
    values = {}
    for each in fields(Parameters):
        descriptor = ParameterDescriptor(dynamic_typing=True, **each.metadata)
        values[each.name] = node.declare_parameter(each.name, each.default, descriptor).value
    return Parameters(**values)


class _Diagnostics:
    """Publishes the state when it changes, and else once a second."""

    def __init__(self, node: Node) -> None:
        self._node, self._publisher = node, None
        if find_spec("diagnostic_msgs"):
            self._types = import_module("diagnostic_msgs.msg")
            self._publisher = node.create_publisher(
                self._types.DiagnosticArray, "/diagnostics", 10, qos_overriding_options=OVERRIDABLE
            )
        else:
            node.get_logger().warning("Install diagnostic_msgs to get faults on /diagnostics too.")
        self._state: object = None
        self._published = self._last_frame = time.monotonic()

    @property
    def is_wanted(self) -> bool:
        return bool(self._publisher and self._publisher.get_subscription_count())

    def idle(self) -> None:
        if time.monotonic() - self._last_frame > _SECONDS_TILL_STALE:
            self._publish(_STALE, ["No pair of images arrives."])

    def report(self, level: bytes, faults: list[str]) -> None:
        self._last_frame = time.monotonic()
        self._publish(level, faults)

    def _publish(self, level: bytes, faults: list[str]) -> None:
        state, now = (level, len(faults)), time.monotonic()  # A fault's figures keep changing.
        is_known = state == self._state and now - self._published < _SECONDS_BETWEEN_DIAGNOSTICS
        if is_known or not self._publisher:
            return
        self._state, self._published = state, now
        status = self._types.DiagnosticStatus(
            level=level,
            name=f"{self._node.get_fully_qualified_name()}: stereo pair",
            hardware_id=self._node.get_namespace(),
            message=" ".join(faults) or "No fault found.",
            values=[self._types.KeyValue(key="fault", value=fault) for fault in faults],
        )
        message = self._types.DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)


def run(arguments: Sequence[str]) -> None:
    """Until Ctrl-C or SIGTERM. `arguments` start with --ros-args."""
    with stop_requests() as stop, ExitStack() as stack:
        try:
            rclpy.init(args=list(arguments), signal_handler_options=SignalHandlerOptions.NO)
        except RuntimeError as error:
            raise InputError(f"ROS does not start: {' '.join(str(error).split())}") from error
        stack.callback(rclpy.shutdown)
        stack.callback((executor := SingleThreadedExecutor()).shutdown)
        stack.callback((node := Node("stereo")).destroy_node)
        executor.add_node(node)
        stereo, log = StereoNode(node), logging.getLogger("stereo")
        # From here on, messages go through ROS and not straight to the terminal.
        stack.callback(setattr, log, "handlers", log.handlers)
        log.handlers = [stereo]
        _spin(stereo, executor, stop)


def _spin(node: StereoNode, executor: SingleThreadedExecutor, stop: threading.Event) -> None:
    def receive() -> None:
        while not stop.is_set():
            executor.spin_once(_SECONDS_BETWEEN_LOOKS)

    with ThreadPoolExecutor(1) as pool:
        receiving = pool.submit(receive)
        try:
            while not receiving.done():
                node.step()
        finally:
            stop.set()
        receiving.result()
