"""Moved: `GeometryOptions.calibration` reports the camera."""


def report_camera(calibration: object) -> None:
    pass
