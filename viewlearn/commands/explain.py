"""`viewlearn explain`: what the model looks at, and which labeled images it is reminded of."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from PIL import Image

from viewlearn.commands.inputs import image_settings
from viewlearn.commands.likeness import Likeness
from viewlearn.commands.past_runs import training_data
from viewlearn.console import progress_bar, warn
from viewlearn.data import Dataset, ImageBatch, read_images, write_table
from viewlearn.errors import InputError
from viewlearn.files import atomically, free_folder, write_text
from viewlearn.models.model import Model
from viewlearn.models.neighbors import directions, nearest
from viewlearn.models.occlusion import heat_maps
from viewlearn.models.saving import load
from viewlearn.report import explanations
from viewlearn.report.page import Picture, Strip, render
from viewlearn.report.suspects import label_texts
from viewlearn.runs import Result, new_folder
from viewlearn.settings import ExplainSettings

MOST_LABELED, AVERAGED, ON_THE_PAGE = 2000, 256, 100


def explain(
    run: str | Path | None = None, images: Any = None, *, out: str | Path | None = None, **options: Any
) -> Result:
    """Write a heat map and the most similar labeled images for each image, and a page that shows them.

        result = viewlearn.explain("runs/fit-1", "new-photos", out="why")
        numpy.load(result.path / "heat-maps.npz")["heat"]  # (images, targets, cells, cells)

    `images` is anything that `predict` takes. The options are those of `ExplainSettings`.
    """
    settings, images = image_settings(ExplainSettings, images, run=run, out=out, **options)
    if settings.out:
        free_folder(settings.out, settings.overwrite)
    model = load(settings.run)
    model.require_head()
    batches = read_images(images, model.preprocessing, batch=32, folder=settings.folder)
    warnings = list(model.warnings)
    try:
        examples = _Examples.of(model, training_data(settings.run, model))
    except InputError as error:
        examples = None
        warnings.append(f"No similar images, as the run's data cannot be read: {str(error).splitlines()[0]}")
    warn(*warnings)

    folder = settings.out or new_folder("explain")
    rows: list[dict[str, Any]] = []
    heats, problems = [], []
    strips: list[list[Strip]] = [[] for _ in model.outputs]
    with progress_bar() as bar:
        task = bar.add_task("explain", total=None, figures="")
        for batch in batches:
            problems += [f"{batch.names[place]}: {why}" for place, why in sorted(batch.errors.items())]
            for name, pixels, guesses, similar in _predicted(model, batch, examples, settings.similar):
                plain = np.broadcast_to(pixels.mean((0, 1)).astype(np.uint8), pixels.shape)
                heats.append(heat_maps(model, pixels, examples.average if examples else plain, settings.cells))
                for target, (output, heat) in enumerate(zip(model.outputs, heats[-1], strict=True)):
                    suffix = f"-{output.target.name}" * (len(model.outputs) > 1)
                    file = _save(explanations.overlay(pixels, heat), folder, len(heats), Path(name).stem + suffix)
                    shown = examples.pictures(similar, target) if examples else []
                    row = {"path": name, "target": output.target.name, "prediction": guesses[target], "heat_map": file}
                    for place, picture in enumerate(shown, 1):
                        row |= {f"similar_{place}": picture.name, f"similar_{place}_label": picture.caption}
                    rows.append(row)
                    if len(heats) <= ON_THE_PAGE:
                        strips[target].append(explanations.strip(name, str(guesses[target]), pixels, heat, shown))
                bar.advance(task)
    if not rows:
        raise InputError("\n".join(problems))

    table = pd.DataFrame(rows)
    write_table(table if len(model.outputs) > 1 else table.drop(columns="target"), folder / "explanations.csv")
    with atomically(folder / "heat-maps.npz") as draft, draft.open("wb") as archive:
        np.savez(archive, paths=table["path"].to_numpy(str)[:: len(model.outputs)], heat=np.array(heats, np.float32))
    sections = [
        explanations.section(output, own, len(heats)) for output, own in zip(model.outputs, strips, strict=True)
    ]
    write_text(folder / "report.html", render("Explanations", sections, settings, warnings=warnings))
    return Result(folder, {"images": len(heats), "warnings": warnings, "problems": problems}, settings.run)


@dataclass(frozen=True)
class _Examples:
    """The run's labeled images, to search among."""

    model: Model
    dataset: Dataset
    rows: np.ndarray
    center: np.ndarray
    bank: np.ndarray
    average: np.ndarray  # (H, W, 3): what stands in for a hidden patch, and is far less strange than a gray box

    @classmethod
    def of(cls, model: Model, dataset: Dataset) -> Self:
        rows = np.random.default_rng(0).permutation(dataset.rows("train", "val", labeled=True))[:MOST_LABELED]
        if not len(rows):
            raise InputError("it has no labels")
        likeness = Likeness.of(model)
        vectors = likeness.vectors(likeness.features(dataset, rows)).numpy()
        average = dataset.pixels[rows[:AVERAGED]].mean(0, np.float32).round().astype(np.uint8)
        return cls(model, dataset, rows, center := vectors.mean(0), directions(vectors - center), average)

    def most_like(self, features: torch.Tensor, count: int) -> np.ndarray:
        """Rows of the data set (N, count)."""
        queries = directions(Likeness.of(self.model).vectors(features).numpy() - self.center)
        return self.rows[nearest(self.bank, queries, count)[1]]

    def pictures(self, rows: np.ndarray, target: int) -> list[Picture]:
        """Those that have a label for the target, which is their caption."""
        rows = rows[~np.isnan(self.dataset.labels[rows, target])]
        labels = zip(rows, label_texts(self.model.outputs[target], self.dataset.labels[rows, target]), strict=True)
        return [Picture(self.dataset.pixels[row], label, self.dataset.names[row]) for row, label in labels]


def _predicted(
    model: Model, batch: ImageBatch, examples: _Examples | None, count: int
) -> Iterator[tuple[str, np.ndarray, list[Any], np.ndarray]]:
    """Each readable image's name, pixels, prediction for each target, and similar rows."""
    places = np.setdiff1d(np.arange(len(batch.names)), list(batch.errors))
    if not len(places):
        return
    predictions = zip(model.outputs, model.decode(model.encode(batch.pixels, places)), strict=True)
    guesses = [output.named(found.values) for output, found in predictions]
    similar = np.empty((len(places), 0), int)
    if examples:
        similar = examples.most_like(torch.from_numpy(Likeness.of(model).member.features(batch.pixels, places)), count)
    for position, place in enumerate(places):
        yield batch.names[place], batch.pixels[place], [own[position] for own in guesses], similar[position]


def _save(pixels: np.ndarray, folder: Path, number: int, name: str) -> str:
    """Numbered, since images from different folders may share a name."""
    file = f"{number:04}-{re.sub(r'[^0-9A-Za-z_-]+', '_', name)[:80]}.png"
    with atomically(folder / file) as draft:
        Image.fromarray(pixels).save(draft, "PNG", compress_level=1)
    return file
