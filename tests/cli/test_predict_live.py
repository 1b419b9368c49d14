import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from PIL import ImageGrab

from stereo import Pipeline, read_disparity
from stereo.errors import without_secrets
from stereo.io.opencv import cv2
from stereo.io.preview import colorize
from stereo.sequences.live import Camera, LiveFrames
from stereo.sequences.videos import Video
from tests.commands import refusal, stereo, succeed
from tests.conftest import REPOSITORY
from tests.sequences.rig import BY_HAND, HEIGHT, QUICK, WIDTH, wall
from tests.sequences.streams import PASSWORD, serving
from tests.sequences.videos import write_video

PATIENCE = 120
WALLS = {shift: wall(shift) for shift in (5, 10)}


@pytest.fixture(autouse=True)
def _in_an_empty_folder_without_a_proxy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("http_proxy", raising=False)


def after_each_match(monkeypatch, action):
    """`action` gets the frame's median disparity. If it returns true, Ctrl-C is pressed."""
    match = Pipeline.match_owned

    def spying(*arguments):
        frame = match(*arguments)
        if action(round(np.median(frame.result.disparity))):
            signal.raise_signal(signal.SIGINT)
        return frame

    monkeypatch.setattr(Pipeline, "match_owned", spying)


def test_two_streams_outlast_a_break_and_end_on_ctrl_c(monkeypatch, capfd):
    seen, breaks = [], ["/right"]

    def picture(path, _):
        if seen and path in breaks:
            return breaks.clear()
        return WALLS[5 if breaks else 10][path == "/right"]

    after_each_match(monkeypatch, lambda shift: seen.append(shift) or seen.count(10) == 3)
    with serving(picture) as url:
        cameras = "--left", f"{url}/left", "--right", f"{url}/right"
        result = succeed(
            "predict", *cameras, *QUICK, *BY_HAND, "--depth", "z", "--preview", "p.mp4"
        )
    depths = [np.nanmedian(read_disparity(path)) for path in sorted(Path("z").iterdir())]
    assert (depths[0], depths[-1]) == pytest.approx((4, 2), rel=0.03)
    assert len(depths) == len(seen) == len(list(Video(Path("p.mp4"))))
    assert "Warning: Two live cameras are paired by when" in result.stderr
    assert re.search(r"Lost http://127.0.0.1:\d+/right. Reconnecting", result.stderr)
    assert re.search(r"[\d.]+ frames a second, [1-9]\d* dropped", result.stderr)
    assert PASSWORD not in result.output + "".join(capfd.readouterr())


class Counting:
    """A camera that gives the next of its numbered images whenever `deliver` says so."""

    def __init__(self):
        self._wanted, self._delivered = threading.Semaphore(0), threading.Semaphore(0)

    def deliver(self, count):
        self._wanted.release(count)
        assert all(self._delivered.acquire(timeout=PATIENCE) for _ in range(count))

    def images(self, stop):
        number = 0
        while not stop.is_set():
            if self._wanted.acquire(timeout=0.01):
                yield np.full((2, 2), number := number + 1)
                self._delivered.release()


def test_the_newest_frame_is_taken_and_the_others_are_counted(caplog):
    camera, taken = Counting(), []
    frames = LiveFrames([camera], tolerance=1)
    with frames.connected(), caplog.at_level("INFO", "stereo"):
        camera.deliver(1)
        for frame in frames.until(lambda: len(taken) == 3):
            taken.append(frame.read()[0][0, 0])
            camera.deliver(4)
    assert taken == [1, 5, 9]
    assert "9 dropped" in caplog.text


