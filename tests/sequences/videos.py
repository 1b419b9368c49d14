from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest


def write_video(name, images, rate=30, *, moments=None, codec="ffv1", turn=0):
    """From RGB or deep grey images, by default without loss. `moments` count frames' periods."""
    is_grey = images[0].ndim == 2
    with av.open(f"file:{name}", "w") as container:
        stream = container.add_stream(codec, rate)
        context = stream.codec_context
        context.height, context.width = images[0].shape[:2]
        context.pix_fmt = "gray16le" if is_grey else "bgr0" if codec == "ffv1" else "yuv420p"
        context.time_base = Fraction(1, rate)
        if turn:
            if not hasattr(stream, "set_display_rotation"):
                pytest.skip("this PyAV cannot write a rotation tag")
            stream.set_display_rotation(turn)
        for moment, image in zip(moments or range(len(images)), images, strict=True):
            layout = "gray16le" if is_grey else "rgb24"
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format=layout)
            frame.pts = moment
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return Path(name)
