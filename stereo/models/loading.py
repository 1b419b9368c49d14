"""From a method's name and the user's files to a model, and back to a file."""

from copy import deepcopy
from pkgutil import resolve_name
from typing import Any

import torch

from stereo._utils.spelling import option
from stereo.errors import InputError, InputTypeError
from stereo.io.files import AnyPath
from stereo.models import DEFAULT_METHOD, METHODS, TRAINED_METHODS
from stereo.models.foreign import Foreign, wrap
from stereo.models.mc_cnn.gdn import GlobalDisparityNetwork
from stereo.models.model import Model, Network
from stereo.models.weights import load_network, save_network


def find_model(method: str) -> type[Model]:
    if method not in list(METHODS):
        raise InputError(f"Unknown method {method!r}: choose {', '.join(METHODS)}.")
    return resolve_name(f"stereo.models.{METHODS[method]}")


def network_class(method: str, network: str = "matching") -> type[Network]:
    """The class that `stereo train --method METHOD --network NETWORK` trains."""
    return GlobalDisparityNetwork if network == "gdn" else find_model(method)


def load_model(
    method: str = DEFAULT_METHOD,
    weights: AnyPath | None = None,
    *,
    gdn: AnyPath | None = None,
    preset: str | None = None,
    settings: Any = None,
) -> Model:
    """The method as a torch module: float32, on the CPU and in evaluation mode.

    `model(left, right, disp_max=192, disp_min=0)` takes tensors (B, C, H, W) to a `Result`. The
    arguments here are those of `Matcher`.
    """
    kind = find_model(method)
    if method not in TRAINED_METHODS and weights is not None:
        raise InputError(f"The method {method} has no network, so it takes no weights.")
    model = load_network(kind, weights) if method in TRAINED_METHODS else kind()
    return _configured(model, gdn, preset, settings)


def choose_model(
    method: str = DEFAULT_METHOD,
    weights: Any = None,
    model: Any = None,
    gdn: Any = None,
    preset: str | None = None,
    settings: Any = None,
    device: str | torch.device = "auto",
    checks: bool = True,
) -> Model:
    """What `Matcher` runs, for these of its arguments. Given as `model`, it is not loaded again."""
    if model is not None and not isinstance(model, Model):
        is_chosen = method != DEFAULT_METHOD
        others = {"method": is_chosen, "weights": weights, "gdn": gdn, "preset": preset}
        if given := [name for name, value in others.items() if value]:
            raise InputError(f"{option('model')} is a whole method. Leave out {option(given[0])}.")
        return wrap(model, device, settings, tries=checks)
    if isinstance(model, Foreign):
        return model
    weights = weights if model is None else model
    if not isinstance(weights, Model):
        if isinstance(weights, torch.nn.Module):
            raise InputTypeError(
                "A module as weights must come from load_model. Give others as model."
            )
        return load_model(method, weights, gdn=gdn, preset=preset, settings=settings)
    if method not in (DEFAULT_METHOD, weights.method):
        raise InputError(f"The module is of the method {weights.method}, not {method}.")
    return _configured(deepcopy(weights), gdn, preset, settings)


def _configured(model: Model, gdn: AnyPath | None, preset: str | None, settings: Any) -> Model:
    if gdn is not None:
        model = model.with_gdn(load_network(GlobalDisparityNetwork, gdn))
    model.configure(preset, settings)
    return model.eval()


def save_model(
    model: Model, path: AnyPath, *, training_data: str | None = None, licence: str | None = None
) -> None:
    """Write the weights, without the settings. By default they keep their file's provenance."""
    if not isinstance(model, Model) or model.method not in TRAINED_METHODS:
        raise InputTypeError("model must come from load_model, for a method with a network.")
    stated = {"training_data": training_data, "licence": licence}
    provenance = model.network.provenance._asdict() | {k: v for k, v in stated.items() if v}
    save_network(model.network, path, **provenance)
