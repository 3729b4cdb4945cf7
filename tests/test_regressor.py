import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

import viewlearn
from viewlearn import InputError

QUICK = {"minutes": 0.02, "init": "none"}
GRADES = ["small", "medium", "large"]


@pytest.fixture(scope="module")
def fitted(discs):
    return viewlearn.Regressor(**QUICK).fit(np.stack(discs[0][:150]), discs[1][:150])


def test_it_predicts_arrays(fitted, discs):
    images, radii = discs[0][150:], discs[1][150:]
    predictions, (lower, upper) = fitted.predict(images), fitted.predict_interval(images).T
    assert predictions.shape == (50,) and predictions.dtype == float and fitted.score(images, radii) > 0.5
    assert (lower <= predictions).all() and (predictions <= upper).all()
    assert np.mean((lower <= radii) & (radii <= upper)) > 0.75
    probabilities = fitted.predict_proba(images)
    assert probabilities.shape == (50, len(fitted.classes_))
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-5)


def test_it_is_pickled_with_its_model_and_cloned_without(fitted, discs):
    images = discs[0][:5]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(images), fitted.predict(images))
    assert clone(fitted).get_params() == fitted.get_params()
    with pytest.raises(NotFittedError):
        clone(fitted).predict(images)


def test_an_unreadable_image_raises(fitted, discs):
    with pytest.raises(InputError, match=r"absent\.png"):
        fitted.predict([discs[0][0], "absent.png"])


def test_cross_validation_on_words_leaves_nothing_behind(discs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = np.array(GRADES)[np.digitize(discs[1], [4, 7])]
    scores = cross_val_score(viewlearn.Regressor(levels=GRADES, **QUICK), discs[0], words, cv=2, error_score="raise")
    assert scores.min() > 0.6 and not list(tmp_path.iterdir())


def test_two_targets_with_gaps_groups_and_unlabeled_images(discs, tmp_path):
    grades = pd.Categorical.from_codes(np.digitize(discs[1], [4, 7]), GRADES, ordered=True)
    labels = pd.DataFrame({"radius": discs[1], "grade": grades})[:150]
    labels.loc[::4, "radius"] = np.nan
    model = viewlearn.Regressor(out=tmp_path, **QUICK)
    model.fit(discs[0][:150], labels, groups=np.arange(150) // 3, unlabeled=discs[0][150:])
    assert model.predict(discs[0][:4]).shape == (4, 2) and model.predict_interval(discs[0][:4]).shape == (4, 2, 2)
    assert model.classes_[1].tolist() == GRADES and model.predict_proba(discs[0][:4])[1].shape == (4, 3)
    assert model.score(discs[0][:150], labels) > 0.6
    splits = pd.read_csv(tmp_path / "splits.csv")
    assert (splits["split"] == "unlabeled").sum() == 50 and splits["group"][:150].nunique() == 50
