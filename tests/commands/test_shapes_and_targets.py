"""Wide images, several targets, a target that wraps around, and probabilities."""

import numpy as np
import pandas as pd
import pytest

import viewlearn
from viewlearn.cli import main

GRADES = ["low", "middle", "high"]


def shaded(random, colors, size=(16, 16)):
    """Noisy pictures of these colors (N, 3), each from 0 to 1."""
    return list((200 * colors[:, None, None] + random.integers(0, 50, (len(colors), *size, 3))).astype("u1"))


@pytest.fixture(scope="module")
def wide(write_data):
    """Red gives a length away, and green a grade. A third of each is missing."""
    random = np.random.default_rng(0)
    colors = random.random((300, 3))
    table = write_data(shaded(random, colors, (24, 96)), (10 * colors[:, 0]).round(2), "length")
    rows = pd.read_csv(table).assign(grade=np.array(GRADES)[(3 * colors[:, 1]).astype(int)])
    rows.loc[0::3, "length"], rows.loc[1::3, "grade"] = np.nan, None
    rows.to_csv(table, index=False)
    return table


BOTH = {"target": ["length", "grade"], "levels": {"grade": GRADES}}


def test_every_verb_takes_wide_images_and_two_targets_with_missing_labels(wide, tmp_path):
    def run(*words, name):
        assert main([*map(str, words), f"--out={tmp_path / name}"]) == 0
        return tmp_path / name

    data = [wide, "--target=length", "--target=grade", "--levels=grade=low,middle,high", "--image-size=16x48"]
    small = ["--width=4", "--batch-size=32"]
    views = run("views", *data, *small, "--steps=3", "--critic-steps=0", name="views")
    assert np.isfinite(pd.read_csv(views / "history.csv")["label_loss"]).all()
    encoder = run("pretrain", *data, *small, "--steps=3", f"--views={views}", name="pretrain")
    training = ["--steps=120", "--learning-rate=0.02", "--head=sord", "--jitter=0"]
    tuned = run("finetune", *data, *small, *training, f"--init={encoder}", name="finetune")
    probed = run("probe", tuned, *data, name="probe")
    assert {viewlearn.load(path).encoder.config.image_size for path in (views, encoder, tuned, probed)} == {(16, 48)}

    evaluated = viewlearn.evaluate(tuned, wide, out=tmp_path / "evaluate")
    for result in (viewlearn.resume(tuned), viewlearn.resume(probed), evaluated):
        length, grade = (result.metrics["targets"][name]["test"]["all"] for name in ("length", "grade"))
        assert length["count"] == grade["count"] == 40
        assert length["mae"] < 1.2 and grade["mae"] < 0.35  # Constants have 2.5 and 0.67.

    found = pd.read_csv(run("predict", tuned, wide, name="p.csv"))
    columns = [name + end for name in ("length", "grade") for end in ("", "_lower", "_upper")]
    assert list(found.columns) == ["path", *columns, "unfamiliar"] and found.notna().all(axis=None)
    assert set(found["grade"]) == set(GRADES)
    assert np.load(run("embed", tuned, wide, name="f.npz"))["features"].shape == (300, 64)


@pytest.mark.parametrize("verb, options", [("finetune", {"head": "sord"}), ("learn_views", {"critic_steps": 0})])
def test_the_default_size_follows_the_aspect_ratio(verb, options, wide, tmp_path):
    result = getattr(viewlearn, verb)(wide, steps=1, out=tmp_path, **BOTH, **options)
    height, width = result.model.encoder.config.image_size
    assert width == 4 * height


def test_written_bounds_on_a_circle_of_words_cover_what_is_reported(write_data, tiny, tmp_path):
    random, levels = np.random.default_rng(0), ["N", "NE", "E", "SE", "S", "SW", "W", "NW"]
    places = random.integers(0, 8, 400)
    angles = np.pi / 4 * (places + random.normal(0, 0.6, 400))
    colors = (1 + np.stack([np.cos(angles), np.sin(angles), 0 * angles], 1)) / 2
    table = write_data(shaded(random, colors), np.array(levels)[places], "wind")
    options = {"levels": levels, "period": 8, "steps": 80, "learning_rate": 0.02, "jitter": 0}
    result = viewlearn.finetune(table, out=tmp_path, **tiny, **options)
    lower, upper = result.model.predict(table)[["lower", "upper"]][4::5].map(levels.index).to_numpy().T
    assert (lower > upper).any()  # Some pass through north.
    covered = (places[4::5] - lower) % 8 <= (upper - lower) % 8
    assert covered.mean() == pytest.approx(result.metrics["test"]["all"]["coverage"]) and covered.mean() > 0.8


@pytest.mark.parametrize("head", ["l1", "hca"])
def test_probabilities_are_calibrated_whatever_the_head(head, noisy_grades, tiny, tmp_path):
    table, images, grades = noisy_grades
    options = {"head": head, "steps": 80, "learning_rate": 0.02, "jitter": 0}
    found = viewlearn.finetune(table, out=tmp_path, **tiny, **options).model.predict(images, probabilities=True)
    chances = found[["p(2)", "p(3)", "p(4)"]].astype(float).sum(axis=1)
    fifths = pd.DataFrame({"said": chances, "was": grades >= 2}).groupby(pd.qcut(chances.rank(method="first"), 5))
    means = fifths.mean()
    assert (means["said"] - means["was"]).abs().mean() < 0.06 and np.ptp(means["said"]) > 0.5


@pytest.fixture(scope="module")
def noisy_grades(write_data):
    """A table, and further images with their grades, which brightness tells only roughly."""
    random = np.random.default_rng(0)
    shades = random.random(3000)
    grades = np.digitize(shades + random.normal(0, 0.2, 3000), [0.35, 0.6, 0.8, 1])
    images = shaded(random, np.repeat(shades[:, None], 3, 1))
    return write_data(images[:1000], grades[:1000]), images[1000:], grades[1000:]
