import csv
import io

import numpy as np
import pytest

from viewlearn.data import Target, load_dataset
from viewlearn.errors import InputError


@pytest.fixture
def labeled(table):
    def labeled(cells, separator=",", **options):
        text = io.StringIO()
        rows = [(f"{letter}.png", cell) for letter, cell in zip("abcdefgh", cells, strict=False)]
        csv.writer(text, delimiter=separator).writerows([("path", "y"), *rows])
        return load_dataset(table(text.getvalue()), size=8, **options)

    return labeled


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["0", "1", "4"], [0, 1, 4]),
        (["499999.99", "500000.01"], [499999.99, 500000.01]),
        (["−3", "+.5", "1e-3", "1.250"], [-3, 0.5, 0.001, 1.25]),
        (["$1,250,000", "500,000"], [1_250_000, 500_000]),
        (["1 250,5", "12 %"], [1250.5, 12]),
        (["2", "", "3"], [2, np.nan, 3]),
        (["１２．５", "－３", "￥４０"], [12.5, -3, 40]),
    ],
)
def test_numbers_keep_their_units(labeled, cells, numbers):
    data = labeled(cells)
    assert data.target == Target("y")
    np.testing.assert_array_equal(data.targets, numbers)


@pytest.mark.parametrize("seed", range(24))
def test_any_numbers_survive_any_notation(labeled, seed):
    rng = np.random.default_rng(seed)
    decimals = rng.choice([1, 2, 4])
    numbers = np.round(rng.normal(size=8) * 10.0 ** rng.integers(1, 8), decimals)
    marks = rng.choice([",.", ".,", " ,", "'.", "_.", "_,"])
    cells = [f"{x:,.{decimals}f}".translate(str.maketrans(",.", marks)).replace("_", "") for x in numbers]
    np.testing.assert_array_equal(labeled(cells, rng.choice(list(",;\t"))).targets, numbers)


def test_the_order_of_words_comes_from_levels(labeled):
    data = labeled(["severe", "None", " MILD"], levels=["none", "mild", "moderate", "severe"])
    assert data.target == Target("y", ("none", "mild", "moderate", "severe"))
    assert data.targets.tolist() == [3, 0, 1]


def test_words_without_levels_are_unordered_classes(labeled):
    data = labeled(["severe", "None", "mild", "Mild"])
    assert data.target == Target("y", ("mild", "None", "severe"), ordered=False)
    assert data.targets.tolist() == [2, 1, 0, 0]


def test_levels_match_numbers_and_may_exceed_the_data(labeled):
    assert labeled(["2.0", "2"], levels=["1", "2", "3+"]).targets.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("levels", "message"), [(["low", "high"], "row 3.*'hihg'"), (["low", "Low"], "--levels needs")]
)
def test_labels_and_levels_must_agree(labeled, levels, message):
    with pytest.raises(InputError, match=message):
        labeled(["low", "hihg"], levels=levels)


def test_one_scale_serves_all_splits_and_the_counts_are_shown(table):
    path = table("path,y,split\na.png,low,train\nb.png,high,train\nc.png,high,val\nd.png,mid,test\n")
    data = load_dataset(path, size=8, levels=["low", "mid", "high"])
    assert data.targets.tolist() == [0, 2, 2, 1]
    assert "val: 1 labeled (low: 0, mid: 0, high: 1)." in data.notes
