import csv
import io

import numpy as np
import pytest

from viewlearn.data import Target, load_dataset
from viewlearn.errors import InputError
from viewlearn.settings import DataSettings


@pytest.fixture
def labeled(table):
    def labeled(cells, separator=",", **options):
        text = io.StringIO()
        rows = [(f"{letter}.png", cell) for letter, cell in zip("abcdefgh", cells, strict=False)]
        csv.writer(text, delimiter=separator).writerows([("path", "y"), *rows])
        return load_dataset(table(text.getvalue()), size=(8, 8), **options)

    return labeled


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["0", "1", "4"], [0, 1, 4]),
        (["499999.99", "500000.01"], [499999.99, 500000.01]),
        (["−3", "+.5", "1e-3", "1.250"], [-3, 0.5, 0.001, 1.25]),
        (["$1,250,000", "500,000"], [1_250_000, 500_000]),
        (["1 250,5", "12 %"], [1250.5, 12]),
        (["1 year", "20 years", "35 Years", "NA"], [1, 20, 35, np.nan]),
        (["1,5kg", "2 kg", "12"], [1.5, 2, 12]),
        (["1", "NA", "n/a", "-", "?", "unknown", "2"], [1, *[np.nan] * 5, 2]),
        (["2", "", "3"], [2, np.nan, 3]),
        (["１２．５", "－３", "￥４０"], [12.5, -3, 40]),
    ],
)
def test_numbers_keep_their_units(labeled, cells, numbers):
    data = labeled(cells)
    assert data.targets[0] == Target("y")
    np.testing.assert_array_equal(data.labels[:, 0], numbers)


@pytest.mark.parametrize("seed", range(24))
def test_any_numbers_survive_any_notation(labeled, seed):
    rng = np.random.default_rng(seed)
    decimals = rng.choice([1, 2, 4])
    numbers = np.round(rng.normal(size=8) * 10.0 ** rng.integers(1, 8), decimals)
    marks = rng.choice([",.", ".,", " ,", "'.", "_.", "_,"])
    cells = [f"{x:,.{decimals}f}".translate(str.maketrans(",.", marks)).replace("_", "") for x in numbers]
    np.testing.assert_array_equal(labeled(cells, rng.choice(list(",;\t"))).labels[:, 0], numbers)


def test_the_order_of_words_comes_from_levels(labeled):
    data = labeled(["severe", "None", " MILD"], levels=["none", "mild", "moderate", "severe"])
    assert data.targets[0] == Target("y", ("none", "mild", "moderate", "severe"))
    assert data.labels[:, 0].tolist() == [3, 0, 1]


def test_words_without_levels_are_unordered_classes(labeled):
    data = labeled(["severe", "None", "mild", "Mild"])
    assert data.targets[0] == Target("y", ("mild", "None", "severe"), ordered=False)
    assert data.labels[:, 0].tolist() == [2, 1, 0, 0]


def test_levels_match_numbers_and_may_exceed_the_data(labeled):
    assert labeled(["2.0", "2"], levels=["1", "2", "3+"]).labels[:, 0].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("levels", "message"), [(["low", "high"], "row 3.*'hihg'"), (["low", "Low"], "--levels needs")]
)
def test_labels_and_levels_must_agree(labeled, levels, message):
    with pytest.raises(InputError, match=message):
        labeled(["low", "hihg"], levels=levels)


def test_one_scale_serves_all_splits_and_the_counts_are_shown(table):
    path = table("path,y,split\na.png,low,train\nb.png,high,train\nc.png,high,val\nd.png,mid,test\n")
    data = load_dataset(path, size=(8, 8), levels=["low", "mid", "high"])
    assert data.labels[:, 0].tolist() == [0, 2, 2, 1]
    assert "val: 1 labeled (low: 0, mid: 0, high: 1)." in data.notes


def test_na_among_words_is_unlabeled_unless_it_is_a_level(labeled):
    data = labeled(["NA", "mild", "none", "NA"])
    assert (data.targets[0].levels, data.labeled.tolist()) == (("mild", "none"), [False, True, True, False])
    assert labeled(["NA", "mild"], levels=["NA", "mild"]).labels[:, 0].tolist() == [0, 1]
    assert labeled(["-", "+", "++"]).labeled.all()


@pytest.mark.parametrize("cells", [["1", "2", "2a", "3"], ["300", "400", "5k"], ["1", "None", "2"]])
def test_a_letter_or_a_word_among_numbers_is_not_guessed_at(labeled, cells):
    with pytest.raises(InputError, match="is not a number"):
        labeled(cells)


def test_mixed_units_are_named(many):
    cells = [f"{age} years" for age in range(20, 40)] + ["6 months"]
    with pytest.raises(InputError, match=r"row 22.*'6 months' is not a number in 'year'"):
        load_dataset(many(21, label=cells), size=(8, 8))


def test_a_stray_label_is_named_and_counts_as_unlabeled(many):
    data = load_dataset(many(200, label=lambda row: 999 if row == 7 else row % 5), size=(8, 8))
    assert np.flatnonzero(~data.labeled).tolist() == [7]
    assert any("'999'" in note and "row 9" in note for note in data.notes)


@pytest.mark.parametrize(
    ("given", "levels"),
    [
        ("none, mild,severe", ("none", "mild", "severe")),
        (["none,mild"], ("none", "mild")),
        ("(0, 4],(5, 9]", ("(0, 4]", "(5, 9]")),
        ('"mild, early",late', ("mild, early", "late")),
        (["a, b", "c"], ("a, b", "c")),
        ("<=5,>5", ("<=5", ">5")),
        ("0=none,1=mild", ("0=none", "1=mild")),
        (["grade=a,b", "size=s,m"], {"grade": ("a", "b"), "size": ("s", "m")}),
    ],
)
def test_spellings_of_levels(given, levels):
    settings = DataSettings(data="x", levels=given)
    assert settings.levels == levels
    assert DataSettings(**settings.model_dump(mode="json")) == settings


SEVERAL = "path,angle,grade,length\na.png,10,low,\nb.png,350,,2\nc.png,,high,3\n"


@pytest.mark.parametrize("levels", ["low,high", "grade=low,high"])
def test_several_targets_have_their_own_scales_and_gaps(table, levels):
    settings = DataSettings(data="x", target=["angle", "grade", "length"], levels=levels, period=["angle=360"])
    data = load_dataset(table(SEVERAL), size=(8, 8), **settings.data_options())
    assert data.targets == (Target("angle", period=360), Target("grade", ("low", "high")), Target("length"))
    np.testing.assert_array_equal(data.labels, [[10, 0, np.nan], [350, np.nan, 2], [np.nan, 1, 3]])


def test_a_period_for_one_of_several_must_say_which(table):
    with pytest.raises(InputError, match="--period angle=360"):
        load_dataset(table(SEVERAL), size=(8, 8), target=["angle", "length"], period=360)


def test_labels_are_read_as_a_saved_model_s(labeled, table):
    old = Target("age", ("20 years", "30 years", "NA"), ordered=False)
    data = labeled(["NA", "30 years"], known=[old])
    assert (data.targets, data.labels[:, 0].tolist()) == ((old,), [2, 1])
    with pytest.raises(InputError, match="the model predicts numbers"):
        labeled(["low", "high"], known=[Target("y")])
    data = load_dataset(table(SEVERAL), size=(8, 8), known=[Target("weight"), Target("length")])
    np.testing.assert_array_equal(data.labels, [[np.nan, np.nan], [np.nan, 2], [np.nan, 3]])
