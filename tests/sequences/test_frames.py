import os
import sys
from pathlib import Path

import av
import numpy as np
import pytest

from stereo import StereoError
from stereo.io.opencv import cv2
from stereo.sequences.frames import pair_by_time
from stereo.sequences.inputs import is_sequence, open_frames
from stereo.sequences.videos import Picture, Video, writing_video
from tests.sequences.videos import write_video

IMAGES = np.random.default_rng(0).integers(0, 256, (10, 16, 32, 3), np.uint8)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def touch(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def listed(*sources):
    frames = open_frames(*map(Path, sources))
    return [(frame.name, *(path.as_posix() for path in frame.files)) for frame in frames]


@pytest.mark.parametrize(
    ("sources", "left", "right", "name"),
    [
        (("a", "b"), "a/#.png", "b/#.JPG", "#"),
        (("a", "b"), "a/#.png", "b/00#.png", "#"),
        (("a", "b"), "a/left#.png", "b/right#.png", "left#"),
        (("a", "b"), "a/roll_#_L.png", "b/roll_#_R.png", "roll_#_L"),
        (("a", "b"), "a/imgL#.png", "b/imgR#.png", "imgL#"),
        (("a", "b"), "a/cam0-#.png", "b/cam1-#.png", "cam0-#"),
        (("a [1]", "b [1]/*.png"), "a [1]/#.png", "b [1]/#.png", "#"),
        (("A*", "B*"), "A#.png", "B#.tif", "A#"),
        (("*.0.jp2", "*.1.jp2"), "#.0.jp2", "#.1.jp2", "#.0"),
        (("s/*/im0.png", "s/*/im1.png"), "s/#/im0.png", "s/#/im1.png", "#/im0"),
        (("a/**", "b/**"), "a/x/#.png", "b/x/#.png", "x/#"),
        (("**/c2/*", "**/c3/*"), "x/y/c2/#.png", "x/y/c3/#.png", "x/y/c2/#"),
    ],
)
def test_partners_are_found_by_name_and_a_gap_shifts_nothing(sources, left, right, name):
    def numbered(number, *texts):
        return tuple(text.replace("#", str(number)) for text in texts)

    touch(*numbered(10, left, right), *numbered(2, left, right), *numbered(3, left))
    expected = [numbered(2, name, left, right), numbered(3, name, left)]
    assert listed(*sources) == [*expected, numbered(10, name, left, right)]


@pytest.mark.skipif(sys.platform == "darwin", reason="these are one name there")
def test_names_that_differ_only_in_how_an_accent_is_stored_are_two_frames():
    names = "e\u0301", "\u00e9"
    touch(*(f"{side}/{name}.png" for side in "ab" for name in names))
    assert listed("a", "b") == [(name, f"a/{name}.png", f"b/{name}.png") for name in names]


def test_litter_is_no_frame():
    touch("a/1.png", "a/._1.png", "a/Thumbs.db", "a/times.txt", "a/old.png/2.png")
    assert listed("a") == listed("a/*") == [("1", "a/1.png")]


def test_a_file_is_no_glob_whatever_its_name():
    touch("a[1].png")
    assert [is_sequence(Path(name)) for name in ("a[1].png", "a[2].png")] == [False, True]


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        (("a", "a"), "among both the left and the right"),
        (("a", "times"), "No names pair up"),
        (("a", "twice"), "would be the same frame"),
        (("a", "."), "There is no image in ."),
        (("a", "b/*.png"), "There is no image in b"),
        (("a", "b"), "b does not exist"),
        (("a/1.png", "a"), "is a single file, but a is a folder"),
        (("a", "empty.mp4"), "empty.mp4 is a video"),
        (("absent.mp4",), "Cannot read absent.mp4"),
        (("empty.mp4",), "empty.mp4 is empty"),
        (("text.mp4",), "text.mp4 is no video"),
        (("30.avi", "60.avi"), "30 frames a second, but 60.avi has 60"),
    ],
)
def test_what_is_no_sequence_is_named(sources, message):
    touch("a/1.png", "times/1007.png", "twice/1.png", "twice/1.jpg", "empty.mp4")
    Path("text.mp4").write_text("<html>")
    for rate in (30, 60):
        write_video(f"{rate}.avi", IMAGES, rate)
    with pytest.raises(StereoError, match=message):
        listed(*sources)


@pytest.mark.parametrize(
    "name",
    ["左 %d.MKV", *([os.fsdecode(b"\xe9.mkv"), "12:30.mkv"] if sys.platform == "linux" else [])],
    ids=ascii,
)
def test_a_video_gives_its_frames_in_rgb_order_from_any_path(name):
    write_video("v.mkv", IMAGES).rename(name)
    frames = list(open_frames(Path(name)))
    assert [frame.name for frame in frames[:2]] == ["000000", "000001"]
    np.testing.assert_array_equal([frame.read()[0] for frame in frames], IMAGES)


def test_a_tag_that_is_not_utf_8_does_no_harm():
    video = write_video("v.mkv", IMAGES)
    content = video.read_bytes()
    assert b"Lavf" in content  # The encoder's name.
    video.write_bytes(content.replace(b"Lavf", b"L\xe9vf"))
    assert len(list(open_frames(video))) == len(IMAGES)


