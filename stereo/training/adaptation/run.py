"""Adapting: the model labels the user's pairs, and is then tuned on those labels."""

import logging
import timeit
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch

from stereo._utils.progress import describe_time
from stereo._utils.spelling import option
from stereo.errors import InputError
from stereo.geometry.calibration import Calibration
from stereo.inference.alignment import Alignment
from stereo.inference.inputs import Image
from stereo.io.files import AnyPath
from stereo.matcher import Matcher
from stereo.models.loading import load_model, save_model
from stereo.models.model import Model
from stereo.ops._checks import check_whole
from stereo.pipeline import Pipeline
from stereo.runtime.devices import explaining_full_memory
from stereo.training.adaptation import DEFAULT_STEPS
from stereo.training.adaptation.frames import RawPairs, pairs_of
from stereo.training.adaptation.labels import Labeller
from stereo.training.adaptation.pairs import GreyPair, PairReader
from stereo.training.adaptation.progress import tracked
from stereo.training.adaptation.tuning import plan_for, tune
from stereo.training.adaptation.warm_up import compiling_scenes
from stereo.training.quick.plan import QuickPlan

_log = logging.getLogger(__name__)

_HELD_OUT_EVERY = 8
_LEAST_AGREEMENT = 20  # Percent.
_LABELLING_COST, _TRAINING_COST = 12, 4  # Of a pixel on the CPU, against matching it once.


@dataclass(frozen=True)
class Adaptation:
    model: Model = field(repr=False)
    """As `load_model` gives one. `Matcher` takes it as `weights`."""
    agreement_before: float
    agreement_after: float
    """The percentage of pixels at which the model agrees with itself, on the pairs kept aside."""
    held_out: tuple[str, ...]
    """The names of those pairs."""

    def save(self, path: AnyPath) -> None:
        """Write the weights, as .safetensors."""
        save_model(self.model, path)


def adapt(
    left: AnyPath | Sequence[Image],
    right: AnyPath | Sequence[Image],
    *,
    calibration: Calibration | None = None,
    self_rectify: bool = False,
    weights: AnyPath | None = None,
    preset: str | None = None,
    steps: int = DEFAULT_STEPS,
    seed: int = 0,
    disp_min: int | None = None,
    disp_max: int | None = None,
    vertical: bool = False,
    row_offset: float = 0.0,
    checks: bool = True,
    device: str | torch.device = "auto",
    sync_tolerance: float | None = None,
) -> Adaptation:
    """Tune the learned method on one camera's pairs, with no truth. The result can be saved.

    Args:
        left, right: two folders, globs or videos; or two lists of paths or arrays, in step.
        calibration, self_rectify: as for `Pipeline`, if the images are raw.
        weights: the file to start from; by default the shipped one.
        preset: the one whose agreement is measured. The tuned weights serve them all.
        steps: of training.
        seed: decides the crops and the generated scenes.
        disp_min, disp_max, vertical, row_offset, device: as for `Matcher`.
        checks: leave out faulty pairs, and refuse if most are.
        sync_tolerance: the seconds by which partners' time stamps may differ; by default 0.003.
    """
    return adapt_to(
        pairs_of(left, right, sync_tolerance),
        lambda _: calibration,
        self_rectify,
        weights,
        preset,
        steps,
        seed,
        disp_min=disp_min,
        disp_max=disp_max,
        vertical=vertical,
        row_offset=row_offset,
        checks=checks,
        device=device,
    )


@torch.inference_mode(False)
def adapt_to(
    raw: RawPairs,
    calibration_for: Callable[[Any], Calibration | None],
    self_rectify: bool,
    weights: AnyPath | None,
    preset: str | None,
    steps: int,
    seed: int,
    **options: Any,
) -> Adaptation:
    """The `options` are those of `Matcher`."""
    check_whole("steps", steps, 1, 10**8)
    check_whole("seed", seed, 0, 2**31)
    # Its default settings label and train. They reach all the layers that any preset uses.
    model = load_model(weights=weights)
    matcher = Matcher(weights=model, preset=preset, **options)
    device, alignment = matcher.device, Alignment(options["vertical"], options["row_offset"])

    def pipeline_for(image: Any) -> Pipeline:
        return Pipeline(calibration_for(image), matcher, self_rectify=self_rectify)

    def agreement(pairs: list[GreyPair], title: str) -> float:
        return Labeller(model, device, preset).agreement(tracked(pairs, title, len(pairs)))

    with _working_on(device):
        with compiling_scenes() if device.type == "cuda" else nullcontext():
            training, held_out = _split(
                PairReader(pipeline_for, alignment, options["checks"]).read(raw)
            )
            plan, labeller = plan_for(model, training, steps, seed, device), Labeller(model, device)
            if device.type == "cpu":
                _announce_cpu_time(labeller, [*training, *held_out, *held_out], plan)
            before = agreement(held_out, "Measuring")
            _check_agreement(before)
            labelled = [
                labeller.label(pair) for pair in tracked(training, "Labelling", len(training))
            ]
        tune(model, plan, labelled, device)
        after = agreement(held_out, "Measuring again")
    if round(after, 1) < round(before, 1):  # As they are reported.
        _log.warning("The model agrees with itself less than before. Compare its maps before use.")

    data = f"{model.provenance.training_data}; then adapted to {len(training)} pairs without truth"
    model.provenance = model.provenance._replace(training_data=data)
    model.configure(preset, None)
    return Adaptation(model.cpu().eval(), before, after, tuple(pair.name for pair in held_out))


@contextmanager
def _working_on(device: torch.device) -> Iterator[None]:
    with (
        torch.cuda.device(device if device.type == "cuda" else -1),
        explaining_full_memory(device, f"Free some, or use {option('device', 'cpu')}."),
        # Trying out cuDNN's algorithms for each size would take longer than it saves.
        torch.backends.cudnn.flags(enabled=True, benchmark=False),
    ):
        yield


def _split(pairs: list[GreyPair]) -> tuple[list[GreyPair], list[GreyPair]]:
    aside = slice(min(len(pairs), _HELD_OUT_EVERY) // 2, None, _HELD_OUT_EVERY)
    training, held_out = pairs.copy(), pairs[aside]
    del training[aside]
    _log.info("Adapting to %d pairs, with %d more kept aside.", len(training), len(held_out))
    return training, held_out


def _check_agreement(percent: float) -> None:
    if percent < _LEAST_AGREEMENT:
        raise InputError(
            f"The model agrees with itself at only {percent:.0f} % of pixels, which leaves it "
            "too little to learn from. Check the pairs and their range with `stereo check`."
        )


def _announce_cpu_time(labeller: Labeller, labelled: Sequence[GreyPair], plan: QuickPlan) -> None:
    """Scaled from the time that one crop takes to match."""
    pair = labelled[0]
    crop = pair.views[..., : plan.crop_height, : plan.crop_width].contiguous()
    timings = timeit.repeat(lambda: labeller.match(crop, pair.disparities), number=1, repeat=3)
    matched = sum(pair.views[0].numel() for pair in labelled)
    trained = plan.steps * plan.batch * plan.crop_height * plan.crop_width
    cost = _LABELLING_COST * matched + _TRAINING_COST * trained
    duration = describe_time(min(timings) * cost / crop[0].numel())
    remedy = f"A GPU is much faster, and fewer {option('steps')} help too"
    _log.warning("This takes about %s on the CPU. %s.", duration, remedy)
