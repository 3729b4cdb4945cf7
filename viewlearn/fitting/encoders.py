"""The encoders that `fit` can afford, each at its image size and with its costs."""

from viewlearn.console import say
from viewlearn.data import Dataset
from viewlearn.errors import InputError
from viewlearn.fitting.costs import EncoderCosts
from viewlearn.models.card import ColorCard
from viewlearn.settings import FitSettings
from viewlearn.stages.finetune import BATCH_SIZE
from viewlearn.stages.inputs import SHARED_SIDE
from viewlearn.stages.start import Start
from viewlearn.stages.views import DEFAULT_SIZE

# The small encoder's widths and image sizes, cheapest first.
LADDER = ((16, 48), (32, 64), (32, 96), (64, 96), (64, 112))
ENOUGH_PRETRAINING_EPOCHS = 20
PRETRAINING_BATCH, ADVISER_BATCH = 256, 32
ADVISER_SIZES = (112, 84)  # Whole numbers of DINOv2's patches, the better first


def own_encoder(settings: FitSettings, dataset: Dataset, seconds: float) -> tuple[int, EncoderCosts]:
    """The width and the costs of the largest rung that can be pretrained for long enough in `seconds`."""
    color = None if dataset.gray else ColorCard(space="ydbdr")
    steps = ENOUGH_PRETRAINING_EPOCHS * max(len(dataset.rows("train")), 4000) // PRETRAINING_BATCH
    rungs = [(width, settings.image_size or min(side, max(dataset.reading.size, 32))) for width, side in LADDER]
    chosen = None
    for width, size in dict.fromkeys(rungs) if settings.encoder == "small" else [(0, settings.image_size or 0)]:
        costs = EncoderCosts.of(
            Start.at(None, settings.encoder, width, size).encoder(dataset, 0, color), dataset, BATCH_SIZE
        )
        if chosen and costs.pretraining(PRETRAINING_BATCH).seconds(steps) > seconds:
            break
        chosen = width, costs
    assert chosen
    return chosen


def critics(dataset: Dataset) -> EncoderCosts:
    """The towers that view learning trains."""
    encoder = Start.at(None, "small", 16, DEFAULT_SIZE).encoder(dataset, 0, ColorCard(space="ydbdr"))
    return EncoderCosts.of(encoder, dataset, BATCH_SIZE)


def public_encoder(
    init: str, size: int, dataset: Dataset, batch_size: int, keep_size: bool = True
) -> EncoderCosts | None:
    """None for `none`, and for weights that cannot be had. With `keep_size`, a run keeps its own size."""
    if init.lower() == "none":
        return None
    start = Start.at(init, None, None, None)
    if start.public or not keep_size:
        start = Start.at(init, None, None, size)
    try:
        return EncoderCosts.of(start.encoder(dataset, 0), dataset, batch_size)
    except InputError as error:
        say(f"Going on without the public weights {init}: {error}")
        return None


def public_size(dataset: Dataset) -> int:
    """Public networks shrink an image fourfold at once, so small images gain from being enlarged by half."""
    side = dataset.reading.size
    return min(max(side * 3 // 2, 96), 144) if side < SHARED_SIDE else SHARED_SIDE
