"""A frozen network on a data set: its features of any rows, computed once and kept in the cache."""

import hashlib
import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from viewlearn import hardware
from viewlearn.data import Dataset
from viewlearn.learners import feature_cache
from viewlearn.learners.precision import allow_int8
from viewlearn.models.initialization import Initialization
from viewlearn.models.member import Member
from viewlearn.models.weights import REVISIONS
from viewlearn.sizes import Size, large_enough, scaled, side_of
from viewlearn.views.augment import DRAWS, Augment


@dataclass(frozen=True)
class Recipe:
    """How to use one kind of network."""

    title: str
    side: int = 128  # Of a square with the area that it sees, unless a larger one pays
    multiple: int = 32  # Of its height and width
    grids: tuple[tuple[int, int], ...] = ()  # As in `EncoderConfig`
    cost: float = 1.0  # Its time for an image, relative to the others
    int8: bool = False  # Whether `in_int8` knows its blocks


# The last layer knows what is in an image. Middle layers keep fine detail, and their grids keep where it is.
RECIPES = {
    "convnext_tiny": Recipe("ConvNeXt-tiny", grids=((1, 4), (2, 4), (1, 1), (2, 1)), int8=True),
    "vit_small_patch14_dinov2": Recipe("DINOv2-small", 112, 14, grids=((5, 4), (8, 1)), int8=True),
    "vit_base_patch14_dinov2": Recipe("DINOv2-base", 112, 14, grids=((8, 1),), cost=3.0, int8=True),
    "resnet18": Recipe("ResNet-18", grids=((2, 4), (3, 4)), cost=0.4),
    "small": Recipe("the small encoder", 64, 8, grids=((0, 8), (2, 4), (2, 1)), cost=0.1),
}


def recipe_for(architecture: str) -> Recipe:
    return RECIPES.get(architecture.split(".")[0], Recipe(architecture))


def title_of(start: Initialization) -> str:
    """Plans and checkpoints go by it, so it tells apart the weights of one architecture."""
    title = recipe_for(start.architecture).title
    if start.earlier:
        return f"{title} of the run {hashlib.sha256(start.seen.tobytes()).hexdigest()[:4]}"
    if start.weights:
        return f"{title} from {start.weights.name}"
    return title if start.architecture in (*REVISIONS, "small") else start.architecture


class Backbone:
    """`zoom` multiplies its recipe's side. The network is built, and its weights downloaded, on first use."""

    def __init__(self, start: Initialization, dataset: Dataset, zoom: float = 1.0) -> None:
        self.recipe, self.dataset, self.zoom = recipe_for(start.architecture), dataset, zoom
        shape = scaled(dataset.preprocessing.size, zoom * self.recipe.side, self.recipe.multiple)
        wanted = start.image_size or shape
        self.start = replace(start, image_size=large_enough(wanted) if start.pretrained else wanted)
        self.size: Size = self.start.size_for(shape)
        self.name = f"{title_of(start)}{'' if start.trained else ', untrained,'} at {self.size[0]} × {self.size[1]}"
        self.cost = self.recipe.cost * (side_of(self.size) / self.recipe.side) ** 2
        self._known: dict[Augment | None, dict[int, Tensor]] = {}

    @cached_property
    def member(self) -> Member:
        if self.start.earlier:
            return Member(self.start.encoder(self.dataset, 0), name=self.name)
        encoder = self.start.encoder(self.dataset, 0, grids=self.recipe.grids, bicubic=True)
        member = Member(encoder, name=self.name, bfloat16=self.start.pretrained)
        if self.recipe.int8 and self.start.pretrained:
            allow_int8(member, self.dataset)
        return member

    @cached_property
    def seconds(self) -> float:
        """For one image, on this machine."""
        batches, labeled = 3 + 2 * torch.get_num_threads(), self.dataset.rows("train", "val", labeled=True)
        count = min(batches * self.member.batch_size, len(self.dataset.pixels))
        # Labeled images that have no features yet come first, so that the work is not lost.
        rows = np.append(labeled[self.missing(labeled)], np.arange(count))[:count]
        warming, timed = np.split(rows, [2 * count // batches])
        first, began = self._computed(warming), time.monotonic()
        second, ended = self._computed(timed), time.monotonic()
        self._keep(rows, torch.cat([first, second]))
        return (ended - began) / len(timed)

    def missing(self, rows: np.ndarray, view: Augment | None = None) -> np.ndarray:
        """Which of these rows have no features yet."""
        if view not in self._known:
            self._known[view] = self._read(view)
        return np.array([image not in self._known[view] for image in self.dataset.hashes[rows].tolist()], bool)

    def features(self, rows: np.ndarray, view: Augment | None = None) -> Tensor:
        """(rows, width). An image's random `view` follows from its pixels, so it is the same in every run."""
        self.complete(rows, view)
        return torch.stack([self._known[view][image] for image in self.dataset.hashes[rows].tolist()]).float()

    def complete(self, rows: np.ndarray, view: Augment | None = None) -> None:
        """Compute the features that these rows lack."""
        if len(new := rows[self.missing(rows, view)]):
            self._keep(new, self._computed(new, view), view)

    def _computed(self, rows: np.ndarray, view: Augment | None = None) -> Tensor:
        def shown(pixels: Tensor, part: np.ndarray) -> Tensor:
            assert view is not None
            draws = [np.random.default_rng(image).random(DRAWS, "f4") for image in self.dataset.hashes[part]]
            return view(pixels, torch.from_numpy(np.stack(draws, 1)).to(pixels.device))

        features = torch.from_numpy(self.member.features(self.dataset.pixels, rows, shown if view else None))
        # Where the network has rounded them already, half the memory will do.
        return features if self.member.precision == torch.float32 else features.bfloat16()

    def _keep(self, rows: np.ndarray, features: Tensor, view: Augment | None = None) -> None:
        new = self.missing(rows, view)
        hashes, features = self.dataset.hashes[rows[new]], features[new]
        self._known[view] |= dict(zip(hashes.tolist(), features, strict=True))
        if new.any() and self.start.pretrained:
            tensors = {"hashes": torch.from_numpy(hashes.view("i8")), self._arithmetic: features}
            feature_cache.write(self._subject(view), (hashes.tolist(), self._arithmetic), tensors)

    def _read(self, view: Augment | None) -> dict[int, Tensor]:
        def of_these_images(saved: Any) -> bool:
            return bool(np.isin(saved.get_tensor("hashes").numpy().view("u8"), self.dataset.hashes).any())

        known: dict[int, Tensor] = {}
        for part in feature_cache.read(self._subject(view), of_these_images) if self.start.pretrained else ():
            if (features := part.get(self._arithmetic)) is not None:
                known |= dict(zip(part["hashes"].numpy().view("u8").tolist(), features, strict=True))
        return known

    @property
    def _arithmetic(self) -> str:
        """Features that were rounded in different ways must not be mixed."""
        ranges = b"" if self.member.ranges is None else self.member.ranges.cpu().numpy().tobytes()
        return f"{self.member.precision} {hardware.training_dtype()} {hashlib.sha256(ranges).hexdigest()[:16]}"

    def _subject(self, view: Augment | None) -> tuple:
        preprocessing = self.dataset.preprocessing
        return self.start.architecture, self.size, self.recipe.grids, preprocessing, view, hardware.device().type
