"""One call of `stereo train`: its files, and when it validates, saves and stops."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch

from stereo import distributed
from stereo._utils.concurrency import stop_requests
from stereo.errors import InputError
from stereo.io.files import AS_TAGGED, NETS, ReadOptions, check_outputs, write_files
from stereo.models.weights import save_network
from stereo.runtime.devices import explaining_full_memory
from stereo.training import inputs
from stereo.training.checkpoint import Checkpoint, Clock, checkpoint_beside, file_digest
from stereo.training.loop import check_memory, run_phases
from stereo.training.plan import Plan, Schedule
from stereo.training.recipes import schedule_of
from stereo.training.validation import Scores, describe, find_scorer, rehearse, validate

_log = logging.getLogger(__name__)
_LEAST_BETWEEN_VALIDATIONS = 5000  # Steps.

Line = dict[str, Any]
"""One line of the log. Its `step` and `steps` count within its `phase`."""


@dataclass(frozen=True)
class Run:
    plan: Plan
    out: Path
    data: Sequence[Path] = ()
    weights: Path | None = None
    """The method's weights: to start from, or those whose costs a gdn learns to read."""
    gdn: Path | None = None
    """A global disparity network to start from."""
    with_held_out: bool = False
    """Also train on the pairs that preprocessing held out."""
    licence: str | None = None
    validation: Path | None = None
    validate_every: int | None = None
    time_limit: float | None = None
    resume: bool = False
    checks: bool = True
    """Refuse data whose truth does not warp one view onto the other."""
    read_options: ReadOptions = AS_TAGGED

    @property
    def checkpoint(self) -> Path:
        return self.out.with_suffix(".checkpoint")

    @property
    def log(self) -> Path:
        return self.out.with_suffix(".log.jsonl")

    @property
    def start(self) -> Path | None:
        """The weights that are fine-tuned."""
        return self.gdn if self.plan.network == "gdn" else self.weights


def train(run: Run, device: torch.device, show: Callable[[Line], None]) -> bool:
    """Train until the plan or the time is up. Returns whether the plan is complete.

    `show` gets each line of the log. The weights are written only when the plan is complete.
    """
    clock = Clock(run.time_limit)
    _check_files(run)
    datasets = inputs.open_data(run.data, run.with_held_out, run.read_options)
    if run.checks:
        inputs.check_truth(datasets)
    held_out = [pair for dataset in datasets for pair in dataset.validation_pairs]
    scorer = find_scorer(run.validation, held_out, run.read_options)
    if scorer:
        rehearse(scorer)
    elif run.validate_every:
        raise InputError("--validate-every needs pairs to score. Name a folder with --validate.")
    digest = inputs.data_digest(datasets, distributed.world_size())
    last = _stopped_run(run, digest)
    model = inputs.initial_model(run.plan, run.start, run.weights, last)
    validated_settings = model.settings
    model.configure(None, run.plan.method_settings)
    network = model.for_training(device).network
    earlier = network.provenance if run.start else None
    provenance = inputs.provenance_of(run.plan, datasets, earlier, run.licence)
    origin = Checkpoint(
        _description(run), digest, 0, {}, {}, network.format_version, network.config
    )
    last = last or origin
    with explaining_full_memory(device, "Train on fewer pairs."):
        schedule = schedule_of(run.plan, model, [d.pairs for d in datasets], device)
    check_memory(schedule, device)

    @cache  # Computed only when needed, which for a resumed run is at its end.
    def scores_before() -> Scores | None:
        if not (scorer and run.start):
            return None
        return validate(inputs.starting_model(run.plan, run.start, run.weights), scorer, device)

    tenth = schedule.phases[-1].steps // 10
    interval = run.validate_every or max(tenth, _LEAST_BETWEEN_VALIDATIONS)
    done = min(last.step, schedule.steps - 1)  # With less data, a run of epochs has become shorter.
    if distributed.rank() == 0:
        if not done and (before := scores_before()):
            _log.info("Validation of the starting weights: %s", describe(before))
        _cut_log(run.log, done, schedule)
    with (
        explaining_full_memory(device, "Lower --batch, --crop or --disparities."),
        torch.backends.cudnn.flags(enabled=True, benchmark=True),
        stop_requests() as interrupted,
    ):
        for progress in run_phases(run.plan, schedule, device, done, last.optimizers):
            is_complete = progress.step == schedule.steps
            # Whether the steps since the last report have passed a multiple of the interval.
            is_due = is_complete or progress.phase_step % interval < progress.step - done
            done, seconds = progress.step, round(clock.seconds(), 2)
            # If one process has to stop, all do, and at the same step.
            vote = torch.tensor(float(clock.is_late() or interrupted.is_set()), device=device)
            must_stop = bool(distributed.mean(vote))
            if distributed.rank() == 0:
                if is_complete:  # Before validating, which may fail.
                    save_network(network, run.out, **provenance._asdict())
                    run.checkpoint.unlink(missing_ok=True)
                elif must_stop or clock.is_time_to_save():
                    weights, state = network.state_dict(), progress.optimizer.state()
                    stopped = replace(origin, step=done, network=weights, optimizers=state)
                    stopped.save(run.checkpoint)
                line: Line = {"phase": progress.phase, "step": progress.phase_step}
                line |= {"steps": progress.phase_steps, "seconds": seconds}
                if scorer and is_due:
                    with progress.optimizer.averaged():
                        line["validation"] = validate(model, scorer, device, validated_settings)
                if is_complete and (before := scores_before()):
                    line["validation_before"] = before
                _append(run.log, line | progress.metrics)
                show(line | progress.metrics)
            if must_stop:
                break
    return done == schedule.steps


