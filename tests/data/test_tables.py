import re
import tracemalloc
import unicodedata
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from viewlearn.data import Preprocessing, Target, load_dataset, read_images, write_table
from viewlearn.data.tables import read_table
from viewlearn.errors import InputError

CLEAN = "path,age,split\na.png,1.5,train\nb.png,-2,train\nc.png,30,val\nd.png,4,test\n"
SEMICOLONS = CLEAN.replace(",", ";").replace("1.5", "1,5")
VARIANTS = {
    "semicolons": SEMICOLONS,
    "spaces": CLEAN.replace(",", "  "),
    "spaces and no header": CLEAN.split("\n", 1)[1].replace(",", " "),
    "no header and no extensions": CLEAN.split("\n", 1)[1].replace(".png", ""),
    "another computer": re.sub(r"(?m)^(?=.\.png)", r"C:\\data\\study\\", CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "title": "Ages, by hand, 2024, all\n\n" + CLEAN,
    "titles with commas above semicolons": "Ages, 2024\nOslo, Norway\n" + SEMICOLONS,
    "spaces and case": CLEAN.title().replace(",", " , "),
    "split names": CLEAN.replace("val", "Dev").replace("train", "TRAINING"),
    "other names": CLEAN.replace("path,age,split", "File Name,years,set"),
    "no header": CLEAN.split("\n", 1)[1],
    "repeated header": CLEAN.replace("c.png", "path,age,split\nc.png"),
    "order and extras": (
        ",split,notes,age,image\n0,train,x;y,1.5,a.png\n1,train,,-2,b.png\n2,val,z,30,c.png\n3,test,,4,d.png"
    ),
}


def contents(path, **options):
    data = load_dataset(path, size=(8, 8), **options)
    return data.hashes.tolist(), data.labels[:, 0].tolist(), data.splits.tolist()


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_read_as_the_clean_table(table, variant):
    clean = contents(table(CLEAN))
    assert clean[1:] == ([1.5, -2, 30, 4], ["train", "train", "val", "test"])
    assert contents(table(VARIANTS[variant])) == clean


def test_a_workbook_with_a_cover_sheet_and_a_title(tmp_path, table):
    clean = table(CLEAN.replace("1.5", "1.125"))
    with pd.ExcelWriter(tmp_path / "labels.xlsx") as book:
        pd.DataFrame({"About": ["Ages"]}).to_excel(book, sheet_name="cover")
        pd.read_csv(clean).to_excel(book, sheet_name="ages", startrow=2, index=False)
        book.sheets["ages"]["A1"] = "Ages"
    assert contents(tmp_path / "labels.xlsx") == contents(clean)


@pytest.mark.parametrize(("cell", "message"), [("1.250", r"could be 1\.25 or 1250"), ("#DIV/0!", "row 3")])
def test_doubtful_cells_of_a_workbook_are_named(tmp_path, table, cell, message):
    pd.DataFrame({"path": ["a.png", "b.png"], "y": [7, cell]}).to_excel(tmp_path / "y.xlsx", index=False)
    with pytest.raises(InputError, match=message):
        load_dataset(tmp_path / "y.xlsx", size=(8, 8))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("path,age\n", "no rows"),
        ("path,age\na.png,1\nb.png,2,5\n", "row 3 has 3 cells"),
        ("path,age\na.png,1\n\nb.png,old\nc.png,3\n", r"row 4 \(b.png\): the age 'old' is not a number"),
        ("path,label,width\na.png,,600\nb.png,,601\n", "'label' is empty"),
        ('path,age,notes\na.png,1,\nb.png,2,"tall\nc.png,3,\n', "quote left open"),
        ("path,age\na.png,1\n,2\n", "row 3.*blank"),
        ("path,age,split\na.png,1,train\nb.png,2,tset\n", "row 3.*'tset'"),
        ("path,age,weight\na.png,1,5\nb.png,2,6\n", "'age', 'weight'.*--target"),
        ("left,right,age\na.png,b.png,1\nc.png,d.png,2\n", "'left', 'right'"),
        ('path,price\na.png,"500,000"\nb.png,7\n', "row 2.*could be 500 or 500000"),
        ("path;price\na.png;1.250\nb.png;7\n", r"row 2.*could be 1\.25 or 1250"),
    ],
)
def test_refusals_name_the_cause(table, text, message):
    with pytest.raises(InputError, match=message):
        load_dataset(table(text), size=(8, 8))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "utf-8-sig"])
def test_windows_encodings(tmp_path, table, encoding):
    (tmp_path / "y.csv").write_text("path\ty\na.png\tlégère\nb.png\tit’s bad\n", encoding=encoding)
    assert load_dataset(tmp_path / "y.csv", size=(8, 8)).targets[0].levels == ("it’s bad", "légère")


