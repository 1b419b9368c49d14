"""Describes the public interface as text. `python -m tests.interface` rewrites interface.txt."""

import dataclasses
import inspect
import json
import re
from pathlib import Path

import click
import numpy as np

import stereo
from stereo import errors
from stereo.cli.mc_cnn import flags
from stereo.geometry.boards.result import BoardCalibration
from stereo.models import METHODS, PRESETS, TRAINED_METHODS
from stereo.models.loading import find_model
from stereo.training.adaptation.adapting import Adaptation
from stereo.training.published.plan import PublishedSettings
from tests.commands import every_command

PINNED = Path(__file__).with_suffix(".txt")


def describe():
    sections = {
        "Library": _library(),
        "Ops": (_signature(f"ops.{n}", getattr(stereo.ops, n)) for n in stereo.ops.__all__),
        "Methods: their settings, and what each preset changes": _methods(),
        "What `stereo train --set` takes": _training(),
        "Commands": _commands(),
        "Flags of `stereo mc-cnn`": _mc_cnn_flags(),
        "Parameters of `stereo ros`": _ros_parameters(),
        "Environment": _environment(),
    }
    return "\n".join("\n".join([f"# {title}", *lines, ""]) for title, lines in sections.items())


def _signature(name, function):
    """Without annotations, whose text differs between versions of Python."""
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def _library():
    matcher = stereo.Matcher(method="census", device="cpu", disp_max=2, checks=False)
    calibration = stereo.Calibration(size=(4, 3), focal=1, baseline=1)
    pipeline = stereo.Pipeline(calibration, matcher)
    instances = {
        "Matcher": matcher,
        "Calibration": calibration,
        "Pipeline": pipeline,
        "Result": stereo.Result(disparity=0, confidence=0, status=0),
    }
    scores = stereo.evaluate(lambda left, _: left[:, 0], [[*np.ones((3, 3, 4))]], report=False)
    for name in stereo.__all__:
        export = getattr(stereo, name)
        if export is stereo.Status:
            yield from (f"Status.{status.name} = {status.value}" for status in export)
        elif export is stereo.StereoError:
            kinds = {k.__bases__[-1].__name__ for k in errors.StereoError.__subclasses__()}
            yield f"StereoError, also one of: {', '.join(sorted(kinds))}"
        elif export is not stereo.ops:
            yield _signature(name, export)
        if name in instances:
            yield from _members(name, instances[name])
    yield from (f"calibrate's result.{name}" for name in BoardCalibration.__annotations__)
    for method in (BoardCalibration.save, BoardCalibration.save_camera_info):
        yield _signature(f"calibrate's result.{method.__name__}", method)
    yield from _members("adapt's result", Adaptation(None, 0.0, 0.0, ()))
    yield from _members("Pipeline's frame", pipeline(*np.zeros((2, 3, 4))))
    yield from _members("evaluate's scores", scores)


def _members(owner, instance):
    for name in dir(instance):
        if not name.startswith("_") or name == "__call__":
            member, path = getattr(instance, name), f"{owner}.{name}"
            yield _signature(path, member) if callable(member) else path


def _assignments(values):
    return " ".join(f"{name}={value}" for name, value in values.items())


def _methods():
    yield f"presets: {' '.join(PRESETS)}"
    for name in METHODS:
        method = find_model(name)()
        defaults = dataclasses.asdict(method.settings)
        yield f"{name}: {_assignments(defaults)}"
        for preset, settings in method.presets.items():
            changes = {k: v for k, v in dataclasses.asdict(settings).items() if v != defaults[k]}
            yield f"{name} {preset}: {_assignments(changes) or 'nothing'}"


def _training():
    for method in TRAINED_METHODS:
        yield f"{method}: {_assignments(find_model(method)().config)}"
    for name, value in dataclasses.asdict(PublishedSettings()).items():
        yield f"published: {name}={value}"


def _commands():
    for name, command in every_command():
        yield name
        arguments = [p for p in command.params if isinstance(p, click.Argument)]
        options = sorted(set(command.params) - set(arguments), key=lambda option: option.opts)
        yield from (f"{name} {_parameter(parameter)}" for parameter in (*arguments, *options))


def _parameter(parameter):
    facts = parameter.to_info_dict()
    names = "/".join([*parameter.opts, *parameter.secondary_opts])
    words = [names.upper() if isinstance(parameter, click.Argument) else names]
    if not facts.get("is_flag"):
        words.append(_type(parameter.type))
    if parameter.multiple or parameter.nargs < 0:
        words.append("...")
    if parameter.required:
        words.append("required")
    if facts["default"] is not None and facts["default"] is not False:
        words.append(f"= {json.dumps(facts['default'])}")
    return " ".join(words)


def _type(kind):
    if isinstance(kind, click.Choice):
        return "|".join(kind.choices)
    if isinstance(kind, click.Tuple):
        return " ".join(map(_type, kind.types))
    return f"<{kind.name.split()[0]}>"


def _mc_cnn_flags():
    for name in sorted(flags._ALL):
        takes = "<number>" if name in flags._NUMBERS else "<text>"
        if name in flags._ZERO_OR_ONE:
            takes = "0|1"
        if name in flags._CHOICES:
            takes = "|".join(filter(None, flags._CHOICES[name]))
        yield f"-{name}" if name in flags._SWITCHES else f"-{name} {takes}"


def _ros_parameters():
    """From the source, since importing it takes a ROS."""
    source = (Path(stereo.__file__).parent / "ros" / "parameters.py").read_text("utf-8")
    for name, kind, default in re.findall(r"(\w+): (\w+) = _parameter\(\s*([^,]+),", source):
        yield f"{name} <{kind}> = {default}"


def _environment():
    sources = (path.read_text("utf-8") for path in Path(stereo.__file__).parent.rglob("*.py"))
    return sorted({name for text in sources for name in re.findall(r'"(STEREO_\w+)"', text)})


if __name__ == "__main__":
    PINNED.write_text(describe(), "utf-8")
