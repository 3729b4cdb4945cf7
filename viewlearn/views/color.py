"""The color transform whose first channel is one view and whose other two are the second."""

import torch
from torch import Tensor, nn

from viewlearn.hardware import float32
from viewlearn.views.flow import Flow
from viewlearn.views.spaces import convert

TABLE_LEVELS = 128
STATISTICS_PIXELS = 2**16
CACHED_PIXELS = 2**15  # The flow's hidden layer for so many pixels stays in a CPU core's cache.


class Standardize(nn.Module):
    """Zero mean and unit variance in each channel. `whiten` also decorrelates the last two."""

    matrix: Tensor
    offset: Tensor
    kept: Tensor

    def __init__(self, whiten: bool = False) -> None:
        super().__init__()
        self.register_buffer("matrix", torch.eye(3))
        self.register_buffer("offset", torch.zeros(3, 1))
        kept = torch.block_diag(torch.ones(1, 1), torch.ones(2, 2)) if whiten else torch.eye(3)
        self.register_buffer("kept", kept, persistent=False)

    def statistics(self, colors: Tensor) -> tuple[Tensor, Tensor]:
        # An odd stride does not fall on the same columns in every row of an image.
        sample = colors[:, :: colors.shape[1] // STATISTICS_PIXELS | 1]
        mean = sample.mean(1, keepdim=True)
        covariance = (sample - mean) @ (sample - mean).T / sample.shape[1] * self.kept
        floor = torch.diag(1e-4 * covariance.diagonal().detach() + 1e-8)
        root = torch.linalg.cholesky_ex(covariance + floor).L
        matrix = torch.linalg.solve_triangular(root, torch.eye(3, device=root.device), upper=False)
        return matrix, -matrix @ mean

    def fit(self, colors: Tensor) -> None:
        self.matrix, self.offset = (value.contiguous() for value in self.statistics(colors))

    def forward(self, colors: Tensor, by_batch: bool = False) -> Tensor:
        matrix, offset = self.statistics(colors) if by_batch else (self.matrix, self.offset)
        return torch.addmm(offset, matrix, colors)


class ColorTransform(nn.Module):
    """RGB images (N, 3, H, W) → base space → flow → standardized channels, in float32.

    The flow is frozen, except between `learn()` and `fit()`. While it learns, its output is standardized by
    the batch, or it would hide information from the critics by scale alone.
    """

    def __init__(self, space: str, flow: str | None = None, whiten: bool = False) -> None:
        super().__init__()
        self.space = space
        self.before = Standardize(whiten and not flow)
        self.flow = Flow(preserve_volume=flow == "vp").requires_grad_(False) if flow else None
        self.after = Standardize(whiten)
        self.learning = False
        self.table: Tensor | None = None  # Not a buffer, which several processes would exchange at every step.

    def learn(self) -> None:
        self.learning = True
        self.requires_grad_(True)

    @torch.no_grad()
    def fit(self, images: Tensor) -> None:
        """Fix the statistics to those of `images`, and freeze the flow."""
        colors = convert(images.transpose(0, 1).reshape(3, -1), self.space)
        if not self.learning:
            self.before.fit(colors)
        if self.flow is not None:
            self.after.fit(self.flow(self.before(colors))[0])
        self.learning, self.table = False, None
        self.requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        count, _, height, width = images.shape
        with float32(images.device):
            colors = images.transpose(0, 1).to(torch.float32, memory_format=torch.contiguous_format).flatten(1)
            colors = self._looked_up(colors) if self._uses_table else self._exact(colors)
        return colors.reshape(3, count, height, width).transpose(0, 1)

    def tabulate(self, device: torch.device) -> None:
        """Make the table that training would make on first use. Inside a compiled step, that splits the graph."""
        if self._uses_table and (self.table is None or self.table.device != device):
            axis = torch.linspace(0, 1, TABLE_LEVELS, device=device)
            self.table = self._exact(torch.cartesian_prod(axis, axis, axis).T).T.contiguous()

    @property
    def _uses_table(self) -> bool:
        return self.training and self.flow is not None and not self.learning

    def _exact(self, colors: Tensor) -> Tensor:
        colors = self.before(convert(colors, self.space))
        if self.flow is None:
            return colors
        in_parts = colors.is_cpu and not torch.compiler.is_compiling()
        parts = colors.split(CACHED_PIXELS, 1) if in_parts else (colors,)
        return self.after(torch.cat([self.flow(part)[0] for part in parts], 1), by_batch=self.learning)

    def _looked_up(self, colors: Tensor) -> Tensor:
        """A frozen flow as a table over RGB. Its rounding, half a step of 128, is that of bf16 crops."""
        self.tabulate(colors.device)
        assert self.table is not None
        strides = TABLE_LEVELS ** torch.arange(2, -1, -1, device=colors.device)
        index = strides.float() @ (colors * (TABLE_LEVELS - 1)).round_().clamp_(0, TABLE_LEVELS - 1)
        return self.table.index_select(0, index.int()).T
