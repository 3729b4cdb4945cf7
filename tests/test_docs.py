"""What a new user meets first: the README, the guide, the notebooks and an installed copy."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from viewlearn.cli import main

ROOT = Path(__file__).parents[1]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)


def test_the_readmes_examples_run(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, source in {"labels.csv": table, "images": "", "photos": "", "new-photos": ""}.items():
        Path(name).symlink_to(source or table.parent / "images")
    commands = [shlex.split(line, comments=True) for block in blocks("sh") for line in block.splitlines()]
    verbs = [words[1:] for words in commands if words[:1] == ["viewlearn"]]
    assert verbs and blocks("python")
    for words in verbs:
        assert main(words + ["--minutes", "0.2", "--init", "none"] * (words[0] == "fit")) == 0
    for block in blocks("python"):
        exec(block, {})


def test_the_guide_runs_and_prints_what_it_shows(tmp_path, monkeypatch, capsys):
    def opening(line):
        """Figures differ between machines, and with them the later words of a verdict."""
        return re.findall(r"[A-Za-z]+", line.partition(",")[0])[:2]

    monkeypatch.chdir(tmp_path)
    names = {}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/guide.md").read_text(), re.DOTALL):
        printed = [opening(line) for line in "".join(capsys.readouterr()).splitlines()]
        if language == "python":
            exec(block, names)
        elif language == "sh":
            assert main(shlex.split(block)[1:]) == 0
        else:
            assert block and not [line for line in block.splitlines() if opening(line) not in printed]
    assert len(Path("round-2/out-of-fold.csv").read_text().splitlines()) == 1 + 400
    assert Path("suspects.html").exists()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {file}#{anchor}"


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_shows_a_plot(path, tmp_path):
    notebook = NotebookClient(nbformat.read(path, 4), resources={"metadata": {"path": tmp_path}}).execute()
    assert any("image/png" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", []))


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo_away_from_the_checkout(source, tmp_path):
    package, site = f"git+{ROOT.as_uri()}", tmp_path / "site"
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True)
        package = next(tmp_path.glob("*.whl"))
    subprocess.run([sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, package], check=True)
    script = f"import viewlearn; assert viewlearn.__file__.startswith({str(site)!r}); viewlearn.demo(minutes=0.4)"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}, check=True)
    assert (tmp_path / "runs" / "demo-1" / "report.html").exists()
