"""The options of the four training stages."""

from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat, field_validator, model_validator

from viewlearn.settings.base import Commas, NameOrPath
from viewlearn.settings.shared import (
    Coverage,
    Factor,
    FlowKind,
    HeadName,
    ImageSize,
    Reweight,
    RunSettings,
    Space,
    TrainingSettings,
    Width,
)

Area = Annotated[float, Field(gt=0, le=1)]
Strength = Annotated[float, Field(ge=0, le=2.5)]
Shift = Annotated[float, Field(ge=0, le=0.5)]
VIEW_NAMES = (*get_args(Space), "simclr", "infomin", "patches", "clips")


def _range(text: str) -> str:
    ends = [float(end) for end in text.split(":")]
    if len(ends) != 2 or ends[0] > ends[1]:
        raise ValueError("a range is low:high")
    return text


class ViewsSettings(TrainingSettings):
    """Learn a color space whose two views share the target and little else."""

    verb = "views"
    default_side: ClassVar[int] = (
        32  # The flow sees one pixel at a time, so what it learns on small images carries over.
    )

    space: Space = "rgb"
    """The color space that the flow starts from."""
    flow: FlowKind = "vp"
    """Whether the flow preserves volume."""
    objective: Literal["unsupervised", "supervised", "semi"] | None = None
    """What shapes the flow: InfoNCE, the labels, or both. Default: semi where there are labels."""
    head: HeadName | None = None
    """The label heads. Default: sord for ordered targets, else classes."""
    flow_rate: PositiveFloat | None = None
    """The flow's learning rate. Default: 0.01 from rgb and xyz, 0.003 from spaces that part color from brightness."""
    whiten: bool = True
    """Decorrelate the second view's two channels, so that the flow cannot hide one behind the other."""
    temperature: PositiveFloat = 0.1
    """InfoNCE's temperature."""
    critic_steps: NonNegativeInt = 400
    """Steps for the fresh critics that estimate I_NCE before and after. 0 skips the estimate."""

    def completed(self, labeled: bool) -> Self:
        return self.filled(
            objective="semi" if labeled else "unsupervised",
            steps=None if self.epochs else 400,
            batch_size=128,
            learning_rate=2e-3,
            flow_rate=1e-2 if self.space in ("rgb", "xyz") else 3e-3,
        )


class PretrainSettings(TrainingSettings):
    """Train an encoder to match two views of each image. It needs no labels."""

    verb = "pretrain"

    views: NameOrPath | None = None
    """A color space (rgb, ydbdr, lab, yuv, ycbcr, xyz), a `views` run, simclr, infomin, patches, or
    clips (moving-mnist). Default: ydbdr, and simclr for gray images."""
    temperature: PositiveFloat | None = None
    """InfoNCE's temperature. Default: 0.1; 0.15 for infomin, and 0.2 for clips."""
    keep_label: bool = True
    """Where there are training labels, soften or leave out the default crops, jitter, gray and blur that lose them."""
    crop_area: Area | None = None
    """The smallest share of an image that a crop keeps. Default: 0.2."""
    shift: Shift | None = None
    """The farthest shift, as a share of the side. Default: 0.1 where it keeps a label that crops lose, else 0."""
    flip: bool = False
    """Mirror half of the crops, which teaches the encoder to ignore left and right."""
    jitter: Strength | None = None
    """Color jitter; 1 is (0.8, 0.8, 0.8, 0.2). Default: 1 for infomin, 0.5 for simclr, else 0."""
    blur: float | None = Field(default=None, ge=0, le=1)
    """The chance of a blur. Default: 0.5 for infomin, and for simclr from 96 px; else 0."""
    whiten: bool = False
    """Decorrelate the second view's two channels of a fixed color space."""
    moco: bool = False
    """Take negatives from MoCo's queue and momentum encoder, in place of the batch."""
    queue: int = Field(default=65_536, ge=2)
    """MoCo: the length of the queue, which is cut to half the training images."""
    momentum: float | None = Field(default=None, ge=0, lt=1)
    """MoCo: the key encoder's momentum. Default: 0.999, and less in runs under 20,000 steps."""
    patch: float = Field(default=0.4, gt=0, lt=1)
    """patches: their side, as a share of the image's."""
    offset: float = Field(default=0.25, ge=0, lt=1)
    """patches: how far apart they lie along each axis, as a share of the image's side."""
    shared: Annotated[tuple[Factor, ...], Commas] = Field(default=("digit", "position"), min_length=1)
    """clips: the factors that the frame shares with the clip."""
    frames: int = Field(default=10, ge=2, le=19)
    """clips: the number of past frames."""

    @field_validator("views", mode="wrap")
    @classmethod
    def _names_before_folders(cls, views: Any, locate: Any) -> Any:
        """A folder that happens to be called `lab` must not replace the color space."""
        return views.lower() if isinstance(views, str) and views.lower() in VIEW_NAMES else locate(views)

    @model_validator(mode="after")
    def _patches_fit(self) -> Self:
        if self.patch + self.offset > 1:
            raise ValueError(f"--patch {self.patch} and --offset {self.offset} must add up to at most 1")
        return self


