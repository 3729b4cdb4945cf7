"""`viewlearn predict`."""

from pathlib import Path
from typing import Any

from viewlearn import hardware
from viewlearn.commands.inputs import image_settings
from viewlearn.data import Images, write_table
from viewlearn.files import free_file
from viewlearn.models.saving import load
from viewlearn.runs import Result, announce_hardware
from viewlearn.settings import PredictSettings


def predict(run: str | Path | None = None, images: Images = None, **options: Any) -> Result:
    """Write predictions to a CSV file. For a DataFrame, use `load(run).predict(images)`."""
    settings, images = image_settings(PredictSettings, images, run=run, **options)
    out = free_file(settings.out or Path("predictions.csv").absolute(), settings.overwrite)
    model = load(settings.run, exact=settings.exact)
    announce_hardware(training=False)
    predictions = model.predict(images, settings.probabilities, folder=settings.folder, sharded=True)
    if hardware.rank():
        return Result(out, {})
    unreadable, warnings = (predictions.attrs.pop(name) for name in ("unreadable", "warnings"))
    write_table(predictions, out)
    if unfamiliar := int(predictions["unfamiliar"].eq(True).sum()):
        warnings.append(f"{unfamiliar:,} images are unlike any seen in training: their intervals promise nothing.")
    metrics = {
        "images": len(predictions),
        "unfamiliar": unfamiliar,
        "warnings": warnings,
        "problems": unreadable,
    }
    return Result(out, metrics, settings.run)
