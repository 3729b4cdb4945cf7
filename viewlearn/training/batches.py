"""Batches as a function of the seed and the step, so that a resumed run sees what the unbroken one would."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from viewlearn import hardware
from viewlearn.errors import InputError

UPLOAD_ROWS = 1024


class Store:
    """Decoded pixels, memory-mapped. For the length of a stage they may also be on the GPU."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.pixels = pixels
        self.resident: Tensor | None = None

    @contextmanager
    def uploaded(self, images: int) -> Iterator[None]:
        """Keeps a copy on the GPU if it fits, and if reading so many `images` would otherwise move more."""
        try:
            if images >= len(self.pixels) and hardware.fits_on_gpu(self.pixels.nbytes):
                self.resident = self._upload()
            yield
        finally:
            self.resident = None

    def _upload(self) -> Tensor:
        resident = torch.empty(self.pixels.shape, dtype=torch.uint8, device=hardware.device())
        for start in range(0, len(resident), UPLOAD_ROWS):
            resident[start : start + UPLOAD_ROWS] = torch.tensor(self.pixels[start : start + UPLOAD_ROWS])
        return resident

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        if (resident := self.resident) is not None:  # Read once: the stage may end while a batch is fetched ahead.
            return resident[to_device(rows)]
        return to_device(self.pixels.take(rows, axis=0))


class BatchSampler:
    """Goes through `rows` in a new order each epoch. Several processes each get their share of a batch.

    Every batch is full, and the last of an epoch is filled from its first, so no image is dropped and no
    shape changes. The next batch is fetched while the caller works.
    """

    def __init__(self, store: Store, rows: np.ndarray, batch_size: int, seed: int) -> None:
        processes = hardware.world_size()
        self.store, self.rows, self.seed = store, rows, seed
        self.batch_size = min(batch_size, len(rows)) // processes * processes
        if self.batch_size < 2 * processes:
            raise InputError(
                f"training needs two images per device in a batch: there are {len(rows)} training images, "
                f"and --batch-size is {batch_size}"
            )
        self.steps_per_epoch = -(-len(rows) // self.batch_size)
        self._order = (-1, rows)
        self._fetcher = ThreadPoolExecutor(1)
        self._ahead: dict[int, Future[tuple[Tensor, np.ndarray]]] = {}

    def __call__(self, step: int) -> tuple[Tensor, np.ndarray]:
        """This process's pixels (n, H, W, 3), and the rows of the whole batch."""
        batch = self._ahead.get(step) or self._fetcher.submit(self._fetch, step)
        self._ahead = {step + 1: self._fetcher.submit(self._fetch, step + 1)}
        return batch.result()

    def _fetch(self, step: int) -> tuple[Tensor, np.ndarray]:
        epoch, position = divmod(step, self.steps_per_epoch)
        if self._order[0] != epoch:
            self._order = epoch, np.random.default_rng([self.seed, epoch]).permutation(self.rows)
        rows = self._order[1].take(position * self.batch_size + np.arange(self.batch_size), mode="wrap")
        return self.store[rows.reshape(hardware.world_size(), -1)[hardware.rank()]], rows


def to_device(array: np.ndarray) -> Tensor:
    """A copy from pinned memory does not wait for the GPU to finish its queue."""
    tensor, device = torch.from_numpy(array), hardware.device()
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)
