"""The ray-traced scenes that our networks train on, as a torch data set for any other network."""

import gc
import logging
import os
from collections.abc import Callable, Sequence
from operator import index as as_integer
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, get_worker_info

from stereo.datasets.tensors import Item
from stereo.errors import DeviceError, InputTypeError
from stereo.ops._checks import MAX_DISPARITIES, check_whole
from stereo.runtime.devices import explaining_full_memory, resolve_device
from stereo.training.quick.batches import usable_truth
from stereo.training.quick.camera import add_glare, draw_borders, draw_cameras, record
from stereo.training.scenes.render import render
from stereo.training.scenes.sampling import draw_scenes, draw_tilts
from stereo.training.scenes.textures import make_textures

_log = logging.getLogger(__name__)
_TEXTURES = 128  # They take 100 MB.
_FORKED = (
    "The forked workers of a DataLoader cannot use the GPU. To render there, give it "
    "num_workers=0 or multiprocessing_context='spawn'."
)


def generated_dataset(
    size: tuple[int, int] = (416, 320),
    disp_max: int = 128,
    seed: int = 0,
    *,
    length: int = 10_000_000,
    transform: Callable[[Item], Item] | None = None,
    device: str | torch.device = "auto",
) -> "GeneratedScenes":
    """A torch `Dataset` of ray-traced pairs, with the items of `open_dataset`.

    Args:
        size: width and height.
        disp_max: disparities lie in [0, disp_max). The few pixels beyond are unknown.
        seed: with the index, it decides the item. Another seed also has other textures.
        length: how many items there are. It changes none of them.
        transform: takes each item to the one that is given out.
        device: where they are rendered. Their tensors are always on the CPU.
    """
    if not isinstance(size, Sequence) or len(size) != 2:
        raise InputTypeError(f"size must be (width, height), not {size!r}.")
    for side in size:
        check_whole("Each side of size", side, 16, 4096)
    check_whole("disp_max", disp_max, 8, MAX_DISPARITIES)
    check_whole("seed", seed, 0, 2**64)
    check_whole("length", length, 1, 2**62)
    return GeneratedScenes((int(size[0]), int(size[1])), disp_max, seed, length, transform, device)


class GeneratedScenes(Dataset[Item]):
    """Renders each item when it is asked for. It leaves torch's global generators alone."""

    def __init__(
        self,
        size: tuple[int, int],
        disp_max: int,
        seed: int,
        length: int,
        transform: Callable[[Item], Item] | None,
        device: str | torch.device,
    ) -> None:
        self.size, self.disp_max, self.seed, self.transform = size, disp_max, seed, transform
        self._length, self._asked_device = length, device
        self.device, self._process = resolve_device(device), os.getpid()
        textures = torch.from_numpy(make_textures(_TEXTURES, [], seed))
        self._textures = {textures.device: textures, self.device: textures.to(self.device)}

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Item:
        if not -len(self) <= (index := as_integer(index)) < len(self):
            raise IndexError(f"There is no item {index} among {len(self)}.")
        index, device = index % len(self), self._usable_device()
        with (
            torch.cuda.device(device if device.type == "cuda" else -1),
            torch.autocast(device.type, enabled=False),  # The caller's would change the images.
            explaining_full_memory(device, "Render smaller scenes, or on the CPU."),
        ):
            views, truth, visible = (maps[0].cpu() for maps in self._render(index, device))
        left, right = (view / 255 for view in views)
        name = f"generated-{self.seed}-{index}"
        item = {"name": name, "left": left, "right": right, "disparity": truth, "visible": visible}
        return item if self.transform is None else self.transform(item)

    def _render(self, index: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
        """A batch of one. All is drawn on the host, so that every device shows the same."""
        random, textures = np.random.default_rng([self.seed, index]), self._textures[device]
        shape, disparities = self.size[::-1], range(self.disp_max)
        drawn = (
            draw_scenes(random, 1, shape, disparities, len(textures)),
            draw_tilts(random, 1, shape),
            draw_cameras(random, is_real=np.array([False])),
            draw_borders(random, 1),
        )
        scenes, tilts, cameras, borders = (torch.from_numpy(each).to(device) for each in drawn)
        generator = torch.Generator().manual_seed(int(random.integers(2**63)))

        light, truth, visible = render(scenes, tilts, textures, shape)
        noise = torch.randn(light.shape, generator=generator).to(device)
        views, shows_scene = record(add_glare(light, generator), noise, cameras, borders, 3)
        return views.byte(), *usable_truth(truth, visible, shows_scene, disparities)

    def _usable_device(self) -> torch.device:
        if self._process == os.getpid():
            return self.device
        if self.device.type == "cuda":
            if self._asked_device != "auto":
                raise DeviceError(_FORKED)
            if not (worker := get_worker_info()) or worker.id == 0:
                _log.warning("Rendering on the CPU, which is far slower. %s", _FORKED)
        # The parent's garbage may hold CUDA's objects, and freeing one here would abort the worker.
        gc.freeze()
        self.device, self._process = torch.device("cpu"), os.getpid()
        return self.device

    def __reduce__(self) -> tuple[Any, ...]:
        """A spawned worker makes the textures anew, and is not sent 100 MB of them."""
        options = self.size, self.disp_max, self.seed, len(self), self.transform, self.device
        return type(self), options, {"_asked_device": self._asked_device}

    def __repr__(self) -> str:
        return f"<{len(self)} generated pairs of {self.size[0]} x {self.size[1]}, seed {self.seed}>"
