"""audit, suggest, compare, evaluate's subsets, explain and `unfamiliar`, on images whose evidence has a known place."""

import sys

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import viewlearn
from viewlearn.cli import main
from viewlearn.models import neighbors
from viewlearn.models.occlusion import heat_maps
from viewlearn.selection.next_labels import NOISE, _posterior, most_informative

QUICK = {"init": "none", "minutes": 0.01}
WRONG = {"images/004.png": 0, "images/010.png": 4}


def draw(random, grade):
    """The grade is the brightness of a patch at the top right."""
    picture = random.integers(0, 60, (32, 32, 3))
    picture[4:12, 20:28] += 45 * grade
    return picture.astype("u1")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """labels.csv has 80 images with two wrong labels and a copy, and new.csv 60 others."""
    home, random = tmp_path_factory.mktemp("loop"), np.random.default_rng(0)
    (home / "images").mkdir()
    rows = np.arange(140)
    table = pd.DataFrame({"path": [f"images/{row:03}.png" for row in rows], "grade": rows % 5, "patient": rows // 2})
    for path, grade in zip(table["path"], table["grade"], strict=True):
        Image.fromarray(draw(random, grade)).save(home / path)
    table[80:].assign(site=["north", "=south"] * 30).to_csv(home / "new.csv", index=False)
    Image.open(home / "images/001.png").save(home / "images/copy.png")
    labels = table[:80].assign(grade=table["path"].map(WRONG).fillna(table["grade"]).astype(int))
    labels.loc[80] = "images/copy.png", 2, 0
    labels.to_csv(home / "labels.csv", index=False)
    return home


@pytest.fixture(scope="module")
def run(home):
    return viewlearn.fit(home / "labels.csv", out=home / "first", **QUICK).path


def test_audit_leads_with_the_wrong_labels_and_names_copies(run, tmp_path):
    out = tmp_path / "suspects.csv"
    assert main(["audit", str(run), "--out", str(out)]) == 0
    table = pd.read_csv(out).set_index("path")
    assert set(table.index[:2]) == set(WRONG) and list(table.columns[:2]) == ["label", "prediction"]
    assert table["copy"].dropna().to_dict() == {
        "images/001.png": "images/copy.png",
        "images/copy.png": "images/001.png",
    }
    assert "2 copies" in out.with_suffix(".html").read_text()
    out.unlink()
    with pytest.raises(viewlearn.InputError, match=r"suspects\.html exists"):
        viewlearn.audit(run, out=out)


def test_suggestions_go_back_into_fit_and_stay_out_of_its_figures(home, run, tmp_path):
    table = pd.read_csv(viewlearn.suggest(run, home / "images", count=15, out=home / "next.csv").path)
    numbers = table["path"].str[-7:-4].astype(int)
    assert numbers.nunique() == 15 and numbers.min() >= 80 and table["grade"].isna().all()
    table.assign(grade=numbers % 5).to_csv(home / "next.csv", index=False)
    second = viewlearn.fit(config=run / "config.yaml", more_labels=home / "next.csv", out=home / "second")
    assert (second.metrics["suggested"], second.metrics["out_of_fold"]["all"]["count"]) == (15, 81)
    assert any("no random sample" in warning for warning in second.metrics["warnings"])
    rest = viewlearn.suggest(second.path, home / "new.csv", count=100, out=tmp_path / "rest.csv")
    assert rest.metrics["images"] == 45 and pd.read_csv(rest.path)["patient"].min() >= 40
    paired = viewlearn.compare(run, second.path, out=tmp_path / "paired").metrics
    assert paired["differences"]["second"]["all"]["count"] == 81


def test_a_first_batch_needs_no_labels_and_is_varied(home, tmp_path):
    assert main(["suggest", "none", str(home / "new.csv"), "--count", "8", "--out", str(tmp_path / "a.csv")]) == 0
    table = pd.read_csv(tmp_path / "a.csv")
    assert list(table) == ["path", "label", "patient", "suggested"]
    assert (table["path"].str[-7:-4].astype(int) % 5).nunique() >= 4


def test_the_greedy_choice_matches_a_slow_one():
    features = torch.randn(40, 3, generator=torch.Generator().manual_seed(0))
    weights = np.random.default_rng(0).random(35)
    covariance, expected = _posterior(features[5:], features[:5]).double().numpy(), []
    for _ in range(10):
        gains = weights @ covariance**2 / (covariance.diagonal() + NOISE)
        gains[expected] = -1
        expected.append(best := gains.argmax())
        covariance = covariance - np.outer(covariance[best], covariance[best]) / (covariance[best, best] + NOISE)
    assert most_informative(features[5:], features[:5], weights, 10).tolist() == expected


def test_evaluate_scores_each_site_and_a_threshold(home, run, tmp_path, capsys):
    options = ["--by", "Site", "--threshold", "2", "--out", str(tmp_path)]
    assert main(["evaluate", str(run), str(home / "new.csv"), *options]) == 0
    shown, metrics = capsys.readouterr(), viewlearn.runs.Result.of(tmp_path).metrics
    assert "train:" not in shown.err and "sensitivity" in shown.out
    assert [site["all"]["count"] for site in metrics["by"]["site"].values()] == [30, 30]
    assert metrics["threshold"]["positives"] == 36 and metrics["threshold"]["auc"] > 0.95
    for wrong in ({"by": "sex"}, {"threshold": "mild"}):
        with pytest.raises(viewlearn.InputError, match=f"--{next(iter(wrong))}"):
            viewlearn.evaluate(run, home / "new.csv", **wrong)


def test_compare_tells_a_worse_run_from_the_same_one(home, run, tmp_path):
    labels = pd.read_csv(home / "labels.csv")
    labels.assign(grade=4 - labels["grade"]).to_csv(home / "upside-down.csv", index=False)
    worse = viewlearn.fit(home / "upside-down.csv", out=home / "worse", **QUICK).path
    assert main(["compare", *map(str, (run, run, worse, "--data", home / "new.csv", "--out", tmp_path))]) == 0
    same, other = (found["all"] for found in viewlearn.runs.Result.of(tmp_path).metrics["differences"].values())
    assert same["mae_interval"] == [0, 0] and other["mae_interval"][0] > 1
    with pytest.raises(viewlearn.InputError, match="is a file or a run"):
        viewlearn.compare(run, worse, out=run, overwrite=True)


def at_the_patch(heat):
    return set(np.unravel_index(np.abs(heat).argmax(), heat.shape) - np.array([1, 5])) <= {0, 1}


def test_explain_finds_the_evidence_and_similar_images(home, run, tmp_path):
    result = viewlearn.explain(run, [home / "images/084.png", home / "images/085.png"], out=tmp_path)
    bright, dark = np.load(tmp_path / "heat-maps.npz")["heat"][:, 0]
    assert at_the_patch(bright) and at_the_patch(dark) and dark[1, 5] < 0 < bright[1, 5]
    table = pd.read_csv(result.path / "explanations.csv")
    assert table.filter(like="_label").median(axis=1).tolist() == [4, 0] and (tmp_path / table["heat_map"][0]).exists()


@pytest.mark.parametrize("split_towers", [False, True])
def test_heat_maps_find_the_evidence_of_tuned_networks(home, tmp_path, split_towers):
    data, options = home / "labels.csv", {"width": 4, "image_size": 16, "batch_size": 16}
    if split_towers:
        options["init"] = viewlearn.pretrain(data, views="ydbdr", steps=2, out=tmp_path / "views", **options).path
    head = "sord" if split_towers else "l1"
    model = viewlearn.finetune(data, head=head, steps=80, learning_rate=0.02, out=tmp_path / "run", **options).model
    random = np.random.default_rng(1)
    heat = heat_maps(model, draw(random, 4), draw(random, 0), 8)[0]
    assert at_the_patch(heat) and heat[1, 5] > 0


def test_other_images_are_unfamiliar_and_new_ones_are_not(home, run):
    model, random = viewlearn.load(run), np.random.default_rng(1)
    assert model.predict(home / "new.csv")["unfamiliar"].mean() < 0.05
    assert model.predict([draw(random, 4)[::-1] + 10 for _ in range(10)])["unfamiliar"].all()


def test_macos_finds_the_same_neighbors_without_faiss(monkeypatch):
    if sys.platform == "darwin":
        pytest.skip("faiss cannot be loaded to compare with")
    bank, queries = np.split(np.random.default_rng(0).random((80, 4)), [50])
    monkeypatch.setattr(neighbors, "FAISS_PAIRS", 0)
    monkeypatch.setattr(neighbors, "BLOCK_PAIRS", 200)
    expected = neighbors.nearest(bank, queries, 5)
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setitem(sys.modules, "faiss", None)
    np.testing.assert_allclose(neighbors.nearest(bank, queries, 5), expected, atol=1e-4)


def test_every_verb_takes_several_targets_with_words_and_classes(home, tmp_path):
    words = np.array(["none", "slight", "mild", "bad", "worst"])
    for name in ("labels", "new"):
        table = pd.read_csv(home / f"{name}.csv")
        table = table.assign(kind=np.where(table["grade"] > 1, "=on", "off"), grade=words[table["grade"]])
        table.assign(kind=table["kind"].mask(table.index % 7 == 0)).to_csv(home / f"{name}-words.csv", index=False)
    options = {"target": ["grade", "kind"], "levels": {"grade": list(words)}} | QUICK
    run, new = viewlearn.fit(home / "labels-words.csv", out=tmp_path / "run", **options).path, home / "new-words.csv"
    suspects = pd.read_csv(viewlearn.audit(run, out=tmp_path / "suspects.csv").path)
    assert set(suspects.query("target == 'grade'")["path"][:2]) == set(WRONG)
    suggested = pd.read_csv(viewlearn.suggest(run, new, count=3, out=tmp_path / "next.csv").path)
    assert list(suggested) == ["path", "grade", "kind", "patient", "suggested"]
    scores = viewlearn.evaluate(run, new, by="site", threshold="grade=Mild", out=tmp_path / "scores").metrics["targets"]
    assert scores["grade"]["threshold"]["positives"] == 36 and "threshold" not in scores["kind"]
    paired = viewlearn.compare(run, run, out=tmp_path / "paired").metrics["targets"]
    assert paired["kind"]["runs"]["run (1)"]["all"]["accuracy"] > 0.9
    viewlearn.explain(run, home / "images/084.png", out=tmp_path / "why")
    assert all(map(at_the_patch, np.load(tmp_path / "why/heat-maps.npz")["heat"][0]))


def test_a_first_batch_is_read_by_fit_which_warns(home, tmp_path):
    path = viewlearn.suggest("none", home / "images", count=30, out=tmp_path / "first.csv").path
    table = pd.read_csv(path)
    table.assign(label=pd.to_numeric(table["path"].str[-7:-4], errors="coerce") % 5).to_csv(path, index=False)
    metrics = viewlearn.fit(path, unlabeled=home / "images", out=tmp_path / "run", **QUICK).metrics
    assert any("figures include them" in warning for warning in metrics["warnings"])