def test_a_grey_video_keeps_16_bits():
    deep = IMAGES[..., 0].astype(np.uint16) * 16 + 3
    video = Video(write_video("v.mkv", deep))
    np.testing.assert_array_equal([picture.pixels for picture in video], deep)


def test_a_truncated_video_gives_what_it_has_and_says_so(caplog):
    path = write_video("v.avi", IMAGES)
    path.write_bytes(path.read_bytes()[: -5 * IMAGES[0].size])
    pictures = list(Video(path))
    assert f"ends after {len(pictures)} frames, but states 10" in caplog.text
    np.testing.assert_array_equal([picture.pixels for picture in pictures[:4]], IMAGES[:4])


def test_a_damaged_frame_is_named_and_costs_only_itself():
    path = write_video("v.mp4", IMAGES[:, :, :16].repeat(4, 1).repeat(4, 2), codec="mpeg4")
    with av.open(path) as container:
        last = [packet for packet in container.demux() if packet.size][-1]
    content = bytearray(path.read_bytes())
    content[last.pos + last.size // 2 : last.pos + last.size] = bytes(last.size - last.size // 2)
    path.write_bytes(content)
    *sound, damaged = open_frames(path)
    assert [frame.read()[0].shape for frame in sound] == [(64, 64, 3)] * 9
    with pytest.raises(StereoError, match=r"v\.mp4 is damaged at 0\.30 s"):
        damaged.read()


def test_frames_beyond_the_shorter_video_are_left_out_with_a_warning(caplog):
    frames = open_frames(write_video("l.avi", IMAGES), write_video("r.avi", IMAGES[:-1]))
    assert len(list(frames)) == 9
    assert caplog.messages == ["Left out 1 of 10 frames, which one video lacks:\n  r.avi at 0.30 s"]


def test_a_dropped_frame_does_not_put_two_videos_out_of_step():
    left = [Picture(n, n / 30, False) for n in (0, 1, 3, 4)]
    right = [Picture(n, n / 30 + 0.01, False) for n in (0, 2, 3, 4, 5)]
    pairs = [tuple(p and p.frame for p in pair) for pair in pair_by_time(left, right, 1 / 60)]
    assert pairs == [(0, 0), (1, None), (None, 2), (3, 3), (4, 4), (None, 5)]


def numbered_video(name, moments, codec, rate=25):
    """The brightness of each frame tells its moment."""
    images = [np.full((32, 32, 3), 20 + 6 * moment, np.uint8) for moment in moments]
    return write_video(name, images, rate, moments=list(moments), codec=codec)


def paired_moments(*videos):
    frames = (frame for frame in open_frames(*videos) if frame.is_paired)
    return [tuple(round((image.mean() - 20) / 6) for image in frame.read()) for frame in frames]


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [(".ts", "mpeg2video"), (".mkv", "ffv1"), (".mp4", "libx264"), (".mov", "libx264")],
)
@pytest.mark.parametrize("right", [range(4, 30), [n for n in range(2, 24) if n not in (9, 10, 20)]])
def test_videos_pair_by_their_stamps(suffix, codec, right):
    videos = (
        numbered_video(f"l{suffix}", range(2, 24), codec),
        numbered_video(f"r{suffix}", right, codec),
    )
    assert paired_moments(*videos) == [(n, n) for n in right if n < 24]


@pytest.mark.parametrize(
    ("name", "codec"), [("r.ts", "libx264"), ("r.avi", "libx264"), ("r.h264", "libx264")]
)
def test_videos_without_a_common_clock_start_together(name, codec):
    videos = numbered_video("l.mp4", range(12), "mpeg4"), numbered_video(name, range(12), codec)
    assert paired_moments(*videos) == [(n, n) for n in range(12)]


def test_videos_that_cannot_be_in_step_are_refused():
    left = write_video("l.mkv", IMAGES, 100, moments=range(0, 100, 10))
    with pytest.raises(StereoError, match="usually differ by 20 ms"):
        open_frames(left, write_video("r.mkv", IMAGES, 100, moments=range(2, 100, 10)))
    with pytest.raises(StereoError, match=r"start at 0\.00 s and 9\.00 s"):
        open_frames(left, write_video("r.mkv", IMAGES, 100, moments=range(900, 1000, 10)))


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_rotation_tag_is_applied_as_opencv_does(turns):
    path = write_video("v.mov", IMAGES, turn=90 * turns, codec="mpeg4")
    capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG)
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    shown, (first, *_) = capture.read()[1][..., ::-1], Video(path)
    assert cv2.absdiff(first.pixels, np.ascontiguousarray(shown)).mean() < 10


def film(path, is_live=False):
    with writing_video(path, 10, is_live) as add:
        for image in np.tile(IMAGES, (6, 4, 4, 1)):
            add(image)


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize("missing", [10, 30_000])
@pytest.mark.parametrize("name", ["v.mkv", "v.mp4", "v.avi"])
def test_a_failed_write_keeps_the_old_video_and_what_a_camera_gave(name, missing, is_live):
    resource = pytest.importorskip("resource")
    film(path := Path(name), is_live)
    whole, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(whole) - missing, limits[1]))
    try:
        with pytest.raises(StereoError, match=f"Cannot write {name}: [Ff]ile too large"):
            film(path, is_live)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == whole
    others = [other for other in Path().iterdir() if other != path]
    assert [len(list(Video(other))) > 40 for other in others] == [True] * is_live
