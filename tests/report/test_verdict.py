"""What the report of `fit` claims, against figures computed here from its out-of-fold predictions."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch

import ordinal
import viewlearn
from viewlearn.cli import main
from viewlearn.data import Target
from viewlearn.models.neighbors import nearest
from viewlearn.models.output import Output, Predictions
from viewlearn.report import reliability
from viewlearn.report.by_label import by_label
from viewlearn.report.contributions import Contributions
from viewlearn.report.gains import gain
from viewlearn.report.tables import label_table
from viewlearn.report.verdict import verdict
from viewlearn.selection.candidate import Candidate
from viewlearn.selection.ensemble import Ensemble
from viewlearn.selection.task import Task
from viewlearn.settings import FitSettings
from viewlearn.summary import print_summary

GRADES = ordinal.Scale.from_targets(np.arange(300) % 3)


@pytest.fixture(scope="module")
def run(table, tmp_path_factory):
    """A number, grades, classes, and a target that the images say nothing about."""
    folder, labels = tmp_path_factory.mktemp("fit"), pd.read_csv(table).drop(columns="split")
    labels["grade"] = np.array(["small", "<b>medium", "large"])[np.digitize(labels["size"], [4, 7])]
    labels["kind"] = np.where(labels["size"] > 5, "wide", "narrow")
    labels["noise"] = np.random.default_rng(0).normal(size=len(labels))
    labels.loc[labels["size"].idxmin(), "grade"] = "large"
    labels.to_csv(folder / "labels.csv", index=False)
    options = {"target": list(labels)[1:], "levels": {"grade": "small,<b>medium,large"}, "images": table.parent}
    return viewlearn.fit(folder / "labels.csv", init="none", minutes=0.01, out=folder / "run", **options)


def test_the_verdict_opens_the_page_and_ends_the_summary(run, capsys):
    print_summary("fit", run)
    shown, page = capsys.readouterr().out, (run.path / "report.html").read_text()
    for name in ("size", "grade", "kind"):
        first, *rest = run.metrics["targets"][name]["verdict"]
        assert "beats a constant" in first and len(rest) == 2 and all(line in shown for line in (first, *rest))
        assert page.replace("\N{NO-BREAK SPACE}", " ").index(first) < page.index("<table")
    assert "<b>" not in page and "nan" not in page.partition("<svg")[2].partition("data:image")[0]


def test_when_nothing_was_learned_everything_says_so(run, table, tmp_path, capsys):
    noise = run.metrics["targets"]["noise"]
    assert noise["verdict"][0].startswith("Nothing was learned") and noise["learning_curve"] is None
    assert noise["verdict"][0] in (run.path / "report.html").read_text()
    assert main(["predict", str(run.path), str(table.parent / "images/000.png"), f"--out={tmp_path / 'p.csv'}"]) == 0
    assert "".join(capsys.readouterr()).count("Nothing was learned about 'noise'") == 1


def test_the_verdict_claims_no_more_than_the_figures_allow(run):
    metrics, output = copy.deepcopy(run.metrics["targets"]["size"]), run.model.outputs[0]
    metrics["constant"] |= {"better": False, "difference_interval": None}
    metrics["out_of_fold"]["leaked"] = 3
    first = verdict(output, "out_of_fold", metrics)[0]
    assert "too few groups" in first and first.endswith("but it was trained on 3 of them.")


def test_grades_have_their_names_and_the_weakest_is_named(run):
    grade, found = run.metrics["targets"]["grade"], pd.read_csv(run.path / "out-of-fold.csv").query("target == 'grade'")
    right = (found["label"] == found["prediction"]).groupby(found["label"]).mean()
    assert {row["label"]: row["accuracy"] for row in grade["by_label"]} == pytest.approx(right.to_dict())
    assert f"grade is {right.idxmin()} " in grade["verdict"][1]


def test_a_planted_error_leads_the_doubtful_labels(run):
    gallery = (run.path / "report.html").read_text().partition("grade: Doubtful labels")[2]
    assert gallery.partition("<figcaption>")[2].startswith("labeled large, predicted small")


def test_more_labels_lower_the_learning_curve(run):
    curve = run.metrics["targets"]["size"]["learning_curve"]
    assert [point["labels"] for point in curve["points"]] == [25, 50, 100, 200]
    assert curve["points"][0]["balanced_mae"] > 1.2 * curve["points"][-1]["balanced_mae"]


def test_the_bank_of_familiar_images_holds_the_models_own_features(run, table):
    familiarity, features = run.model.familiarity, run.model.embed(table.parent / "images")
    distances = nearest(features @ familiarity.whitening, familiarity.bank, 1)[0]
    assert distances.max() < 0.05 * familiarity.limit


def test_decisions_stand_in_the_config_and_bind_no_rerun(run):
    assert "metric: null  # decided: size=balanced-mae; grade=kappa" in (run.path / "config.yaml").read_text()
    assert FitSettings.resolve(run.path / "config.yaml").metric is None


@pytest.mark.parametrize("metric", ["mae", "kappa", "accuracy", "balanced-accuracy"])
def test_a_gain_points_the_right_way(metric):
    labels = np.arange(300.0) % 3
    task, worse = Task(Target("y"), GRADES, metric, labels, np.arange(300)), np.where(np.arange(300) < 90, 1.0, labels)
    up, down = gain(task, labels, worse, np.arange(300)), gain(task, worse, labels, np.arange(300))
    assert up["better"] and down["worse"] and not (up["worse"] or down["better"])
    assert metric == "kappa" or up["difference"] == pytest.approx(-0.2 if metric == "mae" else 0.2)


@pytest.mark.parametrize("helps", [True, False])
def test_shared_views_are_credited_only_for_what_they_add(helps):
    random, labels, network = np.random.default_rng(0), np.arange(300) % 3, object()
    task = Task(Target("y"), GRADES, "mae", labels.astype(float), np.arange(300))

    def candidate(learner, signal, on=network):
        scores = torch.tensor(signal * np.eye(3)[labels] + random.normal(size=(300, 3))).softmax(1).float().numpy()
        return Candidate(learner, 0, ((on, None),), scores, 0, np.arange(300), from_views=learner == "shared")

    # The third is on another network, so in the first row its skill must count for neither side.
    candidates = [candidate("frozen", 1), candidate("shared", 3 * helps), candidate("tuned", 9, on=object())]
    seconds = {"frozen": 1, "shared": 2, "tuned": 4}
    same_networks, everything = Contributions(Ensemble.of(task, candidates, 0.9)).of_views(seconds).values()
    assert same_networks["better"] == helps and same_networks["without"] > 0.2
    assert not everything["better"] and everything["without"] < 0.02
    assert [row["seconds"] for row in (same_networks, everything)] == [
        {"without": 1, "with": 3},
        {"without": 5, "with": 7},
    ]


def test_a_few_images_get_no_range_and_a_grade_no_kappa():
    labels = np.array([0.0] * 30 + [2.0] * 6)
    rows = by_label(Output(Target("y"), GRADES), Predictions(np.arange(36.0) % 3), labels, np.arange(36))
    header, common, rare = label_table(rows, "y")
    assert "kappa" not in header and " to " in common[2] and " to " not in rare[2]


def test_the_calibration_plot_tells_true_probabilities_from_overconfident_ones():
    random = np.random.default_rng(0)
    true = random.dirichlet(np.ones(3), 5000)
    labels, sharp = (random.random((5000, 1)) > true.cumsum(1)).sum(1), true**4 / (true**4).sum(1, keepdims=True)
    for probabilities, holds in ((true, True), (sharp, False)):
        points = reliability.sections(Output(Target("y"), GRADES), probabilities, labels)[0].plots[0].series[0]
        assert (np.abs(points.x - points.y).max() < 6) == holds
