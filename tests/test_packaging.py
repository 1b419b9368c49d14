"""What the wheel and the sdist hold, and that the wheel needs no checkout."""

import os
import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

import stereo
from tests.conftest import REPOSITORY
from tests.models.small import read_provenance

SHIPPED = ("learned", "mc-cnn-fast", "mc-cnn-accurate", "resmatch-fast", "resmatch-hybrid")
INFO = f"stereo_cuda-{stereo.__version__}.dist-info"


def build(kind, source, folder):
    builders = pytest.importorskip(f"hatchling.builders.{kind}")
    builder = getattr(builders, f"{kind.title()}Builder")(str(source))
    (path,) = builder.build(directory=str(folder), versions=["standard"])
    return Path(path)


def files_in(folder, pattern="**/*"):
    return {path.relative_to(folder).as_posix() for path in folder.glob(pattern) if path.is_file()}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build("wheel", REPOSITORY, tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def site(wheel):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(wheel.parent / "site")
    return wheel.parent / "site"


def test_the_wheel_holds_all_that_is_needed_and_nothing_else(site):
    data = {
        *files_in(REPOSITORY, "cuda/*/*.cu"),
        *files_in(REPOSITORY, "cuda/*/*.cuh"),
        *(f"nets/{name}.safetensors" for name in SHIPPED),
        *(f"samples/{name}" for name in ("left.png", "right.png", "truth.png", "calib.txt")),
        *("nets/README.md", "samples/README.md"),
    }
    info = "METADATA", "RECORD", "WHEEL", "entry_points.txt", "licenses/LICENSE"
    assert files_in(site) == {
        *files_in(REPOSITORY, "stereo/**/*.py"),
        *("stereo/py.typed", "stereo/evaluation/report.html", "stereo/io/viewer.html"),
        *(f"stereo/_data/{name}" for name in data),
        *(f"{INFO}/{name}" for name in info),
    }


def test_the_wheels_weights_are_under_its_own_licence(site):
    assert "License-Expression: MIT\n" in (site / INFO / "METADATA").read_text("utf-8")
    assert {read_provenance(path).licence for path in site.rglob("*.safetensors")} == {"MIT"}


def test_the_sdist_has_no_other_weights_and_builds_the_same_wheel(wheel, tmp_path):
    with tarfile.open(build("sdist", REPOSITORY, tmp_path)) as archive:
        for member in archive:  # Not extractall, whose filter early Python 3.10 lacks.
            (path := tmp_path / member.name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(member).read())
    source = tmp_path / f"stereo_cuda-{stereo.__version__}"
    assert {path.stem for path in source.glob("nets/*.safetensors")} == set(SHIPPED)

    def record(path):
        with zipfile.ZipFile(path) as archive:
            return archive.read(f"{INFO}/RECORD").decode().splitlines()

    assert record(build("wheel", source, tmp_path)) == record(wheel)


def test_the_wheels_command_and_weights_work_outside_the_checkout(site, tmp_path):
    script = f"""
import importlib.metadata, stereo.io.files
(command,) = importlib.metadata.Distribution.at({str(site / INFO)!r}).entry_points
stereo.Matcher(disp_max=8, device="cpu")
print(command.group, command.name, stereo.io.files.SAMPLES, sep="\\n")
command.load()(["--version"])
"""
    environment = os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert output.decode().splitlines() == [
        *("console_scripts", "stereo"),
        str(site / "stereo" / "_data" / "samples"),
        f"stereo, version {stereo.__version__}",
    ]


def test_no_message_or_help_assumes_that_the_user_is_in_a_checkout(site):
    of_a_checkout = re.compile(r"""pip install ["']?\.|[ "'](?:nets|samples|docs)/""")
    assert [p for p in site.rglob("*.py") if of_a_checkout.search(p.read_text("utf-8"))] == []
