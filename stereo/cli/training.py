"""Shows a training run as it goes, and says at its end what came of it."""

import logging

import torch
from rich.progress import Progress

from stereo import distributed
from stereo._utils.progress import progress_bars
from stereo.cli.console import echo, filtering_log
from stereo.runtime.devices import resolve_device
from stereo.training.run import Line, Run, train
from stereo.training.validation import Scores, describe

_log = logging.getLogger(__name__)
_LINES = 20


def train_and_report(run: Run, device: str, how_to_resume: str) -> bool:
    """Whether the run is complete."""
    with distributed.process_group(device, for_tensors=True) as own_device:
        chosen, reports = resolve_device(own_device), distributed.rank() == 0
        with (
            torch.cuda.device(chosen if chosen.type == "cuda" else -1),
            filtering_log(_OnlyOnce()),
            progress_bars(reports, transient=False) as bars,
        ):
            display = _Display(bars)
            is_complete = train(run, chosen, display.show)
    if not reports:
        return is_complete
    last = display.last
    if is_complete:
        echo(f"Wrote {run.out} and {run.log}", err=True)
    else:
        echo(
            f"Stopped after {last['step']} of {last['steps']} steps ({last['phase']}), at "
            f"{run.checkpoint}. To go on, {how_to_resume}.",
            err=True,
        )
    if "validation_before" in last:
        _compare(last["validation_before"], last["validation"])
    return is_complete


class _Display:
    """A bar on a terminal; elsewhere a line for every twentieth of a phase."""

    def __init__(self, bars: Progress) -> None:
        self._bars, self._bar = bars, bars.add_task("Preparing", total=None)
        self.last: Line = {}

    def show(self, line: Line) -> None:
        bars, step, steps = self._bars, line["step"], line["steps"]
        status = f"{line['phase']}: loss {line['loss']:.3f}, {line['bad']:.1f} % wrong"
        bars.update(self._bar, completed=step, total=steps, description=status)
        before = self.last["step"] if self.last.get("phase") == line["phase"] else 0
        if bars.disable and _LINES * step // steps > _LINES * before // steps:
            bars.console.print(f"Step {step} of {steps}, {line['seconds']:.0f} s, {status}")
        if scores := line.get("validation"):
            bars.console.print(f"Validation at step {step}: {describe(scores)}")
        self.last = line


class _OnlyOnce(logging.Filter):
    """Each validation would repeat the same warnings about its folder."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        is_new = (message := record.getMessage()) not in self._seen
        self._seen.add(message)
        return is_new


def _compare(before: Scores, after: Scores) -> None:
    echo(f"Bad pixels before: {describe(before)}")
    echo(f"Bad pixels after:  {describe(after)}")
    # Rounded as they are printed.
    if worse := [title for title in after if round(after[title], 2) > round(before[title], 2)]:
        _log.warning(
            "The tuned weights are worse than those that they started from, in %s. Keep the old "
            "ones, or tune with more pairs or a lower --rate.",
            "every figure" if len(worse) == len(after) else " and ".join(map(repr, worse)),
        )
