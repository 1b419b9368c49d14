from pathlib import Path

import numpy as np

from stereo.io.opencv import cv2


def write_video(name, images, rate=30, options=()):
    """Without loss, from RGB or grey images."""
    codec, size = cv2.VideoWriter.fourcc(*"FFV1"), images[0].shape[1::-1]
    writer = cv2.VideoWriter(name, cv2.CAP_FFMPEG, codec, rate, size, options)
    for image in images:
        writer.write(image if image.ndim == 2 else np.ascontiguousarray(image[..., ::-1]))
    writer.release()
    return Path(name)
