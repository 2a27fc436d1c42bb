"""Runs each file in `tests/lit` with the real lit, so that plain `pytest` covers them."""

from pathlib import Path

import pytest
from commands import run

SUITE = Path(__file__).parent / "lit"
FILES = sorted(
    path
    for path in SUITE.rglob("*")
    if path.suffix in (".ir", ".test") and not {"Inputs", "Output"} & set(path.parts)
)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.relative_to(SUITE).as_posix())
def test_lit(path):
    done = run("lit", "--verbose", "--show-unsupported", "--skip-test-time-recording", path)
    if "UNSUPPORTED" in done.stdout:
        pytest.skip("needs mlir-opt-22")
