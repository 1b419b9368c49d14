"""A frame as the messages that stereo_image_proc's subscribers expect."""

from array import array
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, PointField, RegionOfInterest
from stereo_msgs.msg import DisparityImage

from stereo.geometry.calibration import Calibration
from stereo.geometry.cameras import camera_matrix
from stereo.io.clouds import pack_xyzrgb
from stereo.io.images import as_8_bit_rgb
from stereo.pipeline import DepthFrame

TOPICS = {
    "disparity": DisparityImage,
    "depth": Image,
    "depth_uncertainty": Image,
    "confidence": Image,
    "points2": PointCloud2,
    "image_rect": Image,
    "camera_info": CameraInfo,
}

_POINT_FIELDS = "x", "y", "z", "rgb"
_DISPARITY_STEP = 1 / 16  # Ours have no steps, but subscribers take this for their resolution.


@dataclass
class Messages:
    """Has a method for each of `TOPICS`, which computes only what that message needs."""

    frame: DepthFrame
    camera: Calibration
    header: Any
    for_cloud: dict[str, Any]
    is_grey: bool
    """Whether the camera is. Rectifying may have added channels."""
    colours: np.ndarray
    """The rectified left view, in colour if that is to be had."""

    def disparity(self) -> DisparityImage:
        """With `doffs` added, so that the depth is f t / d. Below the range means invalid."""
        camera, result = self.camera, self.frame.result
        lowest, highest = (result.disparities[end] + camera.doffs for end in (0, -1))
        values = np.maximum(result.disparity + camera.doffs, lowest)
        return DisparityImage(
            header=self.header,
            image=self._map(np.where(np.isnan(self._depth), lowest - 1, values)),
            f=camera.focal_y if camera.vertical else camera.focal,
            t=camera.baseline,
            valid_window=RegionOfInterest(width=camera.size[0], height=camera.size[1]),
            min_disparity=lowest,
            max_disparity=highest,
            delta_d=_DISPARITY_STEP,
        )

    def depth(self) -> Image:
        return self._map(self._depth)

    def depth_uncertainty(self) -> Image:
        """NaN where there is no depth, and everywhere if the method has no estimate."""
        sigma = self.frame.depth_uncertainty
        return self._map(
            np.where(np.isnan(self._depth), np.nan, np.nan if sigma is None else sigma)
        )

    def confidence(self) -> Image:
        return self._map(self.frame.result.confidence)

    def points2(self) -> PointCloud2:
        """One point for each pixel, NaN where there is none."""
        width, height = self.camera.size
        fields = [
            PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
            for index, name in enumerate(_POINT_FIELDS)
        ]
        return PointCloud2(
            header=self.header,
            height=height,
            width=width,
            fields=fields,
            point_step=4 * len(fields),
            row_step=4 * len(fields) * width,
            data=_data(pack_xyzrgb(self.camera.points(self._depth), as_8_bit_rgb(self.colours))),
            is_dense=False,
        )

    def image_rect(self) -> Image:
        """Grey or RGB at the camera's own depth. Black where the raw image has nothing."""
        pixels = np.atleast_3d(self.frame.left)[..., : 1 if self.is_grey else 3]
        layout, size = "mono" if self.is_grey else "rgb", pixels.dtype.itemsize
        return self._image(pixels.astype(f"<u{size}"), f"{layout}{8 * size}")

    def camera_info(self) -> CameraInfo:
        """Of the rectified left view, on which all the maps lie."""
        camera, (cx, cy) = self.camera, self.camera.principal_point
        matrix = camera_matrix(camera.focal, camera.focal_y, cx, cy)
        return CameraInfo(
            header=self.header,
            width=camera.size[0],
            height=camera.size[1],
            distortion_model="plumb_bob",
            d=[0.0] * 5,
            k=matrix.ravel(),
            r=np.eye(3).ravel(),
            p=(matrix @ np.eye(3, 4)).ravel(),
        )

    @cached_property
    def _depth(self) -> np.ndarray:
        return self.frame.cloud_depth(**self.for_cloud)

    def _map(self, values: np.ndarray) -> Image:
        return self._image(values.astype("<f4"), "32FC1")

    def _image(self, pixels: np.ndarray, encoding: str) -> Image:
        return Image(
            header=self.header,
            height=pixels.shape[0],
            width=pixels.shape[1],
            encoding=encoding,
            step=pixels[0].nbytes,
            data=_data(pixels),
        )


def _data(values: np.ndarray) -> "array[int]":
    data = array("B")  # Anything else rclpy checks byte by byte, in Python.
    data.frombytes(values.ravel().view(np.uint8).data)
    return data