def _check_files(run: Run) -> None:
    if any(path and path.resolve() == run.out.resolve() for path in (run.weights, run.gdn)):
        raise InputError(f"{run.out} would replace the weights it starts from. Name another file.")
    checkpoint_beside(run.out, run.resume, [run.weights, run.gdn])
    check_outputs([run.out, run.checkpoint, run.log], [run.weights, run.gdn])
    if run.gdn is not None and run.plan.network != "gdn":
        raise InputError("--gdn names a global disparity network to tune. Add --network gdn.")


def _description(run: Run) -> dict[str, Any]:
    """What a resumed run must repeat."""
    files = {"weights": run.weights, "gdn": run.gdn}
    return run.plan.as_dict() | {name: path and file_digest(path) for name, path in files.items()}


def _stopped_run(run: Run, data_digest: str) -> Checkpoint | None:
    if not run.checkpoint.exists():
        if run.resume:
            _log.warning("There is no %s, so the run starts from its first step.", run.checkpoint)
        return None
    # An upgrade may have changed the shipped weights since.
    is_shipped = run.plan.network != "gdn" and run.weights and run.weights.parent == NETS
    last = Checkpoint.load(run.checkpoint, _description(run), ["weights"] if is_shipped else [])
    if last.inputs != data_digest:  # No error: the user may have had to remove a broken pair.
        _log.warning("The data or the number of processes is not that of the stopped run.")
    return last


def _cut_log(log: Path, done: int, schedule: Schedule) -> None:
    """A run that was killed has logged steps past its checkpoint, which it now takes again."""
    starts = accumulate((phase.steps for phase in schedule.phases), initial=0)
    start_of = {phase.objective.name: next(starts) for phase in schedule.phases}

    def is_done(text: bytes) -> bool:
        try:
            line = json.loads(text)
            return start_of[line["phase"]] + line["step"] <= done
        except (ValueError, KeyError, TypeError):  # The run was killed while it wrote this line.
            return False

    lines = log.read_bytes().splitlines(keepends=True) if done and log.exists() else []
    if kept := [*filter(is_done, lines)]:
        write_files({log: b"".join(kept)})
    else:
        log.unlink(missing_ok=True)


def _append(log: Path, line: Line) -> None:
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("a", encoding="utf-8") as file:
        file.write(json.dumps(line) + "\n")
