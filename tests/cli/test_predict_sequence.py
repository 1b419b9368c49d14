import os
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from stereo import Matcher, read_disparity
from stereo.errors import FileError
from stereo.io.images import read_image
from stereo.io.opencv import cv2
from stereo.io.preview import colorize
from stereo.models.mc_cnn.gdn import GlobalDisparityNetwork
from stereo.sequences import matching
from tests.commands import refusal, stereo, succeed
from tests.models.small import saved, small_network
from tests.sequences.videos import write_video
from tests.torchrun import on_two_processes

METHOD = ["--method", "census"]
FOLDERS = ["predict", "--left", "l", "--right", "r", *METHOD]
GIVEN = [*FOLDERS, "--disp-max", 16, "--out", "maps"]


def wall(shift, seed=0):
    """A textured wall at that disparity. With one seed, the left views are the same."""
    noise = np.random.default_rng(seed).integers(0, 256, (48, 320), np.uint8)
    texture = cv2.GaussianBlur(noise, (0, 0), 0.7)
    return texture[:, :192], texture[:, shift : shift + 192]


def save(pairs):
    for number, pair in enumerate(pairs):
        for folder, view in zip("lr", pair, strict=True):
            Path(folder).mkdir(exist_ok=True)
            Image.fromarray(view).save(f"{folder}/{number}.png")


def shifts(folder="maps"):
    maps = {int(path.stem): read_disparity(path) for path in Path(folder).glob("[0-9]*")}
    return {number: round(np.median(maps[number][:, 100:])) for number in sorted(maps)}


def contents(folder):
    paths = Path(folder).rglob("[!.]*.*")
    return {path.relative_to(folder): path.read_bytes() for path in paths}


