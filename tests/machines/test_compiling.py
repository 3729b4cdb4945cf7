"""What surrounds the compiler. These backends generate no code."""

import pytest
import torch

import viewlearn


@pytest.fixture
def compile_with(monkeypatch):
    compile = torch.compile
    return lambda backend: monkeypatch.setattr(torch, "compile", lambda step, **_: compile(step, backend=backend))


def test_each_stage_on_a_learned_flow_is_one_graph_within_its_own_limit(compile_with, learned, table, tiny, tmp_path):
    graphs = []
    compile_with(lambda graph, _: graphs.append(graph) or graph.forward)
    with torch._dynamo.config.patch(recompile_limit=1):
        viewlearn.pretrain(table, views=learned.path, compile=True, steps=2, out=tmp_path / "a", **tiny)
        assert len(graphs) == 1
        viewlearn.pretrain(table, views="simclr", compile=True, steps=2, out=tmp_path / "b", **tiny)
    assert len(graphs) == 2


def test_training_goes_on_when_the_compiler_fails(compile_with, table, tiny, tmp_path, capsys):
    def broken(*_):
        raise RuntimeError("Python.h: No such file or directory")

    compile_with(broken)
    assert viewlearn.pretrain(table, compile=True, steps=3, out=tmp_path, **tiny).metrics["loss"] > 0
    said = capsys.readouterr().err
    assert said.count("Compiling failed") == 1 and "Python.h" in said
