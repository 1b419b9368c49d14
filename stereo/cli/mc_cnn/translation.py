"""What the flags stand for: the library's settings, plan and device, the data, and the weights."""

import logging
import re
from pathlib import Path
from typing import Any

import torch

from stereo._utils.settings import changed
from stereo.cli.mc_cnn.flags import METHOD_FLAGS, PLAN_FLAGS, SKIPS, STAGES, TRAINING_FLAGS, Call
from stereo.datasets import Dataset
from stereo.datasets.layouts.mc_cnn import recognize_kitti, recognize_middlebury
from stereo.errors import FileError, InputError
from stereo.io.files import exists, read_text, write_files
from stereo.models.loading import find_model
from stereo.models.mc_cnn.settings import McCnnSettings
from stereo.ops._checks import check_whole
from stereo.ops.cross_aggregation import MAX_ARM_LENGTH
from stereo.training.published.plan import PublishedPlan
from stereo.training.recipes import make_plan

_log = logging.getLogger(__name__)
_MOST_GPUS = 127
_SUFFIX = ".safetensors"


def settings_of(call: Call) -> McCnnSettings:
    changes = call.renamed(METHOD_FLAGS)
    if "L1" in call.flags:
        check_whole("-L1", call.flags["L1"], 0, MAX_ARM_LENGTH + 1)
        changes["arm_length"] = max(call.flags["L1"] - 1, 1)

    order = list(STAGES)
    left_out = order[order.index(call.flags.get("sm_terminate") or order[-1]) + 1 :]
    left_out += SKIPS.get(call.flags.get("sm_skip", ""), ())
    for stage in left_out:
        changes |= STAGES[stage]
    return changed(find_model(call.method).presets[call.preset], changes, "This method")


def plan_of(call: Call) -> PublishedPlan:
    settings = call.renamed(TRAINING_FLAGS)
    if call.dataset == "mb" and call.flags.get("color") == "rgb":
        settings["inputs"] = 3
    choices = call.renamed(PLAN_FLAGS)
    plan = make_plan(
        call.method, recipe="published", preset=call.preset, settings=settings, **choices
    )
    assert isinstance(plan, PublishedPlan)
    return plan


def sizes_of(call: Call) -> dict[str, Any]:
    """All sizes of a new network."""
    kind: Any = find_model(call.method)
    return kind.default_sizes | dict(plan_of(call).sizes)


def device_of(call: Call) -> str:
    gpu = call.flags.get("gpu", 1)
    check_whole("-gpu", gpu, 1, _MOST_GPUS)
    if torch.cuda.is_available():
        return f"cuda:{gpu - 1}" if "gpu" in call.flags else "auto"
    if "gpu" in call.flags:
        _log.warning("There is no usable GPU for -gpu %d, so the CPU does the work.", gpu)
    return "auto"


def training_data(call: Call) -> list[Dataset]:
    """-at 1 asks for both years of KITTI."""
    names = ("kitti", "kitti2015") if call.flags.get("at") else (call.dataset,)
    return [preprocessed_data(call, name) for name in names]


def preprocessed_data(call: Call, name: str) -> Dataset:
    """MC-CNN looks for it in the current folder."""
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


def trained_path(call: Call) -> Path:
    """MC-CNN's name, with our suffix. A path among the arguments must not make it a folder."""
    name = "_".join(("net", call.dataset, call.arch, *call.words))
    return Path("net", re.sub(r'[/\\:*?"<>|]', "_", name) + _SUFFIX)


def chosen_weights(call: Call) -> Path | None:
    """None stands for the shipped weights, or for no network."""
    if not call.has_network:  # Scripts pass -net_fname to every architecture.
        return None
    name = call.flags.get("net_fname")
    if not name and "use_cache" in call.flags:
        if not exists(note := _cache_note(call)):
            raise InputError(
                "-use_cache needs to know the network, since stereo computes the volumes anew. "
                "Add -net_fname, or run once with -make_cache."
            )
        name = read_text(note).rstrip("\r\n")
    if not name:
        _log.info("Using the shipped weights of %s, which are not MC-CNN's own.", call.method)
        return None
    return _latest(Path(name))


def remember(call: Call, weights: Path | None) -> None:
    """A script names the network with -make_cache, and never again with -use_cache."""
    if "make_cache" in call.flags and call.has_network:
        write_files({_cache_note(call): f"{weights or ''}\n".encode()})


def _cache_note(call: Call) -> Path:
    return Path("cache", f"net_fname_{call.dataset}_{call.arch}.txt")


def _latest(named: Path) -> Path:
    """MC-CNN's training would have replaced the .t7 file, where ours writes one beside it."""
    if named.suffix != ".t7" or not exists(ours := named.with_suffix(_SUFFIX)):
        return named
    if not exists(named):
        return ours
    older, newer = sorted((named, ours), key=lambda path: path.stat().st_mtime_ns)
    _log.warning("Using %s, which is newer than %s.", newer, older)
    return newer
