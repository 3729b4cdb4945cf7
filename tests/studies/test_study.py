import pandas as pd
import pytest

import viewlearn
from viewlearn.studies import chain


@pytest.mark.parametrize(
    "name, only, column",
    [
        ("colors", "rgb,xyz", "I_NCE"),
        ("flows", "rgb-fixed,ydbdr-supervised-nvp", "test MAE"),
        ("patches", "offset-0,offset-0.6", "I_NCE"),
        ("augment", "area-0.02,jitter-2.5", "val MAE"),
        ("heads", "coral,sord + weights + RankSim", "test MAE, rare"),
        ("gaps", "l1-ranksim,l1-no-gaps", "MAE in the gaps"),
        ("factors", "digit+position,supervised", "position error px"),
    ],
)
def test_a_study_writes_a_table_a_plot_and_a_page(name, only, column, table, moving, tiny, tmp_path):
    data = moving | {"frames": 2} if name == "factors" else {"data": table}
    viewlearn.study(name, only=only, steps=2, flow_steps=2, out=tmp_path, **data, **tiny)
    results = pd.read_csv(tmp_path / "results.csv")
    assert len(results) == 2 and results[column].notna().all()
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert column in (tmp_path / "report.html").read_text()
    if name == "gaps":
        seen = [len(viewlearn.load(tmp_path / run / "seed-0" / "finetune").seen) for run in only.split(",")]
        assert seen[0] < seen[1] == 120


def test_a_study_repeats_over_seeds_and_picks_up_where_it_stopped(table, tiny, tmp_path, monkeypatch):
    seeds = []

    def finetune(**options):
        seeds.append(options["seed"])
        if seeds == [0, 1]:
            raise KeyboardInterrupt
        return viewlearn.finetune(**options)

    monkeypatch.setattr(chain, "finetune", finetune)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        viewlearn.study("heads", table, only="l1", seeds=2, steps=2, **tiny)
    result = viewlearn.study("heads", table, only="l1", seeds=2, steps=2, **tiny)
    assert seeds == [0, 1, 1] and "±" in result.metrics["table"][1][1]