@pytest.fixture(autouse=True)
def _in_a_folder_with_four_frames(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(wall(shift) for shift in (3, 4, 5, 6))


@pytest.fixture(autouse=True)
def _on_one_thread():
    """As under torchrun. Tiny frames are also many times faster so."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def calls(monkeypatch):
    """The names of the `Matcher` methods that get called. All calls must come from this thread."""
    names, thread = [], threading.current_thread()

    def spy(name, method):
        def spying(*arguments, **options):
            assert threading.current_thread() is thread
            names.append(name)
            return method(*arguments, **options)

        return spying

    for name in ("__init__", "__call__", "find_range", "check"):
        monkeypatch.setattr(Matcher, name, spy(name, getattr(Matcher, name)))
    return names


def test_bad_frames_are_reported_and_only_they_are_made_later(calls, device):
    pairs = [wall(3 + number % 9) for number in range(20)]
    save(pairs)
    Path("l/0.png").write_bytes(Path("l/0.png").read_bytes()[:200])
    Path("r/7.png").unlink()
    result = stereo(*GIVEN, "--device", device)
    assert result.exit_code == 1
    summary = result.stderr.partition("Error: Skipped 2 of 20 frames")[2]
    assert "0.png is truncated" in summary
    assert "7.png has no partner in r" in summary
    assert shifts() == {number: 3 + number % 9 for number in range(20) if number not in (0, 7)}
    assert (calls.count("__init__"), calls.count("__call__")) == (1, 18)

    save(pairs[:1])
    Image.fromarray(pairs[7][1]).save("r/7.png")
    assert "Kept 18 of 20" in succeed(*GIVEN, "--device", device).stderr
    assert calls.count("__call__") == 20
    assert shifts() == {number: 3 + number % 9 for number in range(20)}


def test_each_frame_gets_the_files_of_a_single_pair(device):
    outputs = {"out": "png", "depth": "tif", "cloud": "ply", "status": "png", "right-out": "pfm"}
    Path("calib.txt").write_text(
        "cam0=[200 0 96; 0 200 24; 0 0 1]\ncam1=[200 0 98; 0 200 24; 0 0 1]\n"
        "doffs=2\nbaseline=100\nwidth=192\nheight=48\n"
    )
    common = [*METHOD, "--disp-max", 16, "--calib", "calib.txt", "--device", device]
    folders = [f"--{name}=all/{name}" for name in outputs]
    notes = succeed(*FOLDERS, *common, *folders, "--out=all/out/{name}.png").stderr
    assert (notes.count("Rectified camera"), notes.count("Cloud:")) == (1, 1)
    for n in range(4):
        files = [f"--{name}=each/{name}/{n}.{suffix}" for name, suffix in outputs.items()]
        succeed("predict", "--left", f"l/{n}.png", "--right", f"r/{n}.png", *common, *files)
    assert len(contents("all")) == 20
    assert contents("all") == contents("each")


def test_videos_and_joined_frames_give_the_maps_of_folders():
    succeed(*GIVEN)
    pairs = [[np.dstack([view] * 3) for view in wall(shift)] for shift in (3, 4, 5, 6)]
    for name, images in zip(("l.mkv", "r.avi"), zip(*pairs, strict=True), strict=True):
        write_video(name, images)
    write_video("both.mkv", [np.hstack(pair) for pair in pairs])
    for index, source in enumerate(
        [("--left", "l.mkv", "--right", "r.avi"), ("--side-by-side", "both.mkv")]
    ):
        command = "predict", *source, *METHOD, "--disp-max", 16, "--out", index
        succeed(*command)
        for n in range(4):
            expected = read_disparity(f"maps/{n}.pfm")
            np.testing.assert_allclose(read_disparity(f"{index}/{n:06}.pfm"), expected, atol=0.01)
        assert "Kept 4 of 4" in succeed(*command).stderr


def test_a_frame_that_one_video_has_dropped_is_no_failure():
    left, right = ([np.dstack([wall(3 + n)[side]] * 3) for n in range(5)] for side in (0, 1))
    write_video("l.mkv", left), write_video("r.mkv", right[:2] + right[3:], moments=[0, 1, 3, 4])
    result = succeed("predict", "--left", "l.mkv", "--right", "r.mkv", *METHOD, "--out", "maps")
    assert result.stderr.count("Warning: Left out 1 of 5 frames") == 1
    assert shifts() == {0: 3, 1: 4, 3: 6, 4: 7}


def test_the_home_folder_is_found_inside_quotes(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    succeed(*GIVEN, "--left", "~/l/*.png", "--out", "~/maps/{name}.npy")
    assert shifts() == {0: 3, 1: 4, 2: 5, 3: 6}


def test_masks_for_each_frame():
    for number in range(4):
        Image.fromarray(np.indices((48, 192))[0] >= number).save(f"mask{number}.png")
    succeed(*GIVEN, "--left-mask", "mask{name}.png")
    unknown = [np.isnan(read_disparity(f"maps/{number}.pfm")).sum() for number in range(4)]
    assert unknown == [0, 192, 384, 576]


@pytest.mark.parametrize("limits", [[], ["--disp-max", 16], ["--preview-scale", 2, 7]])
def test_all_previews_have_one_colour_scale(limits):
    save([wall(3), wall(12, seed=1)])
    succeed(*FOLDERS, *limits, "--out", "maps", "--preview", "pictures", "--status", "s")
    pictures = [read_image(f"pictures/{number}.png") for number in range(4)]
    assert len({picture[96:].tobytes() for picture in pictures}) == 1
    assert len({picture[50, 300].tobytes() for picture in pictures}) == 4
    if "--disp-max" in limits:
        expected = colorize(read_disparity("maps/1.pfm"), (0, 16), read_image("s/1.png") != 0)
        np.testing.assert_array_equal(pictures[1][:96:2, ::2], expected)


def test_a_fault_that_sets_in_later_is_named_with_its_frame():
    save([wall(6), wall(6), wall(6), wall(6)[:1] * 2])
    warnings = [
        line for line in succeed(*GIVEN, "--recheck", 3).stderr.splitlines() if "Warn" in line
    ]
    assert [line[:18] for line in warnings] == ["Warning: Frame 3: "]
    assert "Warning" not in succeed(*GIVEN, "--recheck", 4, "--no-checks").stderr


def changing_scenes():
    """Each kind of frame whose range could depend on which frames came before."""
    dark = (np.tile(np.arange(192, dtype=np.uint8) // 64, (48, 1)),) * 2
    save([wall(4), wall(9), wall(60, seed=1), dark, wall(40), wall(44), dark, wall(7), wall(30)])
    return [*FOLDERS, "--recheck", 4, "--device", "cpu"]


@pytest.mark.parametrize("frames_before", [1, 3, 6])
def test_an_interrupted_run_ends_with_the_files_of_a_whole_one(monkeypatch, frames_before):
    command = changing_scenes()
    succeed(*command, "--out", "whole", "--preview", "whole")
    match, allowed = Matcher.__call__, iter(range(frames_before))

    def interrupted(*arguments):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return match(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Matcher, "__call__", interrupted)
        assert stereo(*command, "--out", "parts", "--preview", "parts").exit_code == 1
    assert len(contents("parts")) == 2 * frames_before
    resumed = succeed(*command, "--out", "parts", "--preview", "parts")
    assert f"Kept {frames_before} of 9" in resumed.stderr
    assert contents("parts") == contents("whole")


def test_two_processes_write_the_files_of_one():
    command = changing_scenes()
    Path("r/5.png").write_bytes(b"")
    alone = stereo(*command, "--out", "one", "--preview", "one")
    shared = on_two_processes(*command, "--out", "two", "--preview", "two")
    assert shared.returncode
    assert shared.stderr.count(alone.stderr[alone.stderr.index("Error: ") :]) == 1
    assert len(contents("two")) == 16
    assert contents("two") == contents("one")
    assert "in 2 processes" in shared.stderr
    assert "Kept 8 of 9" in stereo(*command, "--out", "two", "--preview", "two").stderr


@pytest.mark.parametrize(
    ("change", "options", "redone"),
    [
        (lambda: None, [], 0),
        (lambda: None, ["--set", "p1=3"], 4),
        (lambda: None, ["--status", "labels"], 4),
        (lambda: Path("maps/1.pfm").unlink(), [], 1),
        (lambda: Path("maps/1.pfm").write_text("edited"), [], 1),
        (lambda: os.utime("r/2.png", (0, 0)), [], 1),
    ],
)
def test_a_frame_is_kept_only_if_nothing_about_it_changed(calls, change, options, redone):
    succeed(*GIVEN)
    change()
    succeed(*GIVEN, *options)
    assert calls.count("__call__") == 4 + redone


def test_a_newly_asked_cost_volume_redoes_the_frames(calls):
    command = [*GIVEN, "--method", "mc-cnn-ad"]
    succeed(*command)
    succeed(*command, "--cost-volume", "costs")
    assert calls.count("__call__") == 8
    assert np.load("costs/3.npz")["cost_volume"].shape == (48, 192, 16)


def test_a_changed_gdn_redoes_the_frames_and_is_never_replaced(calls):
    weights = saved(small_network("mc-cnn-fast"), Path())
    gdn = saved(GlobalDisparityNetwork(16), Path()).rename("0.npy")
    command = [*GIVEN, "--method", "mc-cnn-fast", "--weights", weights, "--gdn", gdn]
    succeed(*command)
    assert "Kept 4 of 4" in succeed(*command).stderr
    os.utime(gdn, (0, 0))
    succeed(*command)
    assert calls.count("__call__") == 8

    content = gdn.read_bytes()
    assert "0.npy" in refusal(*command, "--out", "{name}.npy")
    assert gdn.read_bytes() == content


def test_a_map_that_its_format_cannot_hold_costs_only_its_frame():
    save([wall(5)[::-1]])
    result = stereo(*GIVEN, "--disp-min", -8, "--out", "maps/{name}.png")
    assert "0: A KITTI PNG holds disparities from 0" in result.stderr
    assert shifts() == {1: 4, 2: 5, 3: 6}


@pytest.mark.parametrize("options", [[], ["--disp-max", 16, "--no-checks"]])
def test_too_small_a_budget_ends_the_run_at_its_first_frame(calls, options):
    save([[np.tile(view, (4, 1)) for view in wall(3)]] * 4)
    message = refusal(*FOLDERS, *options, "--out", "maps", "--max-memory", "1MB")
    assert message.startswith("Error: Images of 192 x 192 need")
    assert "Raise --max-memory" in message
    assert calls.count("__call__") <= 1


def test_a_full_disk_ends_the_run(monkeypatch):
    def fail(contents):
        raise FileError("Cannot write: no space left.")

    monkeypatch.setattr(matching, "write_files", fail)
    assert refusal(*GIVEN) == "Error: Cannot write: no space left."


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "as in --out maps"),
        (["--out", "-"], "standard output"),
        (["--out", "d.pfm"], "names one file"),
        (["--status", "film.mp4"], "names one file"),
        (["--confidence", "out.mcap"], "names one file"),
        (["--out", "rtsp://me:secret@camera/maps"], "rtsp:/camera/maps/0.pfm, which is a URL"),
        (["--out", "maps/{name}.jpg"], "names no disparity format"),
        (["--out", "maps", "--confidence", "maps"], "named twice"),
        (["--preview", "r"], "would lie among the frames"),
        (["--left", "l/*.png", "--preview", "l"], "named twice"),
        (["--out", "l/0.png/maps"], "is not a folder"),
        (["--out", "maps", "--left-mask", "absent.png"], "Cannot read absent.png"),
        (["--depth", "z", "--focal", 1, "--baseline", "1m"], "focal length of 1"),
    ],
)
def test_a_mistake_is_named_before_any_work(options, message, calls):
    before = contents(".")
    result = stereo(*FOLDERS, *options)
    assert result.exit_code
    assert message in result.stderr
    assert (contents("."), calls) == (before, [])
