"""`fit` as a scikit-learn estimator."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_is_fitted

import viewlearn
from viewlearn.data import GROUP_COLUMN, Images, label_names, to_files
from viewlearn.errors import InputError
from viewlearn.models.model import Encoded
from viewlearn.models.output import Output, Predictions
from viewlearn.models.saving import load, save


class Regressor(RegressorMixin, BaseEstimator):
    """Learns numbers, grades or classes from images: arrays, tensors, PIL images or paths.

        model = viewlearn.Regressor(minutes=2).fit(X, y)
        model.predict(X), model.predict_interval(X), model.predict_proba(X)

    The parameters are the options of `viewlearn.fit`, and `options` holds any others. The run folder is kept only
    with `out`.

    Attributes:
        model_: the `Model`.
        metrics_: the run's metrics, with the out-of-fold scores.
        classes_: the grades or bins that the columns of `predict_proba` stand for; a list for several targets.
    """

    def __init__(
        self,
        minutes: float | None = None,
        *,
        metric: str | None = None,
        coverage: float | None = None,
        levels: Sequence[str] | Mapping[str, Sequence[str]] | None = None,
        period: float | Mapping[str, float] | None = None,
        image_size: int | tuple[int, int] | None = None,
        init: str | Path | None = None,
        seed: int = 0,
        out: str | Path | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.minutes = minutes
        self.metric = metric
        self.coverage = coverage
        self.levels = levels
        self.period = period
        self.image_size = image_size
        self.init = init
        self.seed = seed
        self.out = out
        self.options = options

    def fit(self, X: Images, y: Any, groups: Any = None, unlabeled: Images = None) -> Self:
        """`y` is (N,) or (N, targets), with NaN or None where a label is missing. `groups` (N,) name the patients."""
        if y is None:
            raise InputError("fit needs the labels y, one for each image")
        options = {name: value for name, value in self.get_params().items() if value is not None}
        options = dict(options.pop("options", {})) | options | {"target": label_names(y), "unlabeled": unlabeled}
        if groups is not None:
            options["group"] = GROUP_COLUMN
        if levels := _ordered_words(y):
            options.setdefault("levels", levels)
        table = to_files(X, y, groups, options.pop("images", None))
        with tempfile.TemporaryDirectory() as scratch:
            options.setdefault("out", scratch)
            result = viewlearn.fit(table, **options)
            self.model_, self.metrics_ = result.model, result.metrics
        self._flat = np.ndim(y) == 1
        ranks = [_as_given(output, output.scale.values) for output in self.model_.outputs]
        self.classes_ = ranks[0] if self._flat else ranks
        return self

    def predict(self, X: Images) -> np.ndarray:
        """(N,) or (N, targets), as `y` was."""
        return self._stacked([_as_given(output, found.values) for output, found in self._predictions(X)])

    def predict_interval(self, X: Images) -> np.ndarray:
        """The lower and upper bounds, (N, 2) or (N, targets, 2). They are NaN for a target without intervals."""
        return self._stacked(
            [
                np.full((len(found.values), 2), np.nan) if found.bounds is None else _as_given(output, found.bounds.T)
                for output, found in self._predictions(X)
            ]
        )

    def predict_proba(self, X: Images) -> np.ndarray | list[np.ndarray]:
        """Calibrated probabilities (N, classes_); for a 2-D `y`, a list with those of each target."""
        probabilities = [np.asarray(found.probabilities, float) for _, found in self._predictions(X)]
        return probabilities[0] if self._flat else probabilities

    def score(self, X: Images, y: Any, sample_weight: Any = None) -> float:
        """R² for numbers and accuracy for words, on the labels that are there, averaged over the targets."""
        predictions = self.predict(X)
        predictions, labels = (np.asarray(part, object).reshape(len(predictions), -1).T for part in (predictions, y))
        weights = np.ones(labels.shape[1]) if sample_weight is None else np.asarray(sample_weight)
        scores = []
        for output, true, predicted in zip(self.model_.outputs, labels, predictions, strict=True):
            known = ~pd.isna(true)
            metric, kind = (accuracy_score, str) if output.target.levels else (r2_score, float)
            scores.append(metric(true[known].astype(kind), predicted[known].astype(kind), sample_weight=weights[known]))
        return float(np.mean(scores))

    def _predictions(self, X: Images) -> list[tuple[Output, Predictions]]:
        check_is_fitted(self)
        encoded = Encoded.joined(list(self.model_.read(X)))
        if problems := list(encoded.unreadable.values()):
            raise InputError(f"Unreadable images: {len(problems):,}. The first is {problems[0]}.")
        return list(zip(self.model_.outputs, self.model_.decode(encoded), strict=True))

    def _stacked(self, parts: list[np.ndarray]) -> np.ndarray:
        return parts[0] if self._flat else np.stack(parts, 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.input_tags.three_d_array = tags.input_tags.string = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """The model is pickled as its files, which later releases read and which name no device."""
        state = dict(super().__getstate__())
        if "model_" in state:
            with tempfile.TemporaryDirectory() as folder:
                save(state["model_"], Path(folder))
                state["model_"] = {file.name: file.read_bytes() for file in Path(folder).iterdir()}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "model_" in state:
            with tempfile.TemporaryDirectory() as folder:
                for name, content in state["model_"].items():
                    Path(folder, name).write_bytes(content)
                self.model_ = load(folder)


def _as_given(output: Output, values: np.ndarray) -> np.ndarray:
    """Words where the labels were words."""
    return output.named(values.ravel()).reshape(values.shape) if output.target.levels else values


def _ordered_words(y: Any) -> dict[str, list[str]]:
    """The order that pandas' ordered categories give, by target."""
    columns = [column for _, column in y.items()] if isinstance(y, pd.DataFrame) else [y]
    kinds = zip(label_names(y), (getattr(column, "dtype", None) for column in columns), strict=False)
    return {
        name: list(map(str, kind.categories))
        for name, kind in kinds
        if isinstance(kind, pd.CategoricalDtype) and kind.ordered and kind.categories.inferred_type == "string"
    }
