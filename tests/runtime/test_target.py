import re

import pytest

from stereo import StereoError
from stereo.io.files import CUDA_SOURCES
from stereo.runtime.cuda.target import Target, Version, choose_target

CUDA_12_1 = [50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90]
CUDA_13_0 = [75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121]
OLD, NEW = Version(12, 1), Version(13, 0)


@pytest.mark.parametrize(
    ("capability", "supported", "nvrtc", "driver", "expected"),
    [
        *((arch, CUDA_13_0, NEW, NEW, f"sm_{arch}") for arch in CUDA_13_0),
        (86, CUDA_12_1, OLD, Version(12, 0), "sm_86"),  # A cubin runs on an older minor driver.
        (107, CUDA_13_0, NEW, NEW, "sm_103"),
        (89, [80, 86, 87], OLD, OLD, "sm_86"),  # Not the Tegra's.
        (87, [80, 86], OLD, OLD, "compute_86"),  # A Tegra runs no other card's cubin.
        (120, CUDA_12_1, OLD, NEW, "compute_90"),  # The GPU is newer than the toolkit.
    ],
)
def test_the_target_follows_the_device(capability, supported, nvrtc, driver, expected):
    assert str(choose_target("a GPU", capability, supported, nvrtc, driver)) == expected


@pytest.mark.parametrize(
    ("capability", "supported", "nvrtc", "driver", "remedy"),
    [
        (61, CUDA_13_0, NEW, NEW, "starts at sm_75. Install a torch built for CUDA 12.6"),
        (61, CUDA_13_0, NEW, Version(12, 8), "CUDA 12.6"),  # A newer driver would not help.
        (37, CUDA_12_1, OLD, Version(11, 4), "Choose a newer GPU"),
        (120, CUDA_12_1, OLD, Version(12, 0), "Update the NVIDIA driver to CUDA 12.1"),
        (90, CUDA_13_0, NEW, Version(12, 8), "Update the NVIDIA driver"),
    ],
)
def test_with_no_target_the_message_names_everything(capability, supported, nvrtc, driver, remedy):
    with pytest.raises(StereoError) as caught:
        choose_target("GeForce X", capability, supported, nvrtc, driver)
    for part in (
        "GeForce X",
        f"sm_{capability}",
        f"NVRTC {nvrtc}",
        f"CUDA {driver} driver",
        remedy,
    ):
        assert part in str(caught.value)


@pytest.mark.parametrize(
    ("name", "features"), [("sm_86", 86), ("compute_120", 120), ("sm_90/75", 75), ("sm_75/90", 75)]
)
def test_names_read_back(name, features):
    assert (str(Target.parse(name)), Target.parse(name).features) == (name, features)


def test_a_malformed_name_is_refused():
    with pytest.raises(StereoError, match="write it as sm_86"):
        Target.parse("8.6")


def test_kernels_pick_instructions_only_by_the_macro_that_can_be_forced():
    paths = list(CUDA_SOURCES.rglob("*.cu*"))
    assert paths
    for path in paths:
        assert not re.search(r"__CUDA_ARCH__|#include <", path.read_text()), path.name
