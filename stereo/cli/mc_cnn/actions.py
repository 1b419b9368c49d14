"""The actions that -a names. Scripts read their standard output, so it is as Lua writes it."""

import logging
import time
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any
from zipfile import ZipFile

import click
import numpy as np
import torch

from stereo._utils.progress import tracked
from stereo.cli.mc_cnn.flags import Call
from stereo.cli.mc_cnn.translation import (
    chosen_weights,
    device_of,
    plan_of,
    preprocessed_data,
    remember,
    settings_of,
    sizes_of,
    trained_path,
    training_data,
)
from stereo.cli.training import train_and_report
from stereo.datasets import Dataset, Pair
from stereo.datasets.layouts.mc_cnn import extra_validation_pairs
from stereo.datasets.pairs import check_present, naming
from stereo.errors import InputError
from stereo.evaluation.benchmarks import BENCHMARKS
from stereo.evaluation.estimates import MethodRun, match_with
from stereo.evaluation.submission import SubmissionOptions, write_submission
from stereo.io.files import check_outputs, check_writable, exists, staged_file, write_files
from stereo.io.preview import colour_limits, encode_preview
from stereo.matcher import Matcher
from stereo.models.loading import find_model
from stereo.profiling.timing import sample_pair
from stereo.training.run import Run

_log = logging.getLogger(__name__)

_PREDICTED_FILES = {
    "right.bin": "right_cost_volume",
    "left.bin": "cost_volume",
    "disp.bin": "disparity",
}

_PIXELS_TOLERATED = {"kitti": 3, "kitti2015": 3, "mb": 1}

_ARCHIVE = Path("out/submission.zip")
_SERVERS = {"kitti": "kitti2012", "kitti2015": "kitti2015", "mb": "middeval3"}

TIMED_SIZES = {
    "kitti": (1242, 350, 228),
    "kitti2015": (1242, 350, 228),
    "mb": (1500, 1000, 200),
    "tiny": (320, 240, 32),
}
"""Width, height and disparities."""

# What -print_args calls each setting.
_PAPERS_NAMES = {
    "patch_size": "arch_patch_size",
    "layers": "arch1_num_layers",
    "channels": "arch1_num_feature_maps",
    "kernel": "arch1_kernel_size",
    "head_layers": "arch2_num_layers",
    "head_width": "arch2_num_units_2",
    "mismatch_from": "dataset_neg_low",
    "mismatch_to": "dataset_neg_high",
    "match_within": "dataset_pos_low",
    "arm_threshold": "cbca_intensity",
    "L1": "cbca_distance",
    "aggregations_before": "cbca_num_iterations_1",
    "aggregations_after": "cbca_num_iterations_2",
    "p1": "sgm_P1",
    "p2": "sgm_P2",
    "q1": "sgm_Q1",
    "both_divisors": "sgm_Q2",
    "alpha": "sgm_V",
    "edge_threshold": "sgm_intensity",
    "blur_sigma": "blur_sigma",
    "blur_threshold": "blur_threshold",
}


def perform(call: Call) -> None:
    if "print_args" in call.flags:
        _print_args(call)
        return
    action, device = call.flags["a"], device_of(call)
    options = {"method": call.method, "settings": settings_of(call), "device": device}
    if action == "time":
        _time_method(call, options)
        return
    # Before the hours of training, name what the action after it would lack.
    if action == "train_tr":
        _pairs_to_score(call)
    elif action == "train_all":
        _data_to_submit(call)
    weights = _train(call, device) if action.startswith("train") else chosen_weights(call)
    finish = {"predict": _predict, "submit": _submit, "train_all": _submit}.get(action, _score)
    finish(call, options | {"weights": weights})
    remember(call, weights)


def _train(call: Call, device: str) -> Path:
    plan, out = plan_of(call), trained_path(call)
    if call.flags.get("net_fname"):
        _log.warning("As in MC-CNN, training starts anew and does not read -net_fname.")
    if "debug" in call.flags:
        _log.warning("-debug keeps no network for each epoch; a checkpoint takes their place.")
    folders = [dataset.root for dataset in training_data(call)]
    run = Run(plan, out, folders, with_held_out=call.flags["a"] == "train_all")
    if exists(run.checkpoint):
        _log.info("Resuming from %s.", run.checkpoint)
        run = replace(run, resume=True)
    if not train_and_report(run, device, "repeat the command"):
        raise click.exceptions.Exit(1)  # A script must not go on without the network.
    return out


def _predict(call: Call, options: dict[str, Any]) -> None:
    """Write each file as float32 (1, D, H, W), with NaN out of range. D is 1 for the map."""
    if missing := [f"-{name}" for name in ("left", "right", "disp_max") if name not in call.flags]:
        raise InputError(f"-a predict needs {' and '.join(missing)}.")
    left, right = Path(call.flags["left"]), Path(call.flags["right"])
    check_outputs(map(Path, _PREDICTED_FILES), [left, right, options["weights"]])
    result = Matcher(disp_max=call.flags["disp_max"], cost_volume=True, **options)(left, right)

    arrays = {
        name: np.atleast_3d(getattr(result, field)) for name, field in _PREDICTED_FILES.items()
    }
    with ExitStack() as renames:
        for name, array in arrays.items():
            with renames.enter_context(staged_file(name)).open("wb") as file:
                for plane in array.transpose(2, 0, 1):
                    file.write(np.where(np.isinf(plane), np.nan, plane).astype("<f4").tobytes())
    for name, array in arrays.items():
        height, width, count = array.shape
        click.echo(f"Writing {name}, 1 x {count} x {height} x {width}")