def test_a_slow_method_gets_no_frame_that_was_read_ahead(monkeypatch):
    camera, seen = Counting(), []
    numbered = camera.images
    scenes = lambda _, stop: (np.hstack(wall(n[0, 0])) for n in numbered(stop))  # noqa: E731
    monkeypatch.setattr(Camera, "images", scenes)
    setting_up = Pipeline.__init__

    def slowly(*arguments, **options):
        camera._delivered.acquire()  # The first image, which began the setting up.
        camera.deliver(3)
        setting_up(*arguments, **options)

    monkeypatch.setattr(Pipeline, "__init__", slowly)
    after_each_match(monkeypatch, lambda s: seen.append(s) or camera.deliver(4) or len(seen) == 3)
    camera._wanted.release()
    succeed("predict", "--side-by-side", "/dev/video99", *QUICK, "--out", "maps")
    assert seen == [4, 8, 12]


@pytest.fixture
def device(monkeypatch):
    """What has been set. It has one size, 30 frames a second, and MJPEG or YUYV."""
    settings = {}

    class Capture:
        set, release = staticmethod(settings.__setitem__), staticmethod(lambda: None)

        def __init__(self, place, _backend):
            settings["place"] = place

        def get(self, name):
            formats = [cv2.VideoWriter.fourcc(*code) for code in ("MJPG", "YUYV")]
            code = settings[cv2.CAP_PROP_FOURCC]
            return 30 if name == cv2.CAP_PROP_FPS else code if code in formats else formats[0]

        def read(self):
            time.sleep(0.01)
            return True, np.hstack(WALLS[5])[..., ::-1]

    monkeypatch.setattr(cv2, "VideoCapture", Capture)
    after_each_match(monkeypatch, lambda shift: shift == 5)
    return settings


def test_a_device_is_asked_for_its_mode(device):
    command = "predict", "--side-by-side", "/dev/video99", *QUICK, "--out", "maps"
    mode = "--capture-size", 2 * WIDTH, HEIGHT, "--capture-rate", 30, "--capture-format", "yuyv"
    succeed(*command, *mode)
    assert device == {
        "place": "/dev/video99",
        cv2.CAP_PROP_FOURCC: cv2.VideoWriter.fourcc(*"YUYV"),
        cv2.CAP_PROP_FRAME_WIDTH: 2 * WIDTH,
        cv2.CAP_PROP_FRAME_HEIGHT: HEIGHT,
        cv2.CAP_PROP_FPS: 30,
    }
    assert f"offers {2 * WIDTH} x {HEIGHT} instead" in refusal(*command, "--capture-size", 256, 72)
    assert "offers 30 frames a second instead" in refusal(*command, "--capture-rate", 60)
    assert "offers MJPG instead" in refusal(*command, "--capture-format", "nv12")


def test_a_camera_by_its_index_is_asked_for_the_calibrated_size(device):
    matrix = "[200 0 64; 0 200 24; 0 0 1]"
    Path("calib.txt").write_text(
        f"cam0={matrix}\ncam1={matrix}\ndoffs=0\nbaseline=100\nwidth={WIDTH}\nheight={HEIGHT}\n"
    )
    succeed("predict", "--side-by-side", 1, *QUICK, "--calib", "calib.txt", "--depth", "z")
    assert device["place"] == 1
    assert device[cv2.CAP_PROP_FRAME_WIDTH] == 2 * WIDTH
    assert device[cv2.CAP_PROP_FRAME_HEIGHT] == HEIGHT


@pytest.mark.parametrize("name", ["v.mkv", "v.mp4"])
def test_a_live_video_outlasts_a_map_that_cannot_be_written(monkeypatch, name):
    seen = []

    def spoil_the_folder(shift):
        seen.append(shift)
        if len(seen) == 5:
            Path("maps").rename("first")
            Path("maps").touch()

    after_each_match(monkeypatch, spoil_the_folder)
    with serving(lambda *_: np.hstack(WALLS[10])) as url:
        message = refusal("predict", "--side-by-side", url, *QUICK, "--out=maps", "--preview", name)
    assert "Cannot write" in message
    assert len(list(Video(Path(name)))) == len(seen)


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="Windows has no SIGHUP")
def test_a_live_video_outlasts_its_terminal(monkeypatch):
    seen, previous = [], signal.signal(signal.SIGHUP, signal.SIG_DFL)
    hang_up = lambda: len(seen) == 3 and signal.raise_signal(signal.SIGHUP)  # noqa: E731
    after_each_match(monkeypatch, lambda shift: seen.append(shift) or hang_up())
    try:
        with serving(lambda *_: np.hstack(WALLS[10])) as url:
            succeed("predict", "--side-by-side", f" '{url}'", *QUICK, "--preview", "v.mp4")
    finally:
        signal.signal(signal.SIGHUP, previous)
    assert len(list(Video(Path("v.mp4")))) == 3


