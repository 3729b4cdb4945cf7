import subprocess
import sys

import pytest

from viewlearn.cli import VERBS, main


@pytest.mark.parametrize("verb", VERBS)
def test_help_lists_every_setting(verb, capsys):
    with pytest.raises(SystemExit) as caught:
        main([verb.verb, "--help"])
    shown = capsys.readouterr().out
    assert caught.value.code == 0
    assert all(f"--{name.replace('_', '-')}" in shown for name in verb.model_fields if name not in verb.positional)


def modules_after(*arguments):
    script = "import sys, atexit; atexit.register(lambda: print(*sys.modules)); import viewlearn.__main__"
    return subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
    ).stdout.split()


def test_help_needs_no_torch_and_predict_no_lightning(tuned, table, tmp_path):
    assert "torch" not in modules_after("--help")
    assert "pytorch_lightning" not in modules_after("predict", tuned.path, table, "--out", tmp_path / "p.csv")


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("", "VERB"),
        ("finetune", "needs DATA"),
        ("finetune missing.csv", "missing.csv"),
        ("finetune {table} --epoch 3", "--epoch"),
        ("finetune {table} --head ridge", "--head is 'ridge'"),
        ("finetune {table} --head l1 --softness 2", "softness"),
        ("finetune {table} --head sord --hierarchy width", "--hierarchy"),
        ("finetune {table} --head hca --period 360", "--period"),
        ("finetune {table} --encoder densenet121 --image-size 24", "--image-size"),
        ("study colors {table} --head hca", "--head"),
        ("finetune {table} --encoder resnet81", "did you mean resnet"),
        ("finetune {table} --init nowhere", "nowhere"),
        ("finetune {table} --init timm/resnet10t.c3_in1k", "public weights"),
        ("finetune {table} --init {run} --encoder resnet18", "holds a small"),
        ("finetune {table} --bins 5000", "1024"),
        ("finetune {table} --image-size 9000", "512"),
        ("finetune {images}", "labeled"),
        ("pretrain {table} --views hsv", "ydbdr"),
        ("pretrain {table} --views clips", "moving-mnist"),
        ("pretrain {table} --views lab --init {run}", "its own views"),
        ("predict {images} {images}", "not a run folder"),
        ("predict {run} nowhere", "nowhere"),
        ("resume {images}", "config.yaml"),
        ("study factors {table}", "moving-mnist"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(arguments, message, table, tuned, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(arguments.format(table=table, images=table.parent / "images", run=tuned.path).split()) == 2
    last = capsys.readouterr().err.splitlines()[-1]
    assert last.startswith("viewlearn: ") and message in last
    assert not list(tmp_path.iterdir())


def test_the_chain_through_the_command_line(table, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for command in (
        f"views {table} --space ydbdr --width 4 --image-size 16 --steps 3 --critic-steps 2",
        f"pretrain {table} --views runs/views-1 --width 4 --epochs 2 --no-flip",
        f"probe runs/pretrain-1 {table}",
        f"finetune {table} --init runs/pretrain-1 --head hca --sizes 2,4 --regularizer rnc --epochs 2",
        f"evaluate runs/finetune-1 {table}",
        f"embed runs/finetune-1 {table}",
        f"predict runs/probe-1 {table}",
    ):
        assert main(command.split()) == 0
    shown = capsys.readouterr().out
    assert all(text in shown for text in ("I_NCE after", "Nearest neighbors", "evaluate-1/report.html"))
    assert len((tmp_path / "predictions.csv").read_text().splitlines()) == 201
