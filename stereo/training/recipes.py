"""Chooses a recipe, and turns the user's choices into its plan."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from stereo._utils.settings import parsed, types_of
from stereo.datasets import Pair
from stereo.errors import InputError
from stereo.models import TRAINED_METHODS
from stereo.models.learned.model import Learned
from stereo.models.loading import network_class
from stereo.models.model import Model
from stereo.training.plan import Plan, Schedule
from stereo.training.published.plan import make_published_plan, setting_types
from stereo.training.published.recipe import published_schedule
from stereo.training.quick.plan import make_quick_plan
from stereo.training.quick.recipe import quick_schedule

_ONLY_FOR_MATCHING = "runs", "margin"  # Settings that no loss depends on.
_UNUSED_OPTIONS = {
    "quick": {"epochs": "--epochs"},
    "published": {"descriptor_steps": "--descriptor-steps", "real": "--real", "crop": "--crop"},
}


def make_plan(
    method: str,
    *,
    recipe: str = "quick",
    network: str = "matching",
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    has_data: bool = True,
    is_fine_tuning: bool = False,
    **choices: Any,
) -> Plan:
    """The recipe's plan, with those `choices` that are not None: the options of `stereo train`.

    `settings` are those of `--set`: sizes of the network, and else fields of `PublishedSettings`
    for that recipe, or of `LearnedSettings` for that method.
    """
    if method not in TRAINED_METHODS:
        raise InputError(f"{method} has nothing to train. Choose a method with a network.")
    kind = network_class(method, network)
    chosen = {name: value for name, value in choices.items() if value is not None}
    for name, option in _UNUSED_OPTIONS[recipe].items():
        if name in chosen:
            raise InputError(f"The {recipe} recipe has no use for {option}. Leave it out.")

    size_types, types = kind.size_types(), {}
    if recipe == "published":
        types = setting_types(method, network)
    elif issubclass(kind, Learned):
        others = {*size_types, *_ONLY_FOR_MATCHING}
        types = {name: t for name, t in types_of(kind.settings).items() if name not in others}
    changes = parsed(settings or {}, size_types | types, "This training")
    sizes = {name: changes.pop(name) for name in size_types if name in changes}
    if is_fine_tuning and (fixed := [name for name in sizes if name not in kind.widenable()]):
        raise InputError(f"The weights to start from fix {', '.join(fixed)}. Leave that out.")

    chosen |= {"method": method, "network": network, "preset": preset, "sizes": sizes}
    if recipe == "quick":
        return make_quick_plan(chosen | {"method_settings": changes}, has_data, is_fine_tuning)
    if not has_data:
        raise InputError("The published recipe needs real pairs. Name a folder with --data.")
    return make_published_plan(chosen, changes, is_fine_tuning)


def schedule_of(
    plan: Plan, model: Model, sets: Sequence[Sequence[Pair]], device: torch.device
) -> Schedule:
    make: Any = {"quick": quick_schedule, "published": published_schedule}[plan.recipe]
    return make(plan, model, sets, device)
