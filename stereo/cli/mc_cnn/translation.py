"""The flags as the library's settings, plan and device."""

import inspect
import logging
from typing import Any

import torch

from stereo._utils.settings import changed
from stereo.cli.mc_cnn.flags import METHOD_FLAGS, PLAN_FLAGS, SKIPS, STAGES, TRAINING_FLAGS, Call
from stereo.models.loading import find_model
from stereo.models.mc_cnn.settings import McCnnSettings
from stereo.ops._checks import check_whole
from stereo.ops.cross_aggregation import MAX_ARM_LENGTH
from stereo.training.published.plan import PublishedPlan
from stereo.training.recipes import make_plan

_log = logging.getLogger(__name__)
_MOST_GPUS = 127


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
    arguments = inspect.signature(find_model(call.method)).parameters
    return {name: each.default for name, each in arguments.items()} | dict(plan_of(call).sizes)


def device_of(call: Call) -> str:
    gpu = call.flags.get("gpu", 1)
    check_whole("-gpu", gpu, 1, _MOST_GPUS)
    if torch.cuda.is_available():
        return f"cuda:{gpu - 1}" if "gpu" in call.flags else "auto"
    if "gpu" in call.flags:
        _log.warning("There is no usable GPU for -gpu %d, so the CPU does the work.", gpu)
    return "auto"
