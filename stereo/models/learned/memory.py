"""How much memory the learned method takes. The figures are fitted to measured peaks."""

from stereo.models.learned.config import MAX_VOLUME_PIXELS, RUNS, Config, LearnedSettings
from stereo.models.learned.levels import BAND_OVERLAP
from stereo.models.model import Footprint
from stereo.ops._checks import MAX_DISPARITIES
from stereo.ops.guided_sgm import checkpoint_bytes

_UPSAMPLED_SHARE = 0.39  # Of a level's memory, if the upsampler has the last word there.
_UNFUSED_BYTES = 500  # More for each pixel, where the CPU runs the refiner's layers one by one.
_LEAST_BAND_ROWS = 4 * BAND_OVERLAP  # So that at most half of the work is done twice.


def working_bytes(
    config: Config, settings: LearnedSettings, pixels: int, disparities: int, on_gpu: bool
) -> int:
    """For one pair, matched in one piece."""
    largest = _largest_run(settings) ** 2 * pixels
    finest = largest * _per_pixel(config, on_gpu) * (1 if settings.passes else _UPSAMPLED_SHARE)
    # A further level shrinks the volume. The estimate must not fall, since tiles are sized by it.
    sizes = pixels, min(pixels, 4 * MAX_VOLUME_PIXELS)
    return int(finest + max(_volume_bytes(config, settings, n, disparities, on_gpu) for n in sizes))


def band_pixels(
    config: Config,
    settings: LearnedSettings,
    budget: int,
    height: int,
    width: int,
    disparities: int,
    on_gpu: bool,
) -> int:
    """The most pixels in a band with which the pair fits the budget; 0 if no band will do."""
    pixels, scale, per_pixel = height * width, _largest_run(settings), _per_pixel(config, on_gpu)
    levels = settings.levels_for(pixels)
    if not config.fine_scales or levels == 1:
        return 0
    # For the whole image: the views, the maps, and the states of two levels, once more in parts.
    held = pixels * scale**2 * (90 + (1.2 if on_gpu else 2.4) * config.channels(True)[1])
    spare = budget - held - _volume_bytes(config, settings, pixels, disparities, on_gpu)
    least = max(_LEAST_BAND_ROWS * width * scale, pixels / 4 ** (levels - 1))
    return int(spare / per_pixel) if spare / per_pixel >= least else 0


def training_footprint(config: Config, settings: LearnedSettings, in_16_bits: bool) -> Footprint:
    passes, coarse_passes = float(settings.passes), settings.coarse_passes * (settings.levels != 1)
    if config.fine_scales and passes and coarse_passes:  # Some steps take one more at each level.
        passes, coarse_passes = (passes + 1) * (0.75 if config.polisher else 1), coarse_passes + 1
    passes += coarse_passes / 3
    values = 650 + passes * (400 + 2.2 * config.refiner_channels)
    return Footprint(values * (2 if in_16_bits else 4), 5 if in_16_bits else 9)


def _largest_run(settings: LearnedSettings) -> float:
    return max(run.size for run in RUNS[settings.runs])


def _per_pixel(config: Config, on_gpu: bool) -> float:
    channels = config.channels(has_volume=True)[0]
    if on_gpu:
        return 760 + 12.5 * channels
    return 900 + 24 * channels + (0 if config.pyramid else _UNFUSED_BYTES)


def _volume_bytes(
    config: Config, settings: LearnedSettings, pixels: int, disparities: int, on_gpu: bool
) -> float:
    """Of the largest volume, with those of the coarser sizes."""
    levels, scale = settings.levels_for(pixels), _largest_run(settings)
    if config.fine_scales and levels > 1:
        scale = max(run.size / 2 ** (levels + run.more_levels - 1) for run in RUNS[settings.runs])
    elif not settings.passes:
        scale /= 2
    count = min(int(disparities * scale) + (0 if scale == 1 else 2), MAX_DISPARITIES)
    per_pixel = 5.5 * count + 4 / 3 * checkpoint_bytes(count) if on_gpu else 9.5 * count
    return pixels * scale**2 * per_pixel
