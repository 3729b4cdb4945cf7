"""`fit` as users run it. Its plans are given, so that no test depends on the clock."""

import json
from itertools import count

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from PIL import Image

import ordinal
import viewlearn
from viewlearn import InputError
from viewlearn.cli import main
from viewlearn.learners.backbone import Backbone, title_of
from viewlearn.learners.budget import Budget
from viewlearn.models.initialization import Initialization
from viewlearn.training.loop import Loop

FROZEN = "the small encoder, untrained, at 16 × 16"
SCRATCH, CHAIN = "Our encoder, from scratch", "Our encoder, pretrained on views"
CLOSED_FORM = {f"{FROZEN}, frozen: images": 10**6, "choosing views: images": 0, "complete": 1}
CLOSED_FORM |= {f"{FROZEN}, shared views: images": 0, f"{SCRATCH}: folds": 0, f"{CHAIN}: size": 0}
TUNED = CLOSED_FORM | {f"{SCRATCH}: folds": 2, f"{SCRATCH}: size": 0, f"{SCRATCH}: steps": 30}
EVERYTHING = TUNED | {"choosing views: images": 100, f"{SCRATCH}: folds": 1, f"{SCRATCH}: steps": 10}
EVERYTHING |= {f"{CHAIN}: size": 1, f"{CHAIN}: folds": 2, f"{CHAIN}: steps": 6, "Pretraining: steps": 4}
EVERYTHING |= {"Learning color views: steps, as cut at step 1": 4}


@pytest.fixture
def fit(tmp_path):
    numbers = count()

    def run(data, plan=CLOSED_FORM, **options):
        options = {"init": "none", "image_size": 16, "out": tmp_path / f"run-{next(numbers)}"} | options
        return viewlearn.fit(data, plan=plan, **options)

    return run


@pytest.fixture
def unsplit(write_data):
    """Writes a table without a split column."""

    def write(pictures, labels, **columns):
        table = write_data(pictures, labels)
        pd.read_csv(table).drop(columns="split").assign(**columns).to_csv(table, index=False)
        return table

    return write


def shades(levels, noise=25):
    """Pictures whose brightness is their level, from 0 to 1."""
    grain = np.random.default_rng(0).normal(0, noise, (len(levels), 16, 16))
    return list(np.clip(30 + 190 * np.asarray(levels)[:, None, None] + grain, 0, 255).astype("u1"))


def weights(run):
    return (run / "model" / "model.safetensors").read_bytes()


def test_every_label_teaches_and_is_scored_without_itself(fit, unsplit, discs):
    result = fit(data := unsplit(*discs), metric="mae")
    table, scores = pd.read_csv(result.path / "out-of-fold.csv"), result.metrics["out_of_fold"]["all"]
    assert set(pd.read_csv(result.path / "splits.csv")["split"]) == {"train"} and len(result.model.seen) == 200
    assert table["label"].tolist() == discs[1].tolist() and "test" not in result.metrics
    assert (table["prediction"] - table["label"]).abs().mean() == pytest.approx(scores["mae"], abs=1e-3)
    assert scores["mae"] < result.metrics["comparison"]["A constant"]["all"]["mae"] / 3 and scores["coverage"] > 0.85
    with pytest.raises(InputError, match="every label"):
        viewlearn.evaluate(result.path, data)


def test_validation_rows_are_learned_from_and_test_labels_change_nothing(fit, table):
    labels = pd.read_csv(table)
    labels.loc[labels["split"] == "test", "size"] = np.arange(40) / 2 + 1
    labels.to_csv(other := table.with_name("other-test-labels.csv"), index=False)
    first, second = fit(table, TUNED), fit(other, TUNED)
    assert weights(first.path) == weights(second.path) and first.model.config == second.model.config
    assert len(first.model.seen) == 160 and first.metrics["test"]["leaked"] == 0
    assert first.metrics["test"]["all"]["mae"] < second.metrics["test"]["all"]["mae"] / 3


