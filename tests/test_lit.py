"""Runs each file in `tests/lit` with the real lit, so that plain `pytest` covers them."""

import subprocess
import sysconfig
from pathlib import Path

import pytest

SUITE = Path(__file__).parent / "lit"
FILES = sorted(
    path
    for path in SUITE.rglob("*")
    if path.suffix in (".ir", ".test") and not {"Inputs", "Output"} & set(path.parts)
)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.relative_to(SUITE).as_posix())
def test_lit(path):
    lit = Path(sysconfig.get_path("scripts"), "lit")
    command = [lit, "--verbose", "--show-unsupported", "--skip-test-time-recording", path]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if "UNSUPPORTED" in done.stdout:
        pytest.skip("needs mlir-opt-22")
    assert done.returncode == 0, done.stdout + done.stderr
