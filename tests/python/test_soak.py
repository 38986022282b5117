"""A short run of tests/soak.py."""

import subprocess
import sys

import pytest
from support import ROOT


@pytest.mark.timeout(300)
def test_the_soak_passes():
    command = [sys.executable, ROOT / "tests" / "soak.py", "--seconds", "45"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.endswith("passed\n"), done.stdout + done.stderr