@contextmanager
def serving_file(name, states_length):
    class Handler(SimpleHTTPRequestHandler):
        def send_header(self, keyword, value):
            if states_length or keyword != "Content-Length":
                super().send_header(keyword, value)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{name}"
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("name", "codec", "states_length"), [("v.mkv", "ffv1", True), ("v.ts", "mpeg2video", False)]
)
def test_the_url_of_a_video_file_is_read_once_and_whole(name, codec, states_length):
    write_video(name, [np.hstack(wall(shift)) for shift in range(3, 13)], codec=codec)
    with serving_file(name, states_length) as url:
        succeed("predict", "--side-by-side", url, *QUICK, "--out", "maps")
    maps = map(read_disparity, sorted(Path("maps").iterdir()))
    assert [round(np.median(disparity)) for disparity in maps] == list(range(3, 13))


def test_a_stream_that_breaks_off_and_goes_on_anew_is_no_file(monkeypatch):
    shifts, send = iter(range(3, 30)), SimpleHTTPRequestHandler.do_GET

    def send_the_next_scene(handler):
        write_video("v.ts", [np.hstack(wall(next(shifts)))] * 5, codec="mpeg2video")
        send(handler)

    monkeypatch.setattr(SimpleHTTPRequestHandler, "do_GET", send_the_next_scene)
    with serving_file("v.ts", states_length=False) as url:
        assert not Camera(url).is_video_file()
        assert len(list(islice(Camera(url).images(threading.Event()), 8))) == 8


def test_a_file_that_is_played_as_a_stream_is_not_replayed():
    write_video("v.ts", [np.hstack(wall(shift)) for shift in range(3, 13)], codec="mpeg2video")
    with serving_file("v.ts", states_length=False) as url:
        assert len(list(islice(Camera(url).images(threading.Event()), 15))) == 10


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--side-by-side", "URL"], "No image comes from http://127.0.0.1"),
        (["--left", "URL", "--right", "r.png"], "Give a second camera"),
        (["--left", "URL", "--right", "URL"], "Give a second camera"),
        (["--left", "URL", "URL"], "follows no option"),
        (["--bag", "URL"], "takes a file"),
        (["--side-by-side", "URL", "--capture-size", 8, 8], "needs a device"),
        (["--side-by-side", "BARE"], "Cannot read ...@127.0.0.1"),
        (["--left-mask", "URL", "--side-by-side", "/dev/video99", "--status", "URL"], "is a URL"),
        (["--side-by-side", "a.png", "--disp-max", "URL"], "not a valid integer"),
        (["--side-by-side", "a.png", "--bayer", "BARE"], "is not one of"),
    ],
)
def test_no_refusal_shows_the_password(words, message, capfd):
    with serving(lambda *_: None) as url:
        wrong = url.replace(PASSWORD, f"{PASSWORD}2")
        forms = {"URL": wrong, "BARE": wrong.removeprefix("http://")}
        result = stereo(
            "predict", *(forms.get(word, word) for word in words), "--out", "m/{name}.pfm"
        )
    assert result.exit_code
    assert message in result.stderr
    assert PASSWORD not in result.output + "".join(capfd.readouterr())


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("rtsp://me:secret@camera:554/left", "rtsp://camera:554/left"),
        ("rtsp://me:se/c@r#et@camera/left", "rtsp://camera/left"),
        ("http://camera/video?user=me&pwd=secret", "http://camera/video?..."),
        ("http://camera/video?pwd=sec@ret", "http://..."),
        ("rtsp://camera/user=me&password=secret", "rtsp://camera/user=..."),
        ("rtsp:/me:secret@camera/left", "rtsp:/camera/left"),
        ("'rtsp://me:se cret@camera/left'", "'rtsp://camera/left'"),
        ("'rtsp://me:a-long-secr'", "'rtsp://...'"),
        ("rtsp://me:secret@[::1]:554/left", "rtsp://[::1]:554/left"),
        ("me:secret@camera:554/left", "...@camera:554/left"),
        ("me:se cret@10.0.0.2/left", "...@10.0.0.2/left"),
        ("camera/video?user=me&pwd=secret", "camera/video?user=me&pwd=..."),
        ("rtsp://camera:554 is not a@b.png", "rtsp://camera:554 is not a@b.png"),
        ("C:/Users/me@work/a=1/icon@2x.png", "C:/Users/me@work/a=1/icon@2x.png"),
        ("/dev/video0", "/dev/video0"),
    ],
)
def test_secrets_are_cut_from_an_address(url, shown):
    assert without_secrets(url) == str(Camera(url)) == shown


