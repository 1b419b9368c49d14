"""Disparity from a rectified stereo pair, on the GPU or the CPU.

>>> result = stereo.predict("left.png", "right.png", disp_max=64)
>>> stereo.write_disparity("disparity.pfm", result.disparity)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stereo.errors import StereoError as StereoError

if TYPE_CHECKING:
    from stereo import ops as ops
    from stereo.calibrating import calibrate as calibrate
    from stereo.datasets.tensors import open_dataset as open_dataset
    from stereo.evaluation.api import evaluate as evaluate
    from stereo.evaluation.api import write_submission as write_submission
    from stereo.evaluation.maps import score as score
    from stereo.geometry.calibration import Calibration as Calibration
    from stereo.geometry.reading import read_calibration as read_calibration
    from stereo.io.clouds import write_cloud as write_cloud
    from stereo.io.disparity import read_disparity as read_disparity
    from stereo.io.disparity import write_disparity as write_disparity
    from stereo.matcher import Matcher as Matcher
    from stereo.matcher import predict as predict
    from stereo.models.loading import load_model as load_model
    from stereo.models.loading import save_model as save_model
    from stereo.pipeline import Pipeline as Pipeline
    from stereo.result import Result as Result
    from stereo.result import Status as Status
    from stereo.training.adaptation.adapting import adapt as adapt
    from stereo.training.generated import generated_dataset as generated_dataset

__version__ = "0.2.0"

# Imported on first use: torch takes seconds to load, and `stereo --help` must not wait for it.
_HOMES = {
    "Calibration": "geometry.calibration",
    "Matcher": "matcher",
    "Pipeline": "pipeline",
    "Result": "result",
    "Status": "result",
    "adapt": "training.adaptation.adapting",
    "calibrate": "calibrating",
    "evaluate": "evaluation.api",
    "generated_dataset": "training.generated",
    "load_model": "models.loading",
    "open_dataset": "datasets.tensors",
    "predict": "matcher",
    "read_calibration": "geometry.reading",
    "read_disparity": "io.disparity",
    "save_model": "models.loading",
    "score": "evaluation.maps",
    "write_cloud": "io.clouds",
    "write_disparity": "io.disparity",
    "write_submission": "evaluation.api",
}
__all__ = sorted([*_HOMES, "ops", "StereoError"])


def __getattr__(name: str) -> Any:
    if name == "ops":
        return import_module("stereo.ops")
    if name in _HOMES:
        return getattr(import_module(f"stereo.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'stereo' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