def test_on_shuffled_labels_every_figure_is_a_constants_and_it_says_so(fit, unsplit, discs, tmp_path, capsys):
    # Each patient has two near copies with one label, which any leak across folds would show.
    pictures = [np.roll(picture, shift, 0) for picture in discs[0][:100] for shift in (0, 1)]
    labels = np.random.default_rng(0).permutation(discs[1][:100]).repeat(2)
    table = unsplit(pictures, labels, patient=np.arange(200) // 2)
    result = fit(table, EVERYTHING | {f"{SCRATCH}: folds": 5, f"{SCRATCH}: steps": 25}, metric="mae")
    for name, scores in result.metrics["comparison"].items():
        constant = np.abs(labels - np.median(labels)).mean()
        assert scores["all"]["mae"] > 0.9 * constant, name
    assert len(result.metrics["comparison"]) == 5 and not result.metrics["learned"]
    assert (
        "Nothing was learned" in capsys.readouterr().err
        and "othing was learned" in (result.path / "report.html").read_text()
    )
    assert main(["predict", str(result.path), str(table), f"--out={tmp_path / 'p.csv'}"]) == 0
    assert "Nothing was learned" in "".join(capsys.readouterr())


def test_a_weak_model_beats_the_constant_on_lopsided_grades(fit, unsplit):
    random = np.random.default_rng(0)
    grades = random.choice(5, 900, p=[0.8, 0.1, 0.05, 0.03, 0.02])
    pictures = shades(0.3 + (grades + random.normal(0, 1.5, 900)) / 12)
    result = fit(unsplit(pictures[:400], grades[:400]))
    predicted = result.model.predict(pictures[400:])["prediction"].to_numpy(float)
    scores = ordinal.score(predicted, grades[400:], result.model.outputs[0].scale, bootstrap=0)["all"]
    assert result.metrics["metric"] == "kappa" and result.metrics["learned"] and scores["kappa"] > 0.35


def test_long_tails_zeros_and_a_stray_label(fit, unsplit):
    levels = np.random.default_rng(0).random(700)
    counts, grades = np.round(10 ** (4 * levels)), np.floor(5 * levels)
    zeros = np.where(levels < 0.7, 0, np.round(np.exp((levels - 0.7) * 23)))
    pictures, spoiled = shades(levels), np.where(np.arange(400) == 7, 999, grades[:400])
    table = unsplit(pictures[:400], counts[:400], zeros=zeros[:400], grade=spoiled)
    found = fit(table, target=["size", "zeros", "grade"]).model.predict(pictures[400:])
    assert found["size"][counts[400:] <= 10].astype(float).mean() < 6
    assert (found["zeros"][zeros[400:] == 0] == 0).mean() > 0.93
    assert (found["grade"] == grades[400:]).mean() > 0.85


def test_word_grades_classes_and_a_period_each_with_missing_labels(fit, unsplit):
    levels = np.random.default_rng(0).random(300)
    words = np.array(["none", "mild", "severe"])[(3 * levels).astype(int)]
    hours, missing = np.round(18 + 12 * levels, 1) % 24, np.arange(200) % 4
    columns = {"kind": np.where(missing == 0, "", words[:200]), "hour": np.where(missing == 1, np.nan, hours[:200])}
    pictures = shades(levels)
    options = {"target": ["size", "kind", "hour"], "levels": {"size": "none,mild,severe"}, "period": {"hour": 24}}
    result = fit(unsplit(pictures[:200], words[:200], **columns), TUNED, **options)
    found, scores = result.model.predict(pictures[200:], probabilities=True), result.metrics["targets"]
    assert (found["size"] == words[200:]).mean() > 0.85 and (found["kind"] == words[200:]).mean() > 0.85
    assert np.abs((found["hour"] - hours[200:] + 12) % 24 - 12).mean() < 0.5
    assert set(found["size_lower"]) <= set(words) and found["kind_lower"].isna().all() and "kind_p(mild)" in found
    assert [own["metric"] for own in scores.values()] == ["kappa", "balanced-accuracy", "balanced-mae"]
    assert pd.read_csv(result.path / "out-of-fold.csv")["target"].value_counts().tolist() == [200, 150, 150]


@pytest.mark.parametrize("target, kept", [("side", {"flip": False}), ("color", {"flip": True, "gray": False})])
def test_a_change_that_ruins_the_target_is_not_used(target, kept, fit, unsplit):
    random = np.random.default_rng(0)
    values, pictures = random.random(200), random.integers(60, 100, (200, 16, 16, 3))
    for picture, value in zip(pictures, values, strict=True):
        if target == "side":
            picture[:, int(value * 13) : int(value * 13) + 3] += 150
        else:
            picture += (value * np.array([60, -30, 0])).astype(int) + random.integers(40)
    plan = CLOSED_FORM | {"choosing views: images": 200}
    used = fit(unsplit(list(pictures.astype("u1")), values.round(3)), plan).metrics["augmentation"]
    assert {change: change in used for change in kept} == kept


def test_unlabeled_images_teach_what_to_ignore(fit, unsplit):
    """Each picture faces left or right at random, which 30 labels cannot show to be irrelevant."""
    random = np.random.default_rng(0)
    values, pictures = random.random(600), random.normal(100, 4, (600, 16, 16, 1))
    pictures[:, 6:10, 6:10] += 25 * values[:, None, None, None]
    for picture in pictures:
        stripes = random.normal(0, 20, (16, 8, 1))
        picture += np.concatenate([stripes, -stripes[:, ::-1]], 1)
    labels = np.where(np.arange(600) < 60, values.round(3), np.nan)
    plan = CLOSED_FORM | {"choosing views: images": 60, f"{FROZEN}, shared views: images": 600}
    found = fit(unsplit(list(pictures.clip(0, 255).astype("u1").repeat(3, 3)), labels), plan, metric="mae").metrics
    plain, shared = (found["comparison"][f"{FROZEN}, {kind}"]["all"]["mae"] for kind in ("frozen", "shared views"))
    assert shared < 0.8 * plain


def test_a_run_that_has_seen_labels_is_not_scored_on_them(fit, tuned, table):
    name = f"{title_of(Initialization.of(str(tuned.path)))}, tuned"
    plan = CLOSED_FORM | {f"{name}: folds": 5, f"{name}: size": 0, f"{name}: steps": 3}
    assert fit(table, plan, init=tuned.path, backbones="none").metrics["comparison"][name]["all"]["count"] == 40


def test_a_stop_at_any_stage_resumes_and_the_config_reruns(fit, table, tmp_path, monkeypatch):
    unbroken, stops, reseed = fit(table, EVERYTHING), (4, 11, 15, 21, 30), Loop.reseed
    assert "Learned: second view" in (unbroken.path / "report.html").read_text()
    calls = count()

    def stopping(loop, step):
        if next(calls) in stops:
            raise KeyboardInterrupt
        reseed(loop, step)

    with monkeypatch.context() as patch:
        patch.setattr(Loop, "reseed", stopping)
        for _ in stops:
            with pytest.raises(KeyboardInterrupt):
                fit(table, EVERYTHING, out=tmp_path / "broken")
    resumed = viewlearn.resume(tmp_path / "broken")
    again = viewlearn.fit(config=unbroken.path / "config.yaml", out=tmp_path / "again")
    assert weights(unbroken.path) == weights(resumed.path) == weights(again.path)
    assert unbroken.metrics["test"] == resumed.metrics["test"]


def test_a_machine_that_slows_down_cuts_the_steps_and_a_rerun_repeats_the_cut(fit, table, tmp_path, monkeypatch):
    steps, reseed = [], Loop.reseed
    plan = {name: value for name, value in TUNED.items() if name != "complete"} | {f"{SCRATCH}: steps": 100}
    with monkeypatch.context() as patch:
        patch.setattr(Loop, "reseed", lambda loop, step: (steps.append(step), reseed(loop, step)))
        patch.setattr(Budget, "spent", property(lambda _: len(steps)))  # A second for each step
        result = fit(table, plan, minutes=4)
    assert 40 < len(steps) <= 0.3 * 240 + 2
    again = viewlearn.fit(config=result.path / "config.yaml", out=tmp_path / "again")
    assert (again.path / "history.csv").read_text() == (result.path / "history.csv").read_text()


def test_a_run_gets_its_steps_back_when_the_machine_recovers(fit, table, monkeypatch):
    steps, reseed = [], Loop.reseed
    plan = {name: value for name, value in TUNED.items() if name != "complete"}
    monkeypatch.setattr(Loop, "reseed", lambda loop, step: (steps.append(step), reseed(loop, step)))
    monkeypatch.setattr(Budget, "spent", property(lambda _: min(len(steps), 11) + len(steps) / 100))  # A slow start
    result = fit(table, plan | {f"{SCRATCH}: folds": 1, f"{SCRATCH}: steps": 100}, minutes=4)
    recorded = yaml.safe_load((result.path / "config.yaml").read_text())["plan"]
    assert recorded[f"{SCRATCH}, fold 1: steps, as cut at step 11"] < 70 and max(steps) >= 95


def test_a_machine_that_slows_down_gets_shared_views_of_fewer_images(fit, unsplit, monkeypatch):
    levels, now = np.random.default_rng(0).random(1200).round(3), [0.0]
    complete = Backbone.complete

    def slowly(backbone, rows, view=None):
        now[0] += 0.1 * backbone.missing(rows, view).sum() * bool(view)
        complete(backbone, rows, view)

    monkeypatch.setattr(Backbone, "complete", slowly)
    monkeypatch.setattr(Budget, "spent", property(lambda _: now[0]))
    plan = {name: value for name, value in CLOSED_FORM.items() if name != "complete"}
    table = unsplit(shades(levels), np.where(np.arange(1200) < 60, levels, np.nan))
    result = fit(table, plan | {f"{FROZEN}, shared views: images": 1200}, minutes=1)
    assert now[0] < 60 and f"{FROZEN}, shared views" in result.metrics["comparison"]
    recorded = yaml.safe_load((result.path / "config.yaml").read_text())["plan"]
    assert recorded[f"{FROZEN}, shared views: images encoded"] == 512


def test_a_run_that_is_resumed_with_no_time_left_keeps_the_features_that_it_had(fit, unsplit):
    levels = np.random.default_rng(0).random(700).round(3)
    plan = {name: value for name, value in CLOSED_FORM.items() if name != "complete"}
    run = fit(unsplit(shades(levels), levels), plan).path
    (run / "metrics.json").unlink()
    (run / "config.yaml").write_text((run / "config.yaml").read_text().replace("  complete: 1\n", ""))
    (run / "checkpoints" / "seconds.txt").write_text("9999")
    assert viewlearn.resume(run).metrics["out_of_fold"]["all"]["count"] == 700


def test_offline_it_goes_on_without_the_pretrained_weights(gray, tmp_path, capsys):
    result = viewlearn.fit(gray, minutes=0.01, out=tmp_path)
    assert "cannot get the pretrained weights" in capsys.readouterr().err and result.metrics["learned"]


def test_the_default_networks_are_frozen_tuned_saved_and_loaded(unsplit, discs, tmp_path, monkeypatch):
    monkeypatch.setattr("viewlearn.models.towers.hub_source", lambda *_: None)  # Random weights stand in.
    monkeypatch.setenv("VIEWLEARN_CACHE", str(tmp_path / "cache"))
    ends = {"frozen: images": 80, "folds": 1, "steps": 2}
    answer = lambda _, name, choose: next((value for end, value in ends.items() if name.endswith(end)), 0)  # noqa: E731
    monkeypatch.setattr(Budget, "decide", answer)
    monkeypatch.setattr("viewlearn.selection.ensemble.choose", lambda _, all: dict.fromkeys(all, 1 / len(all)))
    table, second = unsplit(discs[0][:80], discs[1][:80]), "timm/vit_small_patch14_dinov2.lvd142m"
    result = viewlearn.fit(table, image_size=32, adviser=second, out=tmp_path / "run")
    members = json.loads((result.path / "model" / "model.json").read_text())["members"]
    assert len(members) == 4 and {tuple(member["encoder"]["image_size"]) for member in members} == {(32, 32), (42, 42)}
    together = result.model.predict(discs[0][100:120])["prediction"]
    assert result.model.predict(Image.fromarray(discs[0][105]))["prediction"][0] == pytest.approx(together[5], abs=0.01)
    assert np.corrcoef(together.astype(float), discs[1][100:120])[0, 1] > 0.7
    exact = viewlearn.load(result.path, exact=True).predict(discs[0][100:120])["prediction"].astype(float)
    np.testing.assert_allclose(exact, result.model(torch.from_numpy(np.stack(discs[0][100:120]))).detach(), atol=1e-3)
    ends.pop("folds")
    monkeypatch.setattr(Backbone, "seconds", 0.01)
    monkeypatch.delattr(Backbone, "_computed")  # So all features must come from the cache.
    assert viewlearn.fit(table, image_size=32, adviser=second, out=tmp_path / "again").metrics["learned"]


def test_a_config_plans_anew_for_a_table_that_has_grown(fit, unsplit, discs, tmp_path):
    table = unsplit(*discs)
    everything = pd.read_csv(table)
    everything[:60].to_csv(table, index=False)
    first = fit(table, None, minutes=0.01)
    everything.to_csv(table, index=False)
    second = viewlearn.fit(config=first.path / "config.yaml", out=tmp_path / "again")
    assert [run.metrics["out_of_fold"]["all"]["count"] for run in (first, second)] == [60, 200]


def test_images_that_were_used_without_labels_can_be_scored_later(fit, unsplit, tmp_path):
    levels = np.random.default_rng(0).random(400).round(3)
    table = unsplit(shades(levels), levels)
    labels = pd.read_csv(table)
    labels.assign(size=labels["size"][:100]).to_csv(few := table.with_name("few.csv"), index=False)
    labels[99:].to_csv(later := table.with_name("later.csv"), index=False)  # With one label that it has learned from
    run = fit(few, CLOSED_FORM | {f"{FROZEN}, shared views: images": 400})
    assert len(run.model.seen_unlabeled) == 300
    assert viewlearn.evaluate(run.path, later, out=tmp_path / "scored").metrics["test"]["all"]["count"] == 300


def test_train_and_val_may_share_patients_but_test_may_not(fit, table):
    labels = pd.read_csv(table)  # Each run of five rows is train, train, train, val and test.
    patients = np.where((labels["split"] == "test") & (labels.index > 4), labels.index + 100, labels.index // 5)
    labels.assign(patient=patients).to_csv(shared := table.with_name("patients.csv"), index=False)
    counts = pd.read_csv(fit(shared).path / "splits.csv")["split"].value_counts().to_dict()
    assert counts == {"train": 117, "test": 40, "val": 39, "excluded": 4}


@pytest.mark.parametrize("groups", [np.arange(200) % 2, np.maximum(np.arange(200), 140)], ids=["two", "one huge"])
def test_few_or_uneven_groups(groups, fit, unsplit, discs):
    assert fit(unsplit(*discs, video=groups), EVERYTHING, group="video").metrics["learned"]


def test_a_learner_that_diverges_is_left_out(fit, table, monkeypatch):
    monkeypatch.setattr(Loop, "reseed", lambda loop, step: next(loop.parameters()).data.fill_(torch.nan))
    found = fit(table, TUNED).metrics
    assert found["learned"] and "diverged" in found["warnings"][0] and SCRATCH not in found["comparison"]


def test_labels_that_the_time_left_out_are_said_to_be(fit, table):
    assert "only 50 of the 160" in fit(table, CLOSED_FORM | {f"{FROZEN}, frozen: images": 50}).metrics["warnings"][0]


def test_refusals(fit, unsplit, discs, table, tmp_path):
    with pytest.raises(InputError, match="kappa does not suit"):
        fit(table, metric="kappa")
    with pytest.raises(InputError, match="did you mean resnet18"):
        fit(table, init="timm/resnet188", out=tmp_path / "refused")
    assert not (tmp_path / "refused").exists()
    with pytest.raises(InputError, match="5 or more labels"):
        fit(unsplit(discs[0][:4], discs[1][:4]))
    assert "No intervals" in " ".join(fit(unsplit(discs[0][:6], discs[1][:6])).metrics["warnings"])


@pytest.mark.slow
def test_the_demo_runs_the_whole_chain_and_beats_a_constant(tmp_path):
    found = viewlearn.demo(out=tmp_path).metrics["comparison"]
    assert found[CHAIN]["all"]["mae"] < found["A constant"]["all"]["mae"] / 2
