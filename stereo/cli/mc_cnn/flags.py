"""MC-CNN's flags: which exist for a data set and an architecture, and what each is called here."""

import difflib
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from stereo.cli.options import warn_of_repeat
from stereo.errors import InputError, InputTypeError

PRESETS = {"kitti": "kitti2012", "kitti2015": "kitti2015", "mb": "middlebury"}
METHODS = {
    "fast": "mc-cnn-fast",
    "slow": "mc-cnn-accurate",
    "ad": "mc-cnn-ad",
    "census": "mc-cnn-census",
}
ACTIONS = ("train_tr", "train_all", "test_te", "test_all", "submit", "predict", "time")

# These take numbers. Their defaults are the library's, for the preset.
METHOD_FLAGS = {
    "L1": "arm_length", "tau1": "arm_threshold",
    "cbca_i1": "aggregations_before", "cbca_i2": "aggregations_after",
    "pi1": "p1", "pi2": "p2", "sgm_i": "sgm_passes", "sgm_q1": "q1", "sgm_q2": "q2",
    "alpha1": "alpha", "tau_so": "edge_threshold",
    "blur_sigma": "blur_sigma", "blur_t": "blur_threshold",
}  # fmt: skip
TRAINING_FLAGS = {
    "l1": "layers", "fm": "channels", "ks": "kernel", "l2": "head_layers", "nh2": "head_width",
    "lr": "learning_rate", "mom": "momentum", "m": "margin", "pow": "hinge_power",
    "true1": "match_within", "false1": "mismatch_from", "false2": "mismatch_to",
    "subset": "subset", "hflip": "mirror", "vflip": "flip", "scale": "scale",
    "hscale": "stretch", "d_hscale": "right_stretch",
    "rotate": "rotation", "d_rotate": "right_rotation",
    "hshear": "shear", "d_hshear": "right_shear",
    "trans": "shift", "d_vtrans": "right_shift",
    "brightness": "brightness", "d_brightness": "right_brightness",
    "contrast": "contrast", "d_contrast": "right_contrast",
    "d_exp": "other_exposure", "d_light": "other_lighting",
}  # fmt: skip
PLAN_FLAGS = {"bs": "batch", "seed": "seed"}
_RENAMED = METHOD_FLAGS | TRAINING_FLAGS | PLAN_FLAGS

STAGES: dict[str, dict[str, Any]] = {
    "cnn": {},
    "cbca1": {"aggregations_before": 0},
    "sgm": {"sgm_passes": 0},
    "cbca2": {"aggregations_after": 0},
    "occlusion": {"fill_occlusions": False},
    "mismatch": {"fill_mismatches": False},
    "subpixel_enchancement": {"subpixel": False},
    "median": {"median": False},
    "bilateral": {"blur": False},
}
"""In order and in MC-CNN's spelling, each with the setting that turns it off."""
SKIPS = {
    "cbca": ("cbca1", "cbca2"),
    "sgm": ("sgm",),
    "occlusion": ("occlusion", "mismatch"),
    "subpixel_enchancement": ("subpixel_enchancement",),
    "median": ("median",),
    "bilateral": ("bilateral",),
}

_NUMBERS = (*_RENAMED, "gpu", "disp_max", "ds")
_TEXTS = ("net_fname", "left", "right", "d")
_SWITCHES = ("debug", "make_cache", "use_cache", "print_args", "tiny")
_ZERO_OR_ONE = ("at", "hflip", "vflip")
_CHOICES = {
    "a": ACTIONS,
    "sm_terminate": ("", *STAGES),
    "sm_skip": ("", *SKIPS),
    "rect": ("imperfect", "perfect"),
    "color": ("gray", "rgb"),
}
_ALL = (*_NUMBERS, *_TEXTS, *_SWITCHES, *_CHOICES, "at")

_OF_NETWORKS = ("l1", "fm", "ks", "lr", "bs", "mom", "true1", "false1", "false2")
_ONLY_FOR = {
    **dict.fromkeys(_OF_NETWORKS, (("fast", "slow"),)),
    **dict.fromkeys(("m", "pow"), (("fast",),)),
    **dict.fromkeys(("l2", "nh2"), (("slow",),)),
    **dict.fromkeys(("d_exp", "d_light"), (("mb",), ("fast", "slow"))),
    "at": (("kitti", "kitti2015"), ("fast", "slow")),
}
"""The command must name one of each group."""


@dataclass(frozen=True)
class Call:
    dataset: str
    arch: str
    words: Sequence[str]
    flags: Mapping[str, Any]
    """Only those that were given, without their dash."""

    @classmethod
    def parse(cls, dataset: str, arch: str, words: Sequence[str]) -> "Call":
        flags: dict[str, Any] = {}
        for word in (rest := iter(words)):
            name = _known_name(word)
            for group in _ONLY_FOR.get(name, ()):
                if dataset not in group and arch not in group:
                    raise InputError(f"{word} is only for {' and '.join(group)}. Leave it out.")
            if name in flags and name not in _SWITCHES:
                warn_of_repeat(word)
            flags[name] = name in _SWITCHES or _value(name, next(rest, None))
        if "a" not in flags and "print_args" not in flags:
            raise InputError(f"Name an action with -a: {', '.join(ACTIONS)}.")
        return cls(dataset, arch, words, flags)

    @property
    def method(self) -> str:
        return METHODS[self.arch]

    @property
    def preset(self) -> str:
        return PRESETS[self.dataset]

    @property
    def has_network(self) -> bool:
        return self.arch in ("fast", "slow")

    def renamed(self, names: Mapping[str, str]) -> dict[str, Any]:
        return {name: self.flags[flag] for flag, name in names.items() if flag in self.flags}


@contextmanager
def named_by_flag() -> Iterator[None]:
    """Turn the library's "p1 must be ..." into "-pi1 must be ..."."""
    try:
        yield
    except (InputError, InputTypeError) as error:
        name, must, rest = str(error).partition(" must be ")
        for flag, ours in _RENAMED.items():
            if name == ours:
                raise InputError(f"-{flag}{must}{rest}") from error
        raise


def _known_name(word: str) -> str:
    if word.startswith("-") and word[1:] in _ALL:
        return word[1:]
    close = difflib.get_close_matches(word.lstrip("-"), _ALL, n=1)
    remedy = f"Did you mean -{close[0]}?" if close else "See `stereo mc-cnn --help`."
    raise InputError(f"MC-CNN has no flag {word!r}. {remedy}")


def _value(name: str, text: str | None) -> Any:
    if text is None:
        raise InputError(f"-{name} needs a value. Put one after it.")
    if name in _CHOICES and text not in _CHOICES[name]:
        choices = ", ".join(filter(None, _CHOICES[name]))
        raise InputError(f"-{name} cannot be {text!r}: choose {choices}.")
    if name in _CHOICES or name in _TEXTS:
        return text
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"-{name} must be a number, not {text!r}.")
    if name in _ZERO_OR_ONE:
        if number not in (0, 1):
            raise InputError(f"-{name} must be 0 or 1, not {text}.")
        return bool(number)
    return int(number) if number.is_integer() else number  # Lua has one kind of number.
