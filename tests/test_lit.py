"""Runs `tests/lit` and the examples' tests with the real lit, so that `pytest` covers them."""

import os
from pathlib import Path

import pytest
from commands import EXAMPLES, run

SUITE = Path(__file__).parent / "lit"
FILES = sorted(
    path
    for path in (*SUITE.rglob("*"), *EXAMPLES.glob("*/tests/*"))
    if path.suffix in (".ir", ".test") and not {"Inputs", "Output"} & set(path.parts)
)


@pytest.mark.parametrize("path", FILES, ids=lambda path: os.path.relpath(path, SUITE))
def test_lit(path):
    done = run("lit", "--verbose", "--show-unsupported", "--skip-test-time-recording", path)
    if "UNSUPPORTED" in done.stdout:
        pytest.skip("needs mlir-opt-22")