def _pairs_to_score(call: Call) -> list[Pair]:
    dataset = preprocessed_data(call, call.dataset)
    pairs = [*dataset.validation_pairs, *extra_validation_pairs(dataset.validation_pairs)]
    if call.flags["a"] == "test_all":
        if call.dataset == "mb":
            raise InputError("-a test_all is only for kitti and kitti2015. Use -a test_te.")
        pairs[:0] = [pair for each in training_data(call) for pair in each.pairs]
    if not pairs:
        raise InputError(f"{dataset.root} holds no validation pairs. Preprocess the data again.")
    check_present((pair, (pair.left, pair.right, *pair.truth_files)) for pair in pairs)
    return pairs


def _score(call: Call, options: dict[str, Any]) -> None:
    """Print each pair's seconds and share of bad pixels, and then the mean share."""
    source = MethodRun(match_with(**options), call.method)
    measure = f"bad {_PIXELS_TOLERATED[call.dataset]}"
    errors = []
    for pair in _pairs_to_score(call):
        estimate = source.estimate(pair)
        assert estimate.seconds is not None
        with naming(pair):
            truth = pair.read_truth()
            scores = BENCHMARKS["plain"].score(estimate.disparity, truth)
        errors.append(scores["nonocc"][measure].value / 100)
        _print_row(estimate.seconds, errors[-1])
        if "debug" in call.flags:
            _draw(call, pair, estimate.disparity, truth.disparity)
    _print_row(fmean(errors))


def _draw(call: Call, pair: Pair, estimate: np.ndarray, truth: np.ndarray) -> None:
    limits, stem = colour_limits(truth), f"{call.dataset}_{call.arch}_{pair.name}"
    pictures = {
        f"{call.dataset}_{pair.name}_gt.png": (truth, limits),
        f"{stem}_pred.png": (estimate, limits),
        f"{stem}_err.png": (np.abs(estimate - truth), (0, 2 * _PIXELS_TOLERATED[call.dataset])),
    }
    write_files({Path("tmp", name): encode_preview(name, *each) for name, each in pictures.items()})


def _data_to_submit(call: Call) -> Dataset:
    dataset = preprocessed_data(call, call.dataset)
    if not dataset.test_pairs:
        raise InputError(f"{dataset.root} holds no test pairs. Preprocess the data with them.")
    check_writable(_ARCHIVE)
    return replace(dataset, kind=_SERVERS[call.dataset], pairs=())


def _submit(call: Call, options: dict[str, Any]) -> None:
    """Write the archive, and its files beside it. What else is in that folder stays out of it."""
    name = "MC-CNN-fst" if call.arch == "fast" else "MC-CNN-acrt"
    count = write_submission(
        _ARCHIVE,
        _data_to_submit(call),
        MethodRun(match_with(**options), call.method),
        SubmissionOptions(name, partial=True),
        partial(tracked, title="Packing"),
    )
    with ZipFile(_ARCHIVE) as archive:
        for member in archive.namelist():
            write_files({_ARCHIVE.parent / member: archive.read(member)})
    click.echo(f"Wrote {_ARCHIVE}. Pairs: {count}.")


def _time_method(call: Call, options: dict[str, Any]) -> None:
    """Print the seconds of the best run, with the images already on the device."""
    width, height, disp_max = TIMED_SIZES["tiny" if "tiny" in call.flags else call.dataset]
    # Unless a file is named, the network is untrained, so that the flags set its sizes.
    is_new = call.has_network and not call.flags.get("net_fname")
    weights = find_model(call.method)(**sizes_of(call)) if is_new else chosen_weights(call)
    matcher = Matcher(weights=weights, disp_max=disp_max, checks=False, **options)
    left, right = sample_pair(width, height, matcher.device)

    def seconds() -> float:
        start = time.perf_counter()
        matcher(left, right)
        if matcher.device.type == "cuda":
            torch.cuda.synchronize(matcher.device)
        return time.perf_counter() - start

    _print_row(min(seconds() for _ in range(30 if call.arch == "fast" else 3)))


def _print_row(*values: float | str) -> None:
    click.echo("\t".join(each if isinstance(each, str) else f"{each:.14g}" for each in values))


def _print_args(call: Call) -> None:
    settings = settings_of(call)
    values = asdict(settings) | {"both_divisors": settings.q1 * settings.q2}
    values["L1"] = call.flags.get("L1", 0 if settings.arm_length == 1 else settings.arm_length + 1)
    if call.has_network:
        values |= sizes_of(call) | asdict(plan_of(call).settings)
        values["patch_size"] = (values["kernel"] - 1) * values["layers"] + 1
    for name, title in _PAPERS_NAMES.items():
        _print_row(values.get(name, "nil"), title)
