"""From the two cameras' topics to the newest pair of images, with their camera_info."""

import threading
import time
from collections import Counter, deque
from functools import partial
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import QoSPolicyKind, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from stereo.ros.parameters import Parameters
from stereo.sequences.frames import Synchronizer
from stereo.sequences.ros_messages import nanoseconds

SIDES = "left", "right"
_POLICIES = "HISTORY", "DEPTH", "RELIABILITY", "DURABILITY"
OVERRIDABLE = QoSOverridingOptions([QoSPolicyKind[name] for name in _POLICIES])
"""By the parameters under `qos_overrides`."""

_RECT, _RAW, _COLOUR = "image_rect", "image_raw", "image_rect_color"
_SECONDS_WITHOUT_RECT = 2.0  # Only then is image_raw taken, where a camera has both.
_SECONDS_FOR_INFO = 0.05  # An image's own camera_info and colours may come just after it.
_SECONDS_BETWEEN_COMPLAINTS = 10.0


class Pair(NamedTuple):
    images: tuple[Any, Any]
    is_rectified: bool
    infos: tuple[Any, ...] = ()
    colours: Any = None
    """The left `image_rect_color` of the same moment."""


class PairSubscriber:
    """The executor's thread fills it. A pair that is not taken before the next is dropped."""

    def __init__(self, node: Node, parameters: Parameters) -> None:
        self._node, size = node, parameters.queue_size
        self._synchronizers = {
            kind: Synchronizer[Any](size, parameters.tolerance) for kind in (_RECT, _RAW)
        }
        self._infos = [deque[Any](maxlen=size) for _ in SIDES]
        self._colours = deque[Any](maxlen=size)
        self._arrival = threading.Condition()
        self._newest: Pair | None = None
        self._last_rect = -_SECONDS_WITHOUT_RECT
        self._counts = Counter[str]()

        def subscribe(kind: type, topic: str, receive: Any) -> None:
            if kind is Image and parameters.image_transport == "compressed":
                # The plain topic is the one that users remap.
                kind, topic = CompressedImage, f"{node.resolve_topic_name(topic)}/compressed"
            # A best-effort subscription takes reliable publishers too.
            qos = QoSProfile(depth=size, reliability=ReliabilityPolicy.BEST_EFFORT)
            node.create_subscription(kind, topic, receive, qos, qos_overriding_options=OVERRIDABLE)

        for side, name in enumerate(SIDES):
            for kind in self._synchronizers:
                subscribe(Image, f"{name}/{kind}", partial(self._receive_image, side, kind))
            for topic in _info_topics(node, name) - _info_topics(node, SIDES[1 - side]):
                subscribe(CameraInfo, topic, partial(self._keep, self._infos[side]))
        subscribe(Image, f"left/{_COLOUR}", partial(self._keep, self._colours))
        node.create_timer(_SECONDS_BETWEEN_COMPLAINTS, self._complain)

    def take(self, timeout: float) -> Pair | None:
        with self._arrival:
            if not self._arrival.wait_for(lambda: self._newest and all(self._infos), timeout):
                return None
            self._arrival.wait_for(self._is_complete, _SECONDS_FOR_INFO)
            pair, self._newest = self._newest, None
            assert pair
            stamp = nanoseconds(pair.images[0])
            colours = (c for c in self._colours if pair.is_rectified and nanoseconds(c) == stamp)
            infos = tuple(map(_nearest, self._infos, pair.images))
            return pair._replace(infos=infos, colours=next(colours, None))

    def _is_complete(self) -> bool:
        """Whether the other topics have caught up with the newest pair."""
        assert self._newest
        left, right = self._newest.images
        others = zip((*self._infos, self._colours), (left, right, left), strict=True)
        return not any(0 < nanoseconds(kept[-1]) < nanoseconds(i) for kept, i in others if kept)

    def _receive_image(self, side: int, kind: str, message: Any) -> None:
        self._counts[SIDES[side]] += 1
        images = self._synchronizers[kind].add(side, nanoseconds(message) / 1e9, message)
        if images and kind == _RECT:
            self._last_rect = time.monotonic()
        if images and (kind == _RECT or time.monotonic() - self._last_rect > _SECONDS_WITHOUT_RECT):
            self._counts["pairs"] += 1
            with self._arrival:
                self._newest = Pair(images, kind == _RECT)
                self._arrival.notify()

    def _keep(self, latest: deque[Any], message: Any) -> None:
        with self._arrival:
            latest.append(message)
            self._arrival.notify()

    def _complain(self) -> None:
        """Say why nothing is published, if that is so."""
        counts, self._counts = self._counts, Counter()
        resolve = self._node.resolve_topic_name
        missing = [
            f"images on {resolve(f'{side}/{_RECT}')} or {resolve(f'{side}/{_RAW}')}"
            if not counts[side]
            else resolve(f"{side}/camera_info")
            for side, infos in zip(SIDES, self._infos, strict=True)
            if not (counts[side] and infos)
        ]
        if missing:
            self._node.get_logger().warning(f"Waiting for {', and '.join(missing)}.")
        elif not counts["pairs"]:
            self._node.get_logger().warning(
                f"Of {counts['left']} left and {counts['right']} right images, no stamps pair up. "
                "Set approximate_sync, or raise queue_size or approximate_sync_tolerance_seconds."
            )


def _info_topics(node: Node, side: str) -> set[str]:
    """Unless it is remapped itself, camera_info also follows an image topic that is."""
    usual = f"{side}/camera_info"
    topics = {node.resolve_topic_name(usual)}
    if node.resolve_topic_name(usual, only_expand=True) in topics:
        images = (node.resolve_topic_name(f"{side}/{kind}") for kind in (_RECT, _RAW))
        topics |= {str(PurePosixPath(image).with_name("camera_info")) for image in images}
    return topics


def _nearest(infos: deque[Any], image: Any) -> Any:
    return min(reversed(infos), key=lambda info: abs(nanoseconds(info) - nanoseconds(image)))
