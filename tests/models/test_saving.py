import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import viewlearn
from viewlearn import InputError


@pytest.fixture
def copy(tuned, tmp_path):
    return Path(shutil.copytree(tuned.path / "model", tmp_path / "model"))


def edit(folder, change):
    config = json.loads((folder / "model.json").read_text())
    change(config)
    (folder / "model.json").write_text(json.dumps(config))


def test_the_model_folder_is_enough(copy, tuned, discs):
    assert sorted(path.name for path in copy.iterdir()) == ["model.json", "model.safetensors"]
    pd.testing.assert_frame_equal(viewlearn.load(copy).predict(discs[0]), tuned.model.predict(discs[0]))


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda config: config.update(format=99), "format 99.*upgrade"),
        (lambda config: config.pop("preprocessing"), "damaged"),
        (lambda config: config["members"][0]["encoder"].update(width=8), "damaged"),
        (lambda config: config["members"][0]["encoder"].update(color=None), "damaged"),
        (
            lambda config: config["members"][0]["encoder"].update(architecture="hf-hub:stranger/model"),
            "neither `small` nor",
        ),
        (lambda config: config["members"][0]["readouts"][0].update(head="os.system"), "damaged"),
        (lambda config: config["outputs"][0]["intervals"].pop("thresholds"), "damaged"),
    ],
)
def test_a_newer_or_altered_config_is_refused(copy, change, message):
    edit(copy, change)
    with pytest.raises(InputError, match=message):
        viewlearn.load(copy)


@pytest.mark.parametrize("name", ["model.json", "model.safetensors"])
def test_a_cut_off_file_is_refused(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:-40])
    with pytest.raises(InputError, match="damaged"):
        viewlearn.load(copy)
