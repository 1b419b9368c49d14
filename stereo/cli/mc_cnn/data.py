"""The preprocessed folders, which MC-CNN looks for in the current one."""

from pathlib import Path

from stereo.cli.mc_cnn.flags import Call
from stereo.datasets import Dataset
from stereo.datasets.layouts.mc_cnn import recognize_kitti, recognize_middlebury
from stereo.errors import FileError

_KITTI_YEARS = ("kitti", "kitti2015")


def own_data(call: Call) -> Dataset:
    return _open(call, call.dataset)


def training_data(call: Call) -> list[Dataset]:
    return [
        _open(call, name) for name in (_KITTI_YEARS if call.flags.get("at") else [call.dataset])
    ]


def _open(call: Call, name: str) -> Dataset:
    if name == "mb":
        rect, color = call.flags.get("rect", "imperfect"), call.flags.get("color", "gray")
        folder, recognize = Path(f"data.mb.{rect}_{color}"), recognize_middlebury
        source = "middlebury FOLDER" + " --colour" * (color == "rgb")
    else:
        folder, recognize, source = Path(f"data.{name}"), recognize_kitti, "kitti FOLDER"
    if (dataset := recognize(folder, folder)) is None:
        raise FileError(
            f"Found no preprocessed data in {folder.absolute()}. Run from the folder that holds "
            f"it, or make it with `stereo preprocess {source} --format mc-cnn --out {folder}`."
        )
    return dataset
