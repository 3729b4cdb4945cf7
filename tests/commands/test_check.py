import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import viewlearn
from viewlearn.data.preview import GAP
from viewlearn.errors import InputError


@pytest.fixture
def two_targets(tmp_path):
    """Wide 12-bit images whose brightness falls from row to row, as does their length."""
    for row in range(10):
        Image.fromarray(np.full((20, 80), 273 * (15 - row), np.uint16)).save(tmp_path / f"{row}.png")
    rows = "".join(f"{row}.png,{20 - row},{'ab'[row % 2]},train\n" for row in range(10))
    (tmp_path / "labels.csv").write_text("path,length,kind,split\n" + rows)
    return tmp_path / "labels.csv"


def test_each_target_gets_a_histogram(two_targets, capsys):
    assert viewlearn.check(two_targets, target=["length", "kind"]).metrics["problems"] == []
    said = capsys.readouterr().err
    assert "labels of 'length'" in said and "labels of 'kind'" in said


def test_the_preview_starts_at_the_lowest_label_in_the_size_and_scale_that_a_model_sees(two_targets, tmp_path):
    for _ in range(2):
        viewlearn.check(two_targets, target="length", image_size="32x128", preview=tmp_path / "sheet.png")
    first = np.asarray(Image.open(tmp_path / "sheet.png"))[GAP : GAP + 33, GAP : GAP + 129, 0] == 17 * 6
    assert first[:32, :128].all() and first.sum() == 32 * 128


def test_the_preview_replaces_no_other_picture(two_targets, tmp_path):
    with pytest.raises(InputError, match="no earlier preview"):
        viewlearn.check(two_targets, target="length", preview=tmp_path / "0.png")


def test_check_needs_no_torch(table):
    script = "import sys; from viewlearn.cli import main; assert main(sys.argv[1:]) == 0 and 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, "check", table], check=True)
