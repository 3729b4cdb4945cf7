import io
import subprocess
import sys
import warnings

import pytest
from rich.console import Console

import viewlearn
from viewlearn import console
from viewlearn.cli import MOVING_MNIST_OPTIONS, VERBS, main
from viewlearn.runs import Result


@pytest.mark.parametrize("verb", VERBS)
def test_help_lists_every_setting(verb, capsys):
    with pytest.raises(SystemExit) as caught:
        main([verb.verb, "--help"])
    shown = capsys.readouterr().out
    assert caught.value.code == 0
    for name in set(verb.model_fields) - set(verb.positional):
        hidden = name in MOVING_MNIST_OPTIONS and verb.verb != "study"
        assert (verb.flag(name) in shown) != hidden
    if verb.verb == "fit":
        assert shown.index("--minutes") < shown.index("more options") < shown.index("--split-seed")


def test_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"viewlearn {viewlearn.__version__}\n"


def test_a_warning_prints_once_and_a_code_page_takes_any_text(tmp_path, monkeypatch, capsys):
    def verb(**options):
        assert options["scenes"] == "30"  # A flag that `--help` leaves out still works.
        for _ in range(2):
            console.warn("Too few.")
            warnings.warn_explicit("Stray.", UserWarning, "somewhere.py", 1)
        return Result(tmp_path / "年.csv", {"table": [["grade", "count"], ["≥ 2", "7"]]})

    monkeypatch.setattr(viewlearn, "function_of", lambda _: verb)
    monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    assert main(["fit", "--scenes", "30"]) == 0
    assert capsys.readouterr().err == "Too few.\nWarning: Stray.\n"
    assert b">= 2" in out.buffer.getvalue() and rb"\u5e74.csv" in out.buffer.getvalue()


@pytest.mark.parametrize("terminal", [True, False])
def test_one_overall_bar_stands_for_the_bars_of_the_folds(terminal, monkeypatch):
    screen = Console(file=io.StringIO(), force_terminal=terminal, force_interactive=terminal, _environ={}, markup=False)
    monkeypatch.setattr(console, "console", screen)
    with console.overall_progress(120, lambda: 65) as progress:
        with console.progress_bar() as bar:
            bar.add_task("fold 1", total=9, completed=9, figures="")
        progress.finished("A [b]network", "MAE 5")
    shown = screen.file.getvalue()
    assert "9/9" not in shown and "Best so far: MAE 5" in shown
    assert "1:05 of 2:00" in shown if terminal else shown == "  65 s  A [b]network. Best so far: MAE 5\n"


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
        ("finetune {table} --init timm/resnet10t.c3_in1k", "pretrained weights"),
        ("finetune {table} --init {run} --encoder resnet18", "holds a small"),
        ("finetune {table} --bins 5000", "1024"),
        ("finetune {table} --image-size 9000", "1024"),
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
