import re
import subprocess
import sys
from pathlib import Path

import pytest

from viewlearn.cli import VERBS


@pytest.mark.slow
def test_the_script_for_a_real_gpu_runs_every_verb():
    command = [sys.executable, "-m", "benchmarks.gpu_check", "--tiny"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    assert {verb.verb for verb in VERBS} - set(re.findall(r"^ok +([a-z]+)", done.stdout, re.MULTILINE)) == {"demo"}