class ProbeSettings(RunSettings):
    """Fit a linear probe and nearest neighbors on a frozen encoder."""

    verb = "probe"
    positional = ("run", "data")

    run: NameOrPath
    """A run folder, pretrained weights such as timm/resnet18.tv_in1k, or a file of weights."""
    encoder: str | None = None
    """For a file of weights: its architecture."""
    width: Width | None = None
    """For a file of the small encoder's weights: the channels of its first layer. Default: 32."""
    head: Literal["mse", "sord", "classes"] | None = None
    """The linear head. Default: mse (ridge regression) for ordered targets, else classes."""
    image_size: ImageSize | None = None
    """What the encoder sees: a square's side, or height x width, as in 96x384. Default: the run's."""
    neighbors: int = Field(default=20, ge=1)
    """How many training images vote."""


class FinetuneSettings(TrainingSettings):
    """Train an encoder and a head on the labels."""

    verb = "finetune"

    head: HeadName | None = None
    """The layers, loss and decoding. Default: hca, or sord with --distance or --period; classes for unordered words."""
    space: Space | None = None
    """Without a run to start from: split this color space between two towers, as `pretrain` does."""
    layer_decay: Area | None = None
    """A timm layer's rate, as a share of the next one's. Default: 0.85 at a trained transformer's default rate."""
    regularizer: Literal["none", "ranksim", "rnc"] = "none"
    """Lines the features up in label order."""
    strength: PositiveFloat = 1.0
    """Multiplies the regularizer's default strength."""
    reweight: Reweight = "sqrt-inverse"
    """Weighs each image by how rare its label is."""
    lds: bool = False
    """Smooth the label counts before reweighting."""
    fds: bool = False
    """Smooth the features' statistics across neighboring labels."""
    bins: int | None = Field(default=None, ge=2)
    """The number of bins for a continuous target. Default: from the targets."""
    distance: Literal["absolute", "squared", "log", "circular"] | None = None
    """sord: the distance between labels. Default: absolute, or circular with --period."""
    softness: PositiveFloat | None = None
    """sord: multiplies the default width of the soft labels."""
    decoding: Literal["median", "argmax", "expectation"] | None = None
    """sord and hca: how a distribution becomes one value."""
    hierarchy: Literal["mass", "width"] | None = None
    """hca: what the classes of a level have in equal parts."""
    sizes: Annotated[tuple[int, ...], Commas] | None = None
    """hca: the number of classes in each coarse level, such as 2,4,20."""
    combine: Literal["mul", "add"] | None = None
    """hca: how the levels adjust the finest one."""
    distill: bool | None = None
    """hca: distill the levels into one head, in a second stage."""
    k_rank: bool | None = None
    """coral: give each threshold its own weights."""
    flip: bool | None = None
    """Mirror half of the training images. Default: if that keeps the label."""
    mirror: bool = False
    """Where flips are used, average each prediction with its mirror image's. It doubles the time to predict."""
    crop_area: Area | None = None
    """The smallest share of an image that a crop keeps. Default: 0.7, if that keeps the label."""
    shift: Shift | None = None
    """The farthest shift, as a share of the side. Default: 0.05 where it keeps a label that crops lose, else 0."""
    jitter: Strength | None = None
    """Color jitter. Default: 0.25, if that keeps the label."""
    gaps: Annotated[tuple[Annotated[str, AfterValidator(_range)], ...], Commas] = ()
    """Label ranges to remove from training, such as 20:29,50:59."""
    teachers: Annotated[tuple[NameOrPath, ...], Commas] = ()
    """Finished runs whose joint prediction labels the unlabeled images (self-training)."""
    taught: int | None = Field(default=None, ge=2)
    """The most unlabeled images for the teachers to label. Default: all."""
    coverage: Coverage = 0.9
    """The share of true values that the prediction intervals hold."""

    def head_options(self) -> dict[str, Any]:
        """The options that were given for the head, under the head's own names."""
        options = {
            "distance": self.distance,
            "softness": self.softness,
            "decoding": self.decoding,
            "split": self.hierarchy,
            "sizes": self.sizes,
            "combine": self.combine,
            "distill": self.distill,
            "shared": None if self.k_rank is None else not self.k_rank,
        }
        return {name: value for name, value in options.items() if value is not None}
