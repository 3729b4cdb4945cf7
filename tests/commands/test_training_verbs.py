import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import viewlearn
from viewlearn import InputError
from viewlearn.models.heads import HEADS

RUN_FILES = {"config.yaml", "splits.csv", "history.csv", "report.html", "metrics.json", "checkpoints", "model"}


def same_weights(first, second):
    return all(map(torch.equal, first.state_dict().values(), second.state_dict().values()))


def test_the_chain_learns_and_writes_whole_run_folders(learned, pretrained, tuned, discs):
    for result in (learned, pretrained, tuned):
        assert {path.name for path in result.path.glob("[!.]*")} == RUN_FILES
    constant = np.abs(discs[1] - np.median(discs[1])).mean()
    assert tuned.metrics["test"]["all"]["mae"] < constant / 2
    assert tuned.metrics["test"]["all"]["coverage"] >= 0.8


def test_the_learned_flow_stays_frozen_through_later_stages(learned, pretrained, tuned):
    color = learned.model.encoder.color
    assert color.flow.layers[0].triangles.any()
    assert same_weights(color, pretrained.model.encoder.color) and same_weights(color, tuned.model.encoder.color)


def test_a_runs_config_reruns_it(pretrained, tmp_path):
    assert same_weights(
        viewlearn.pretrain(config=pretrained.path / "config.yaml", out=tmp_path / "a").model, pretrained.model
    )
    other = viewlearn.pretrain(config=pretrained.path / "config.yaml", seed=1, out=tmp_path / "b")
    assert not same_weights(other.model, pretrained.model)


@pytest.mark.parametrize("views", ["lab", "simclr", "patches"])
def test_pretraining_finds_shared_information(views, write_data, tiny, tmp_path):
    random = np.random.default_rng(0)
    shades = random.random(200)  # From dark blue to bright yellow, so that every view tells the shade
    colors = np.array([10, 10, 90]) + shades[:, None, None, None] * [210, 210, -80]
    table = write_data((colors + random.integers(0, 20, (200, 24, 24, 3))).astype("u1"), shades.round(3))
    result = viewlearn.pretrain(table, views=views, epochs=15, learning_rate=0.01, out=tmp_path, **tiny)
    losses = pd.read_csv(tmp_path / "history.csv")["loss"]
    assert losses.tail(3).mean() < losses[0]
    assert result.metrics["i_nce"] > 0.2  # Chance is 0, on images that training has not seen.


def test_collapsed_features_are_said_to_be(write_data, tiny, tmp_path):
    pictures = [np.full((24, 24, 3), (200, 40, 40), "u1") for _ in range(60)]
    for number, picture in enumerate(pictures):
        picture[0, 0, 0] = number
    result = viewlearn.pretrain(write_data(pictures, range(60)), epochs=1, out=tmp_path, **tiny)
    assert "collapsed" in result.metrics["warnings"][0]


def test_gray_images_get_augmentation_views_and_no_channel_split(gray, tiny, tmp_path):
    assert viewlearn.pretrain(gray, epochs=1, out=tmp_path / "run", **tiny).model.encoder.config.color is None
    for stage, options in ((viewlearn.pretrain, {"views": "ydbdr"}), (viewlearn.learn_views, {})):
        with pytest.raises(InputError, match="gray"):
            stage(gray, out=tmp_path / "refused", **options)
    assert not (tmp_path / "refused").exists()


@pytest.mark.parametrize("head", [name for name in HEADS if name != "classes"])
def test_every_head_learns_on_gray_images_from_a_color_encoder(head, gray, pretrained, discs, tmp_path):
    options = {"regularizer": "ranksim", "lds": True, "epochs": 25, "batch_size": 32, "learning_rate": 0.02}
    result = viewlearn.finetune(gray, init=pretrained.path, head=head, out=tmp_path, **options)
    assert result.metrics["test"]["all"]["mae"] < 0.7 * np.abs(discs[1] - np.median(discs[1])).mean()


def test_words_need_levels_for_an_order_and_come_back_as_words(graded, tiny, tmp_path):
    with pytest.raises(InputError, match="--levels"):
        viewlearn.finetune(graded, head="sord", out=tmp_path / "refused")
    levels = ["small", "medium", "large"]
    ordered = viewlearn.finetune(graded, levels=levels, epochs=15, out=tmp_path / "ordered", **tiny)
    found = ordered.model.predict(graded, probabilities=True)
    places = found[["lower", "prediction", "upper"]].map(levels.index)
    assert (places.diff(axis=1).iloc[:, 1:] >= 0).all(axis=None)
    assert list(found.columns[-3:]) == [f"p({level})" for level in levels]
    np.testing.assert_allclose(found.iloc[:, -3:].astype(float).sum(axis=1), 1, atol=1e-5)
    classes = viewlearn.finetune(graded, epochs=1, out=tmp_path / "classes", **tiny).model.predict(graded)
    assert set(classes["prediction"]) <= set(levels) and classes["lower"].isna().all()


def test_units_change_only_the_units_of_the_answer(write_data, discs, table, tiny, tmp_path):
    errors = [
        viewlearn.finetune(data, epochs=3, out=tmp_path / name, **tiny).metrics["test"]["all"]["mae"]
        for name, data in {"plain": table, "large": write_data(discs[0], discs[1] * 1024)}.items()
    ]
    assert errors[1] == pytest.approx(1024 * errors[0], rel=0.02)


def test_few_labels_train_and_say_that_they_cannot_calibrate(write_data, discs, tmp_path):
    result = viewlearn.finetune(write_data(discs[0][:11], discs[1][:11]), width=4, epochs=2, head="sord", out=tmp_path)
    assert pd.read_csv(tmp_path / "history.csv")["step"].tolist() == [1, 2]
    assert "No intervals" in result.metrics["warnings"][0]
    assert result.model.predict(discs[0][:2])["lower"].isna().all()


