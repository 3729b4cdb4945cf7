import numpy as np
import openpyxl
import pandas as pd
import pytest

from viewlearn.data import check_dataset, load_dataset
from viewlearn.errors import InputError

SIZE, ROWS = (8, 8), 60


def grade(row):
    return row % 4


def assert_threes(data):
    """Each three rows in turn are one group, on one side."""
    groups, splits = data.groups.reshape(-1, 3), data.splits.reshape(-1, 3)
    assert (groups == groups[:, :1]).all() and (splits == splits[:, :1]).all()
    assert len(set(data.groups)) == len(groups)


@pytest.mark.parametrize("header", ["Patient #", "MRN", "case_id", "PatientID", "Subj. No", "anon_patient_id"])
def test_certain_headers_are_used(many, header):
    assert_threes(load_dataset(many(ROWS, label=grade, **{header: lambda row: row // 3}), size=SIZE))


def test_the_patient_is_chosen_over_the_case(many):
    path = many(ROWS, label=grade, case_id=lambda row: row, patient=lambda row: row // 3)
    assert_threes(load_dataset(path, size=SIZE))


@pytest.mark.parametrize(
    ("header", "value"),
    [("lesion_id", "{}"), ("StudyInstanceUID", "1.2.840.{}"), ("video", "v{}"), ("Tier", "{}"), ("who", "K{:03}")],
)
def test_likely_columns_are_asked_about(many, header, value):
    path = many(ROWS, label=grade, **{header: lambda row: value.format(row // 3)})
    with pytest.raises(InputError, match=f"--group '{header}'.*--group none"):
        load_dataset(path, size=SIZE)
    assert_threes(load_dataset(path, size=SIZE, group=header))
    assert len(set(load_dataset(path, size=SIZE, group="none").groups)) == ROWS


@pytest.mark.parametrize(
    ("name", "flag"),
    [
        ("{patient}_{view}.png", "prefix"),
        ("P{patient:03}-{row}.png", "prefix"),
        ("scan_{patient}_{shot}.png", "prefix:2"),
        ("900{patient}{view}.png", "number"),
        ("{view}_{patient}.png", "number"),
        ("photos/{patient}/{row}.png", "folder"),
        ("patient{patient}/study1/{view}.png", "folder:2"),
    ],
)
def test_groups_in_paths_are_asked_about(many, name, flag):
    views = "left", "right", "top"
    names = [name.format(patient=row // 3, view=views[row % 3], shot=row % 3, row=row) for row in range(ROWS)]
    path = many(ROWS, path=names, label=grade)
    with pytest.raises(InputError, match=f"--group {flag};"):
        load_dataset(path, size=SIZE)
    assert_threes(load_dataset(path, size=SIZE, group=flag))


def test_groups_by_a_pattern(many):
    path = many(ROWS, path=lambda row: f"{row}of{row // 3}.png", label=grade)
    assert_threes(load_dataset(path, size=SIZE, group=r"regex:of(\d+)\.png"))
    with pytest.raises(InputError, match="finds no group"):
        load_dataset(path, size=SIZE, group="regex:nothing-like-it")


@pytest.mark.parametrize(
    "name",
    [
        "img_{row:03}.jpg",
        "{row:05}.jpg",
        "{animal}_{half}.png",
        "{age}_{sex}_2_20170116174525{row:03}.jpg",
        "IMG_202001{day:02}_{row:06}.jpg",
        "{age}/{row}.png",
        "batch_{day}/{row}.png",
        "{animal}/img_{half}.png",
    ],
)
def test_an_ordinary_table_is_never_asked_anything(many, name):
    rng, rows = np.random.default_rng(0), np.arange(120)
    ages = np.sort(rng.integers(20, 50, 120))
    words = [
        {"row": row, "half": row // 2, "animal": ("cat", "dog")[row % 2], "age": ages[row], "sex": row % 2}
        for row in rows
    ]
    columns = {
        "id": rows,
        "image_id": rows + 1000,
        "patient_age": ages,
        "sex": rows % 2,
        "site_id": rows // 10,
        "width": 600 + rows % 30,
        "taken": [f"2020-01-{1 + row // 6:02}" for row in rows],
        "visit": rows % 3,
        "pulse": rng.integers(60, 90, 120),
    }
    names = [name.format(day=1 + row // 6, **words[row]) for row in rows]
    assert check_dataset(many(120, path=names, label=grade, **columns), size=SIZE).problems == ()


def test_merged_cells_count_for_all_their_rows(many, tmp_path):
    path = many(ROWS, label=grade, patient=lambda row: "" if row % 3 else f"P{row}")
    with pytest.raises(InputError, match=r"row 3.*merged"):
        load_dataset(path, size=SIZE)
    pd.read_csv(path).to_excel(tmp_path / "labels.xlsx", index=False)
    book = openpyxl.load_workbook(tmp_path / "labels.xlsx")
    for row in range(2, ROWS + 2, 3):
        book.active.merge_cells(f"C{row}:C{row + 2}")
    book.save(tmp_path / "labels.xlsx")
    assert_threes(load_dataset(tmp_path / "labels.xlsx", size=SIZE))


@pytest.mark.parametrize(
    ("own", "other", "listed"),
    [
        ("photos/{}/a.png", "photos/{}/b.png", False),
        ("a/{}_left.png", "photos/{}_right.png", False),
        ("a/x{}y.png", "photos/{}/b.png", False),
        ("a/{}.png", "photos/{}.png", True),
    ],
)
def test_unlabeled_images_of_held_out_patients_are_left_out(many, tmp_path, own, other, listed):
    path = many(40, path=own.format, label=grade, patient=lambda row: row)
    more = many(40, "more.csv", path=other.format, **{"Patient ID": float})
    data = load_dataset(path, size=SIZE, unlabeled=more if listed else tmp_path / "photos")
    splits = dict(zip(data.names, data.splits, strict=True))
    expected = ["train" if split == "train" else "excluded" for split in data.splits[:40]]
    assert [splits[other.format(row)] for row in range(40)] == expected
    assert "excluded" in expected
