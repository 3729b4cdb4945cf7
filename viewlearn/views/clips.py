"""The views of Colorful Moving-MNIST: a clip, and one image that shares chosen factors with its future."""

from dataclasses import dataclass, replace

from torch import Tensor

from viewlearn.data.moving_mnist import World
from viewlearn.sizes import Size
from viewlearn.views.pairs import Pair
from viewlearn.views.resample import planes, whole


@dataclass(frozen=True)
class ClipAndFrame:
    """Draws new scenes for every batch, so the batch gives only their number."""

    world: World
    shared: tuple[str, ...]
    frames: int
    size: Size

    def __call__(self, pixels: Tensor) -> Pair:
        scenes = self.world.draw(len(pixels))
        others = replace(self.world.draw(len(pixels)), **{name: getattr(scenes, name) for name in self.shared})
        clips = self.world.render(scenes, range(self.frames))
        image = self.world.render(others, range(self.frames, self.frames + 1))[:, 0]
        return planes(clips.flatten(0, 1)).div_(255).unflatten(0, clips.shape[:2]), whole(image, self.size)
