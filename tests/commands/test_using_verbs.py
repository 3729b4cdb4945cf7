import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import timm
import torch
from safetensors.torch import load_file

import viewlearn
from viewlearn import InputError
from viewlearn.cli import main


def test_predictions_follow_the_table_and_match_the_runs_figures(tuned, table, tmp_path):
    found, labels = pd.read_csv(viewlearn.predict(tuned.path, table, out=tmp_path / "p.csv").path), pd.read_csv(table)
    assert list(found.columns) == ["path", "prediction", "lower", "upper", "unfamiliar"]
    assert found["path"].tolist() == labels["path"].tolist()
    assert found["prediction"].between(found["lower"], found["upper"]).all()
    error = (found["prediction"] - labels["size"]).abs()[labels["split"] == "test"].mean()
    assert error == pytest.approx(tuned.metrics["test"]["all"]["mae"], abs=1e-3)


def test_an_existing_file_is_kept_unless_told_otherwise(tuned, table, tmp_path):
    (out := tmp_path / "p.csv").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        viewlearn.predict(tuned.path, table, out=out)
    assert out.read_text() == "mine"
    assert viewlearn.predict(tuned.path, table, out=out, overwrite=True).metrics["images"] == 200


def test_an_unreadable_file_gets_a_blank_row_and_a_status(tuned, table, tmp_path, capsys):
    (folder := tmp_path / "images").mkdir()
    shutil.copy(table.parent / "images" / "000.png", folder / "=1+1.png")
    (folder / "page.jpg").write_text("<html>")
    assert main(["predict", str(tuned.path), str(folder), "--out", str(tmp_path / "p.csv")]) == 1
    assert "page.jpg" in capsys.readouterr().err
    found = pd.read_csv(tmp_path / "p.csv")
    assert found["path"].tolist() == ["'=1+1.png", "page.jpg"]
    assert found.iloc[0].notna().all() and found.iloc[1, 1:].isna().all()


def test_embed_writes_the_models_features(pretrained, table, tmp_path):
    saved = np.load(viewlearn.embed(pretrained.path, table, out=tmp_path / "f.npz").path)
    assert saved["paths"].tolist() == pd.read_csv(table)["path"].tolist()
    np.testing.assert_array_equal(saved["features"], pretrained.model.embed(table))


def test_evaluate_scores_the_test_split_of_known_data_and_all_of_new_data(tuned, table, write_data, discs, tmp_path):
    known = viewlearn.evaluate(tuned.path, table, out=tmp_path / "known").metrics
    assert known["test"]["all"]["mae"] == pytest.approx(tuned.metrics["test"]["all"]["mae"], abs=1e-4)
    upside_down = write_data([picture[::-1] for picture in discs[0]], discs[1], name="radius")
    assert viewlearn.evaluate(tuned.path, upside_down, out=tmp_path / "new").metrics["test"]["all"]["count"] == 200
    assert viewlearn.evaluate(tuned.path, table, split="all", out=tmp_path / "all").metrics["test"]["leaked"] == 120


def test_evaluate_refuses_labels_of_another_kind(tuned, graded, tmp_path):
    with pytest.raises(InputError, match="the model predicts numbers"):
        viewlearn.evaluate(tuned.path, graded, out=tmp_path)


def test_onnx_predicts_as_the_model_does(tuned, discs, tmp_path):
    session = onnxruntime.InferenceSession(viewlearn.export(tuned.path, out=tmp_path / "m.onnx").path)
    (found,) = session.run(["prediction"], {"pixels": np.stack(discs[0][:7])})
    np.testing.assert_allclose(found, tuned.model.predict(discs[0][:7])["prediction"].astype(float), atol=1e-3)


def test_timm_loads_an_exported_encoder_strictly(table, tmp_path):
    run = viewlearn.finetune(table, encoder="test_resnet", image_size=32, steps=2, out=tmp_path / "run")
    network = timm.create_model("test_resnet", num_classes=0).eval()
    network.load_state_dict(load_file(viewlearn.export(run.path, format="safetensors", out=tmp_path / "w").path))
    images = torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(network(images), run.model.encoder.tower(images), atol=1e-4, rtol=1e-4)


def test_check_names_every_problem_at_once_and_training_stops_on_them(table, tmp_path, capsys):
    assert main(["check", str(table)]) == 0 and "█" in capsys.readouterr().err
    shutil.copytree(table.parent, data := tmp_path / "data")
    (data / "images" / "003.png").write_bytes(b"")
    (data / "images" / "007.png").unlink()
    for arguments, status in ((["check"], 1), (["finetune", f"--out={tmp_path / 'run'}"], 2)):
        assert main([*arguments, str(data / "labels.csv")]) == status
        said = capsys.readouterr().err
        assert "003.png" in said and "007.png" in said
    assert not (tmp_path / "run").exists()


def test_evaluate_does_not_turn_to_another_column_when_its_own_is_faulty(tuned, table, tmp_path):
    labels = pd.read_csv(table, dtype=str).assign(label=range(200))
    labels.loc[3, "size"] = "huge"
    labels.to_csv(faulty := table.with_name("faulty.csv"), index=False)
    with pytest.raises(InputError, match="huge"):
        viewlearn.evaluate(tuned.path, faulty, out=tmp_path)


def test_one_value_is_refused_for_training_and_can_be_scored(tuned, write_data, discs, tmp_path):
    same = write_data([picture[::-1] for picture in discs[0][:10]], [3] * 10)
    assert "two or more values" in viewlearn.check(same).metrics["problems"][0]
    with pytest.raises(InputError, match="two or more values"):
        viewlearn.finetune(same, out=tmp_path)
    assert viewlearn.evaluate(tuned.path, same, out=tmp_path).metrics["test"]["all"]["count"] == 10
