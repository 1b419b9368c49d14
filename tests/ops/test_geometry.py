import numpy as np
import pytest
import torch

from stereo.geometry.calibration import is_blank, on_surfaces
from stereo.geometry.cameras import Lens, camera_matrix
from stereo.geometry.rectification import RectifiedCamera, Warp
from stereo.io.opencv import cv2
from stereo.ops.geometry import GpuWarp, surface_pixels

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("focal", [40, 90], ids=["gaps", "inside"])
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_it_agrees_with_opencv_within_one_grey_level(dtype, channels, focal):
    lens = Lens(camera_matrix(60, 60, 33, 20), np.array([0.1, 0, 0, 0, 0]), "pinhole")
    view = RectifiedCamera(np.eye(3), camera_matrix(focal, focal, 30, 22))
    warp = Warp(lens, (67, 41), view, (59, 45))
    noise = np.random.default_rng(0).integers(1, 256, (2, 41, 67, channels)).astype(np.float32)
    # OpenCV 4 rounds positions to 1/32 px, which moves pure noise by several levels.
    images = np.stack([np.atleast_3d(cv2.GaussianBlur(n, (0, 0), 1)) for n in noise]).astype(dtype)
    images[:, 10:20, 10:20, 3:] = 0

    expected = np.stack([np.atleast_3d(warp(image.squeeze())) for image in images])
    on_gpu = GpuWarp(warp, "left", torch.device("cuda"))
    rectified = on_gpu(torch.from_numpy(images).cuda().movedim(-1, 1)).movedim(1, -1).cpu().numpy()
    assert rectified.dtype == dtype
    np.testing.assert_allclose(rectified.astype(float), expected, atol=1, rtol=0)


@pytest.mark.parametrize("trusted_share", [0.55, 0.65, 0.95])
def test_it_keeps_what_opencv_keeps(trusted_share):
    random = np.random.default_rng(0)
    disparity = random.uniform(0, 2.02, (83, 131)).astype(np.float32)
    disparity[40:, 70:] += 5
    disparity[random.random(disparity.shape) < 0.01] = np.nan
    trusted = random.random(disparity.shape) < trusted_share
    image = random.integers(0, 256, (83, 131, 3), np.uint8)
    image[:30, :40], image[50:, :40, :2] = 255, 7

    expected = on_surfaces(disparity, trusted & ~is_blank(image))
    inputs = (torch.from_numpy(a).cuda() for a in (disparity, trusted, image.transpose(2, 0, 1)))
    assert 0 < expected.sum() < trusted.sum()
    np.testing.assert_array_equal(surface_pixels(*inputs).cpu(), expected)
