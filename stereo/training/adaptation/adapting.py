"""Adapting: the model labels the user's pairs, and is then tuned on those labels."""

import logging
import timeit
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from functools import partial
from threading import Event
from typing import Any

import torch

from stereo._utils.concurrency import stop_requests
from stereo._utils.progress import describe_time, tracked
from stereo._utils.spelling import option
from stereo.errors import InputError
from stereo.geometry.calibration import Calibration
from stereo.inference.inputs import Alignment, Image
from stereo.io.files import AnyPath
from stereo.matcher import Matcher
from stereo.models.loading import load_model, save_model
from stereo.models.model import Model
from stereo.ops._checks import check_whole
from stereo.pipeline import Pipeline
from stereo.runtime.devices import explaining_full_memory
from stereo.training.adaptation import DEFAULT_STEPS
from stereo.training.adaptation.frames import RawPairs, pairs_of
from stereo.training.adaptation.labels import Labeller, for_cropping
from stereo.training.adaptation.pairs import CameraPair, PairReader
from stereo.training.adaptation.resuming import Checkpoints, Work
from stereo.training.adaptation.tuning import compiling_scenes, plan_for, tune
from stereo.training.loop import Progress
from stereo.training.quick.plan import QuickPlan

_log = logging.getLogger(__name__)

_LEAST_AGREEMENT = 20  # Percent.
_LABELLING_COST, _TRAINING_COST = 12, 7  # On the CPU, as multiples of matching a pixel once.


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
    raw: RawPairs | None,
    calibration_for: Callable[[Any], Calibration | None],
    self_rectify: bool,
    weights: AnyPath | None,
    preset: str | None,
    steps: int,
    seed: int,
    checkpoints: Checkpoints | None = None,
    **options: Any,
) -> Adaptation:
    """The `options` are those of `Matcher`.

    With `checkpoints` this may raise `Stopped`; and without `raw` pairs, it resumes from there.
    """
    check_whole("steps", steps, 1, 10**8)
    check_whole("seed", seed, 0, 2**31)
    # Labelling and training use the default preset, which runs every layer that the others do.
    model = load_model(weights=weights)
    matcher = Matcher(weights=model, preset=preset, **options)
    device, alignment = matcher.device, Alignment(options["vertical"], options["row_offset"])

    def pipeline_for(image: Any) -> Pipeline:
        return Pipeline(calibration_for(image), matcher, self_rectify=self_rectify)

    def pause(progress: Progress | None = None) -> None:
        if checkpoints:
            checkpoints.pause(work, model, progress, interrupted.is_set())

    def pausing(pairs: list[CameraPair], title: str) -> Iterator[CameraPair]:
        for pair in tracked(pairs, title, len(pairs)):
            pause()
            yield pair

    with (
        torch.cuda.device(device if device.type == "cuda" else -1),
        explaining_full_memory(device, f"Free some, or use {option('device', 'cpu')}."),
        # Trying out cuDNN's algorithms for each size would take longer than it saves.
        torch.backends.cudnn.flags(enabled=True, benchmark=False),
        ExitStack() as stack,
    ):
        with compiling_scenes() if device.type == "cuda" else nullcontext():
            if raw:
                reader = PairReader(pipeline_for, alignment, options["checks"], model.inputs)
                work = Work(reader.read(raw))
                counts = len(work.training), len(work.held_out)
                _log.info("Adapting to %d pairs, with %d more kept aside.", *counts)
            else:
                assert checkpoints
                work = checkpoints.load()
                _log.info("Resuming, with the pairs and the labels in %s.", checkpoints.path)
            interrupted = stack.enter_context(stop_requests()) if checkpoints else Event()
            plan = plan_for(model, work.training, steps, seed, device)
            labeller = Labeller(model, device)
            if device.type == "cpu":
                _announce_cpu_time(labeller, work, plan)
            if work.agreement_before is None:
                measuring = pausing(work.held_out, "Measuring")
                work.agreement_before = Labeller(model, device, preset).agreement(measuring)
            if (before := work.agreement_before) < _LEAST_AGREEMENT:
                raise InputError(
                    f"The model agrees with itself at only {before:.0f} % of pixels, which leaves "
                    "it too little to learn from. Check the pairs and their range with "
                    "`stereo check`."
                )
            if unlabelled := work.training[len(work.labels) :]:
                for pair in pausing(unlabelled, "Labelling"):
                    work.labels.append(labeller.label(pair))
        labelled = list(map(partial(for_cropping, device=device), work.training, work.labels))
        for progress in tune(model, plan, labelled, device, work.tuned):
            if progress.step < steps:
                pause(progress)
        measuring = tracked(work.held_out, "Measuring again", len(work.held_out))
        after = Labeller(model, device, preset).agreement(measuring)
    if round(after, 1) < round(before, 1):  # As they are reported.
        _log.warning("The model agrees with itself less than before. Compare its maps before use.")

    earlier = model.provenance.training_data
    data = f"{earlier}; then adapted to {len(work.training)} pairs without truth"
    model.provenance = model.provenance._replace(training_data=data)
    model.configure(preset, None)
    held_out = tuple(pair.name for pair in work.held_out)
    return Adaptation(model.cpu().eval(), before, after, held_out)


def _announce_cpu_time(labeller: Labeller, work: Work, plan: QuickPlan) -> None:
    """Say how long the work will take, judging by the time that one crop takes to match."""
    pair = work.held_out[0]
    crop = pair.views[..., : plan.crop_height, : plan.crop_width].contiguous()
    match = partial(labeller.match, crop[:1], crop[1:], pair.disparities)
    timings = timeit.repeat(match, number=1, repeat=3)
    measurements = 2 if work.agreement_before is None else 1
    to_match = work.training[len(work.labels) :] + measurements * work.held_out
    matched = sum(pair.views[0, 0].numel() for pair in to_match)
    steps = plan.steps - (work.tuned.step if work.tuned else 0)
    trained = steps * plan.batch * plan.crop_height * plan.crop_width
    cost = _LABELLING_COST * matched + _TRAINING_COST * trained
    duration = describe_time(min(timings) * cost / crop[0, 0].numel())
    remedy = f"A GPU is much faster, and fewer {option('steps')} help too"
    _log.warning("This takes about %s on the CPU. %s.", duration, remedy)