def test_a_far_cell_of_a_workbook_costs_nothing(tmp_path, table):
    clean, book = table(CLEAN), openpyxl.Workbook()
    for line in CLEAN.splitlines():
        book.active.append(line.split(","))
    book.active["XFD20000"] = "x"
    book.save(tmp_path / "far.xlsx")
    tracemalloc.start()
    read_table(tmp_path / "far.xlsx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    assert contents(tmp_path / "far.xlsx") == contents(clean)


def test_images_are_found_below_the_table_or_in_the_given_folder(tmp_path, save, table):
    for number in range(3):
        save(f"hands/hands/{number}.png")
    path = table("id,boneage\n0,60\n1,61\n2,62\n")
    assert load_dataset(path, size=(8, 8)).files[0] == str(tmp_path / "hands/hands/0.png")
    for number in range(3):
        save(f"masks/{number}.png")
    with pytest.raises(InputError, match="--images DIR"):
        load_dataset(path, size=(8, 8))
    assert load_dataset(path, size=(8, 8), images=tmp_path / "masks").files[0] == str(tmp_path / "masks/0.png")


def test_a_missing_file_is_not_replaced_by_its_namesake(save, table):
    save("data/p1/x.png")
    save("data/p3/x.png")
    with pytest.raises(InputError, match=r"row 3.*no such file"):
        load_dataset(table("path,y\n/old/p1/x.png,1\n/old/p2/x.png,2\n"), size=(8, 8))
    with pytest.raises(InputError, match="--images DIR"):
        load_dataset(table("path,y\nphotos/x.png,1\n"), size=(8, 8))


def test_a_written_workbook_is_one_and_its_text_stays_text(tmp_path):
    write_table(pd.DataFrame({"path": ["=1+1.png", "007"], "y": [1.5, np.nan]}), tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1:]] == [("=1+1.png", "s"), ("007", "s")]
    assert sheet["B2"].value == 1.5


def test_grades_of_signs_are_written_as_they_are(tmp_path):
    write_table(pd.DataFrame({"y": ["-", "+/-", "++"]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().split() == ["y", "-", "+/-", "++"]


def test_too_many_rows_are_refused(table):
    with pytest.raises(InputError, match="limit of 5,000,000 rows"):
        load_dataset(table("path\n" + "a\n" * 5_000_001), size=(8, 8))


def test_columns_can_be_chosen_and_are_echoed(table):
    path = table("path,age,Body Weight,farm\na.png,1,5,x\nb.png,2,6,y\n")
    data = load_dataset(path, size=(8, 8), target="body_weight", group="FARM")
    assert (data.targets[0], data.labels[:, 0].tolist()) == (Target("Body Weight"), [5, 6])
    assert "target from 'Body Weight', group from 'farm'" in data.notes[0]
    with pytest.raises(InputError, match=r"no column 'height'.*'age'"):
        load_dataset(path, size=(8, 8), target="height")


def test_paths_are_found_however_they_are_spelled(tmp_path, save, table):
    files = {
        str(tmp_path / "far/a.png"): "far/a.png",
        "Sub\\my photo.png": "sub/my photo.png",
        "./été/café.png": unicodedata.normalize("NFD", "été/café.png"),
        "007": "007.png",
        "7": "7.png",
        "v1.2": "v1.2.PNG",
    }
    expected = next(read_images([save(file) for file in files.values()], Preprocessing((8, 8))))
    data = load_dataset(table("\n".join(["path", *files])), size=(8, 8))
    assert data.names == list(files)
    assert np.array_equal(data.pixels, expected.pixels)


def test_numbered_images_in_a_folder_beside_the_table(save, table):
    for number in (1, 2, 3):
        save(f"photos/{number}.png")
    path = table("Scores\nid,score\n1,2\n2,2\n3,1\n")
    data = load_dataset(path, size=(8, 8))
    assert (data.names, data.labels[:, 0].tolist()) == (["1", "2", "3"], [2, 2, 1])
    save("photos/3.jpg")
    with pytest.raises(InputError, match=r"3\.jpg or 3\.png"):
        load_dataset(path, size=(8, 8))


def test_written_text_cannot_run_as_a_formula_and_reads_back(tmp_path, save):
    names = ["=1+1.png", "-a.png", "@b.png", "'=c.png", "<b>.png", "d,e.png"]
    for name in names:
        save(name)
    out = tmp_path / "out.csv"
    write_table(pd.DataFrame({"path": names, "prediction": -1.5, "lower": "-2", "=up": np.nan}), out)
    assert out.read_text().splitlines()[:2] == ["path,prediction,lower,'=up", "'=1+1.png,-1.5,-2,"]
    batch = next(read_images(out, Preprocessing((8, 8))))
    assert (batch.names, batch.errors) == (names, {})


def test_a_failed_write_leaves_nothing_behind(tmp_path):
    (tmp_path / "out.csv").mkdir()
    with pytest.raises(OSError, match=r"out\.csv"):
        write_table(pd.DataFrame({"path": ["a"]}), tmp_path / "out.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]


def test_an_identifier_is_the_target_only_when_nothing_else_is(table):
    assert load_dataset(table("path,scan_id,y\na.png,1,5\nb.png,2,6\n"), size=(8, 8)).targets == (Target("y"),)
    assert load_dataset(table("path,ripeness_id\na.png,1\nb.png,2\n"), size=(8, 8)).targets == (Target("ripeness_id"),)


def test_json_lines(table):
    path = table('{"file_name": "a.png", "y": 1.25}\n{"file_name": "b.png", "y": null}\n', "metadata.jsonl")
    np.testing.assert_array_equal(load_dataset(path.parent, size=(8, 8)).labels[:, 0], [1.25, np.nan])


@pytest.mark.parametrize(
    ("cells", "message"),
    [({"A2000000": 1}, "limit"), ({f"XFD{row}": 1 for row in range(1, 3100)}, "limit of 50,000,000 cells")],
)
def test_a_vast_sheet_is_refused(tmp_path, cells, message):
    openpyxl.Workbook().save(tmp_path / "empty.xlsx")
    rows = "".join(f'<row r="{at.strip("AXFD")}"><c r="{at}"><v>{value}</v></c></row>' for at, value in cells.items())
    with ZipFile(tmp_path / "empty.xlsx") as empty, ZipFile(tmp_path / "vast.xlsx", "w") as vast:
        for name in empty.namelist():
            content = empty.read(name).decode()
            vast.writestr(
                name, re.sub("<sheetData.*(/>|</sheetData>)(?=<page)", f"<sheetData>{rows}</sheetData>", content)
            )
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "vast.xlsx")
