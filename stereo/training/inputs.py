"""What a run starts from: its data and its networks."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import torch

from stereo.datasets import Dataset, find_datasets
from stereo.datasets.pairs import check_present
from stereo.datasets.truth_check import truth_fault
from stereo.errors import InputError
from stereo.io.files import NETS, ReadOptions
from stereo.models.loading import load_model, network_class
from stereo.models.model import Model, Network, Provenance
from stereo.models.weights import load_network
from stereo.training.checkpoint import Checkpoint
from stereo.training.plan import Plan

_log = logging.getLogger(__name__)
_THEN = "; then "
_MAX_PARAMETERS = 2 * 10**8


def open_data(folders: Sequence[Path], with_held_out: bool, options: ReadOptions) -> list[Dataset]:
    datasets = []
    for folder in folders:
        if not (found := [dataset for dataset in find_datasets(folder, options) if dataset.pairs]):
            raise InputError(f"{folder} holds no pairs with truth to train on.")
        datasets += found
    if options.truth_scale and len(kinds := sorted({dataset.kind for dataset in datasets})) > 1:
        _log.warning("--truth-scale applies to the truth of all these sets: %s.", ", ".join(kinds))
    if with_held_out:
        datasets = [
            replace(dataset, pairs=dataset.pairs + dataset.validation_pairs, validation_pairs=())
            for dataset in datasets
        ]
    pairs = (pair for dataset in datasets for pair in dataset.pairs)
    check_present((pair, (pair.left, pair.right, *pair.truth_files)) for pair in pairs)
    return datasets


def check_truth(datasets: Sequence[Dataset]) -> None:
    """Misread truth would spoil the weights, and the loss would fall all the same."""
    for dataset in datasets:
        if fault := truth_fault(dataset.pairs):
            otherwise = "If the truth is right, `stereo train --no-checks` takes it."
            raise InputError(f"{dataset.root}: {fault} {otherwise}")


def shipped_weights(method: str, network: str) -> Path:
    kind = network_class(method, network)
    if not kind.is_shipped:
        raise InputError(
            f"No weights are shipped for {kind.architecture}. Name those to fine-tune with "
            f"{'--gdn' if network == 'gdn' else '--weights'}, or leave out --fine-tune."
        )
    return NETS / f"{kind.architecture}.safetensors"


def initial_model(
    plan: Plan, start: Path | None, weights: Path | None, last: Checkpoint | None = None
) -> Model:
    """The network to train comes from `start`, or from the `last` checkpoint of a stopped run.

    A gdn reads the costs of the method's `weights`.
    """
    kind, sizes = network_class(plan.method, plan.network), dict(plan.sizes)
    if plan.network == "gdn":
        sizes["disparities"] = plan.as_dict()["disparity_count"]
    with torch.device("meta"):
        count = sum(parameter.numel() for parameter in kind(**sizes).parameters())
    if count > _MAX_PARAMETERS:
        raise InputError(
            f"That network would have {count:,} parameters, and {_MAX_PARAMETERS:,} are the most. "
            "Lower its sizes."
        )
    torch.manual_seed(plan.seed)
    network = load_network(kind, start) if start else kind(**sizes)
    if start and plan.sizes:
        network = network.widened(**plan.sizes)
    if last:
        is_tuned = start is not None and start.parent != NETS
        network = _restored(network, last, sizes, is_tuned)
    if (own := network.config.get("disparities")) != sizes.get("disparities"):
        raise InputError(f"{start} was trained for {own} disparities. Give --disparities {own}.")
    model: Any = network
    if plan.network == "gdn":
        model = load_model(plan.method, weights).with_gdn(network)
    model.configure(plan.preset, None)
    return model


def starting_model(plan: Plan, start: Path, weights: Path | None) -> Model:
    """The model before fine-tuning and before `--set` has widened it, to validate against."""
    model = initial_model(replace(plan, sizes={}, preset=None), start, weights)
    if plan.preset in model.presets:  # Weights of one level lack `fast` and `best` until widened.
        model.configure(plan.preset, None)
    return model


def _restored(network: Network, last: Checkpoint, sizes: dict[str, Any], is_tuned: bool) -> Network:
    """The network that a checkpoint holds.

    Before version 3 a checkpoint states no configuration. If it tuned the user's weights, it has
    theirs. Otherwise it has its version's default, since the shipped weights may have changed.
    """
    is_own = is_tuned or last.version == network.format_version
    config = last.config or (network.config if is_own else sizes)
    config, tensors = network.migrated(last.version, config, last.network)
    try:
        restored = type(network)(**config)
        restored.load_state_dict(tensors)
    except (TypeError, RuntimeError) as error:
        raise InputError(
            "The checkpoint holds a network of other sizes. Resume with its first options."
        ) from error
    restored.provenance = network.provenance
    return restored


def provenance_of(
    plan: Plan, datasets: Sequence[Dataset], earlier: Provenance | None, licence: str | None
) -> Provenance:
    parts = [f"{dataset.kind} ({len(dataset.pairs)} pairs)" for dataset in datasets]
    data = ", ".join(parts + ["generated scenes"] * plan.generates_scenes)
    stages = [*earlier.training_data.split(_THEN), data] if earlier else [data]
    return Provenance(
        _THEN.join(stage for stage, _ in groupby(stages)),
        licence or (earlier or Provenance()).licence,
        plan.method if plan.network == "gdn" else "",
    )


def data_digest(datasets: Sequence[Dataset], processes: int) -> str:
    pairs = [[(pair.name, pair.left.stat().st_size) for pair in d.pairs] for d in datasets]
    return hashlib.sha256(repr((pairs, processes)).encode()).hexdigest()
