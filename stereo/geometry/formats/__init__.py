"""Calibration formats, a module for each maker."""

from stereo.geometry.formats import (
    basalt,
    kalibr,
    kitti,
    middlebury,
    oak,
    opencv,
    orb_slam,
    ros,
    zed,
)

# OpenCV comes last: its files have no fixed names, and the others use some of the likely ones.
FORMATS = (
    *(middlebury.FORMAT, zed.FORMAT, oak.FORMAT, basalt.FORMAT, kitti.FORMAT),
    *(kalibr.FORMAT, kalibr.EUROC, ros.OST, ros.FORMAT, orb_slam.FORMAT, opencv.FORMAT),
)