@pytest.mark.parametrize("option", ["--board", "--set"])
def test_a_long_password_with_odd_characters_is_hidden_whole(option):
    address = f"me:{PASSWORD}/#={'x' * 40}@127.0.0.1/left"
    words = ["calibrate", "--square", "25mm"] if option == "--board" else ["predict", *QUICK]
    result = stereo(*words, "--side-by-side", REPOSITORY / "samples/left.png", option, address)
    assert "...@127.0.0.1/left" in result.stderr
    assert PASSWORD not in result.output


@pytest.fixture
def display():
    if not shutil.which("Xvfb"):
        pytest.skip("needs Xvfb")
    pytest.importorskip("tkinter")
    command = [
        "Xvfb",
        *["-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", "640x480x24"],
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


def test_the_window_shows_image_and_depth_until_a_real_ctrl_c(display):
    def has_both():
        screen = np.asarray(ImageGrab.grab(xdisplay=display).convert("RGB"), int)
        of_depth = np.abs(screen - colorize(np.float32([[10]]), (0, 32))).max(axis=2) < 20
        of_image = np.abs(screen - WALLS[10][0].mean(axis=(0, 1))).max(axis=2) < 20
        return min(of_depth.sum(), of_image.sum()) > WIDTH * HEIGHT

    with serving(lambda *_: np.hstack(WALLS[10])) as url:
        words = sys.executable, "-m", "stereo", "predict", "--side-by-side", url, *QUICK, *BY_HAND
        environment = os.environ | {"DISPLAY": display, "PYTHONPATH": str(REPOSITORY)}
        with subprocess.Popen(
            [*map(str, words), "--show"], env=environment, stderr=subprocess.PIPE, text=True
        ) as process:
            deadline = time.monotonic() + PATIENCE
            try:
                while not (is_shown := has_both()) and process.poll() is None:
                    assert time.monotonic() < deadline
                    time.sleep(0.3)
            finally:  # Else a failure here would wait for the endless run.
                process.send_signal(signal.SIGINT)
            _, notes = process.communicate(timeout=PATIENCE)
    assert (is_shown, process.returncode) == (True, 0), notes
    assert "frames a second" in notes
    assert PASSWORD not in notes
    assert not any(Path().iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_no_display_is_named_before_any_work(monkeypatch):
    pytest.importorskip("tkinter")
    monkeypatch.delenv("DISPLAY", raising=False)
    assert "finds no display" in refusal("predict", "--left", "a.png", "--right", "b.png", "--show")


def test_check_takes_one_frame_of_a_stream():
    with serving(lambda *_: np.hstack(WALLS[10])) as url:
        result = succeed("check", "--side-by-side", url)
    assert "about 10 to 10" in result.stdout
