import base64
import io
import os
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import viewlearn


class Page(HTMLParser):
    def __init__(self, run):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed((run / "report.html").read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_reports_are_self_contained_and_their_pictures_open(learned, pretrained, tuned):
    expected = {learned.path: "After: second view", pretrained.path: "Pairs", tuned.path: "line up in label order"}
    for run, text in expected.items():
        page = Page(run)
        assert text in page.text and len(page.sources) > 10
        for source in page.sources:
            assert source.startswith("data:image/")
            Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))).load()


def test_users_text_stays_text(discs, tiny, tmp_path):
    paths, grades = [f'<b onload="x">{number}.png' for number in range(100)], ["<i>", r"$\broken{$", "[/red]"]
    for path, picture in zip(paths, discs[0], strict=False):
        Image.fromarray(picture).save(tmp_path / path)
    pd.DataFrame({"path": paths, "<script>": np.resize(grades, 100)}).to_csv(tmp_path / "labels.csv", index=False)
    page = Page(viewlearn.finetune(tmp_path / "labels.csv", levels=grades, steps=2, out=tmp_path / "run", **tiny).path)
    assert not page.tags & {"b", "i", "script"}
    assert "Predicting <script>" in page.text and '<b onload="x">' in page.text


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
@pytest.mark.parametrize("width", [500, 1400])
def test_a_browser_shows_every_picture_without_scrolling_sideways(tuned, width, tmp_path):
    measure = """<script>onload = () => document.title = `broken ${[...document.images].filter(
        image => !image.naturalWidth).length} wide ${document.documentElement.scrollWidth > innerWidth}`</script>"""
    (tmp_path / "page.html").write_text((tuned.path / "report.html").read_text() + measure)
    flags = [
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    flags += [f"--user-data-dir={tmp_path}", f"--window-size={width},900", *["--no-sandbox"] * (os.geteuid() == 0)]
    shown = subprocess.run(["chromium", *flags, "--dump-dom", tmp_path / "page.html"], capture_output=True, text=True)
    assert "<title>broken 0 wide false</title>" in shown.stdout
