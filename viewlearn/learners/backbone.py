"""A frozen network on a data set: its features of any rows, computed once and kept in the cache."""

import hashlib
import time
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from viewlearn import hardware
from viewlearn.data import Dataset, cache_folder, mark_used, trim_cache
from viewlearn.models.initialization import Initialization
from viewlearn.models.member import Member
from viewlearn.models.saving import write_tensors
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


# The last layer knows what is in an image. Middle layers keep fine detail, and their grids keep where it is.
RECIPES = {
    "convnext_tiny": Recipe("ConvNeXt-tiny", grids=((1, 4), (2, 4), (1, 1), (2, 1))),
    "vit_small_patch14_dinov2": Recipe("DINOv2-small", 112, 14, grids=((5, 4), (8, 1))),
    "vit_base_patch14_dinov2": Recipe("DINOv2-base", 112, 14, grids=((8, 1),), cost=3.0),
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
        return Member(encoder, name=self.name, bfloat16=self.start.pretrained)

    @cached_property
    def seconds(self) -> float:
        """For one image, on this machine."""
        rows = np.arange((1 + 2 * torch.get_num_threads()) * self.member.batch_size) % len(self.dataset.pixels)
        self.member.features(self.dataset.pixels, rows[: 2 * self.member.batch_size])
        began = time.monotonic()
        self.member.features(self.dataset.pixels, rows)
        return (time.monotonic() - began) / len(rows)

    def missing(self, rows: np.ndarray, view: Augment | None = None) -> np.ndarray:
        """Which of these rows have no features yet."""
        if view not in self._known:
            self._known[view] = self._read(view)
        return np.array([image not in self._known[view] for image in self.dataset.hashes[rows].tolist()], bool)

    def features(self, rows: np.ndarray, view: Augment | None = None) -> Tensor:
        """(rows, width). An image's random `view` follows from its pixels, so it is the same in every run."""
        hashes = self.dataset.hashes
        if len(new := rows[self.missing(rows, view)]):

            def shown(pixels: Tensor, part: np.ndarray) -> Tensor:
                assert view is not None
                draws = np.stack([np.random.default_rng(image).random(DRAWS, "f4") for image in hashes[part]], 1)
                return view(pixels, torch.from_numpy(draws).to(pixels.device))

            features = torch.from_numpy(self.member.features(self.dataset.pixels, new, shown if view else None))
            if self.member.bfloat16 and hardware.training_dtype() == torch.bfloat16:
                features = features.bfloat16()  # They came in that type, so nothing is lost.
            self._known[view] |= dict(zip(hashes[new].tolist(), features, strict=True))
            if self.start.pretrained:
                trim_cache(features.nbytes)
                name = f"{self._key(view)}-{hashlib.sha256(hashes[new]).hexdigest()[:16]}.safetensors"
                write_tensors(
                    {"hashes": torch.from_numpy(hashes[new].view("i8")), "features": features}, _folder() / name
                )
        return torch.stack([self._known[view][image] for image in hashes[rows].tolist()]).float()

    def _key(self, view: Augment | None) -> str:
        parts = self.start.architecture, self.size, self.recipe.grids, self.dataset.preprocessing, view
        return hashlib.sha256(repr((*parts, hardware.device().type, hardware.training_dtype())).encode()).hexdigest()[
            :24
        ]

    def _read(self, view: Augment | None) -> dict[int, Tensor]:
        known: dict[int, Tensor] = {}
        for file in _folder().glob(f"{self._key(view)}-*") if self.start.pretrained else ():
            try:
                with safe_open(file, "pt") as saved:
                    hashes = saved.get_tensor("hashes").numpy().view("u8")
                    if np.isin(hashes, self.dataset.hashes).any():
                        known |= dict(zip(hashes.tolist(), saved.get_tensor("features"), strict=True))
                        mark_used(file)
            except (OSError, SafetensorError):
                continue  # Evicted meanwhile, or damaged: its features are computed again.
        return known


def _folder() -> Path:
    return cache_folder() / "features"
