"""Moved to `stereo.cli.predict`."""

from typing import Any

from stereo.cli.predict import Prediction

__all__ = ["Prediction"]


def interim_pipeline(calibration: Any, matcher: Any, self_rectify: Any, min_depth: Any) -> Any:
    from stereo.pipeline import Pipeline

    cameras = {}

    class Interim(Pipeline):
        def rectify(self, left: Any, right: Any) -> Any:
            camera = self_rectify.calibration_for(left, right) if self_rectify else calibration
            views = camera.rectify(left, right) if camera else (left, right)
            cameras[id(views[0])] = camera
            return views

        def match(self, left: Any, right: Any) -> Any:
            if self_rectify:
                camera = cameras[id(left)]
                self.matcher = self.matcher._for_camera(camera.doffs, camera.vertical)
                self.calibration = camera
            frame = super().match(left, right)
            vars(frame)["calibration"] = self.calibration
            return frame

    return Interim(calibration, matcher)