def test_a_probe_leaves_the_encoder_alone_and_predicts(tuned, table, graded, tmp_path):
    for data, name, good in ((table, "mae", lambda mae: mae < 1), (graded, "accuracy", lambda share: share > 0.7)):
        result = viewlearn.probe(tuned.path, data, out=tmp_path / name)
        assert same_weights(result.model.encoder, tuned.model.encoder)
        assert good(result.metrics["test"]["all"][name]) and good(result.metrics["neighbors"]["test"]["all"][name])
        assert result.model.predict(data)["prediction"].notna().all()


def test_a_student_learns_from_images_that_its_teacher_labels(tuned, table, discs, tiny, tmp_path):
    extra = tmp_path / "extra"
    extra.mkdir()
    for number, picture in enumerate(discs[0][:100]):
        Image.fromarray(picture[::-1]).save(extra / f"{number}.png")
    options = {"unlabeled": extra, "teachers": [tuned.path], "taught": 90, "epochs": 20, "learning_rate": 0.02}
    student = viewlearn.finetune(table, out=tmp_path / "run", **tiny, **options)
    assert len(student.model.seen) == 120 + 90 and student.metrics["test"]["all"]["mae"] < 1


def test_held_out_images_in_the_unlabeled_folder_reach_no_stage(table, tiny, tmp_path):
    copies = tmp_path / "copies"
    copies.mkdir()
    for path in (table.parent / "images").iterdir():
        shutil.copy(path, copies / f"other-{path.name}")
    views = viewlearn.learn_views(table, unlabeled=copies, steps=2, critic_steps=0, out=tmp_path / "a", **tiny)
    encoder = viewlearn.pretrain(table, unlabeled=copies, views=views.path, steps=2, seed=5, out=tmp_path / "b", **tiny)
    result = viewlearn.finetune(table, init=encoder.path, steps=2, seed=9, out=tmp_path / "c")
    assert len(result.model.seen) == 120 and result.metrics["test"]["leaked"] == 0


def test_a_leak_through_an_earlier_stage_is_said(table, tiny, tmp_path):
    views = viewlearn.learn_views(table.parent / "images", steps=2, critic_steps=0, out=tmp_path / "a", **tiny)
    encoder = viewlearn.pretrain(table, views=views.path, steps=2, out=tmp_path / "b", **tiny)
    result = viewlearn.finetune(table, init=encoder.path, steps=2, out=tmp_path / "c")
    assert result.metrics["test"]["leaked"] > 30
    assert "Leak" in (result.path / "report.html").read_text()


def test_nothing_is_overwritten(tuned, table, tmp_path):
    with pytest.raises(InputError, match="never overwritten"):
        viewlearn.finetune(table, out=tuned.path)
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        viewlearn.finetune(table, out=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_tensorboard_is_written_when_asked_for(table, tiny, tmp_path):
    viewlearn.pretrain(table, epochs=1, tensorboard=True, out=tmp_path, **tiny)
    assert b"pretrain/loss" in next(tmp_path.glob("tensorboard/events*")).read_bytes()


def test_a_verb_leaves_the_callers_random_state_alone(table, tiny, tmp_path):
    state = torch.get_rng_state()
    viewlearn.pretrain(table, steps=1, out=tmp_path, **tiny)
    assert torch.equal(torch.get_rng_state(), state)


def test_levels_do_not_move_a_drawn_split(graded, tiny, tmp_path):
    unsplit = graded.with_name("unsplit.csv")
    pd.read_csv(graded).drop(columns="split").to_csv(unsplit, index=False)
    encoder = viewlearn.pretrain(unsplit, steps=1, out=tmp_path / "a", **tiny)
    metrics = viewlearn.probe(encoder.path, unsplit, levels="small,medium,large", out=tmp_path / "b").metrics
    assert metrics["val"]["leaked"] == metrics["test"]["leaked"] == 0


def test_distillation_keeps_what_a_short_run_has_learned(table, tiny, tmp_path):
    viewlearn.finetune(table, steps=100, out=tmp_path, **tiny)
    errors = pd.read_csv(tmp_path / "history.csv").groupby("stage")["val_mae"].last()
    assert errors["distillation"] < 1.3 * errors["finetune"]


def test_angles_are_probed_and_scored_the_short_way_round(tuned, write_data, discs, tmp_path):
    angles = write_data(discs[0], (30 * (discs[1] - 5)).round(1) % 360)
    metrics = viewlearn.probe(tuned.path, angles, period=360, out=tmp_path).metrics
    assert metrics["test"]["all"]["mae"] < 20 and metrics["neighbors"]["test"]["all"]["mae"] < 20


def test_targets_that_float32_cannot_tell_apart_are_refused(write_data, discs, tmp_path):
    with pytest.raises(InputError, match="subtract"):
        viewlearn.finetune(write_data(discs[0], 1.7e9 + (20 * discs[1]).round()), out=tmp_path)


def test_a_trained_transformer_is_tuned_gently_and_its_early_layers_most_gently(table, tmp_path):
    first = viewlearn.finetune(table, encoder="test_vit", image_size=32, steps=1, head="sord", out=tmp_path / "a")
    second = viewlearn.finetune(table, init=first.path, steps=1, head="sord", out=tmp_path / "b")
    before, after = (run.model.encoder.tower.blocks for run in (first, second))
    moves = [(old.mlp.fc2.bias - new.mlp.fc2.bias).abs().max().item() for old, new in zip(before, after, strict=True)]
    assert moves == sorted(moves) and moves[0] < 0.6 * moves[-1] and moves[-1] <= 5.1e-5
