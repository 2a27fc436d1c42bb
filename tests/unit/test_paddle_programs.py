"""Programs that Paddle saved give Paddle's results. `tests/paddle/export.py` makes them."""

import gzip
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import pyir_opt
from pyir_opt.importers.paddle.converters import CONVERTERS
from pyir_opt.importers.paddle.ops import arithmetic  # noqa: F401  (it fills the table)

ROOT = Path(__file__).parents[2]
SAVED = ROOT / "tests/paddle/saved"
NAMES = sorted(path.name.removesuffix(".json.gz") for path in SAVED.glob("*.json.gz"))
TESTED_ELSEWHERE = {"builtin.slice", "rms_norm", "shape", "sync_batch_norm"}
"""Paddle does not save these on a CPU, so `test_paddle_import.py` writes them out."""


@cache
def text_of(name):
    return gzip.decompress((SAVED / f"{name}.json.gz").read_bytes()).decode()


def assert_gives_paddles_results(module, name):
    with np.load(SAVED / f"{name.removesuffix('_dynamic')}.npz") as data:
        args, outs = (
            [data[key] for key in data if key.startswith(role)] for role in ("arg", "out")
        )
    results = pyir_opt.interpret(module, *args)
    for index, (result, out) in enumerate(zip(results, outs, strict=True)):
        out = out.astype(np.int16) if out.dtype == np.uint8 else out
        np.testing.assert_allclose(result, out, 1e-4, 2e-5, err_msg=f"out{index}", strict=True)


@pytest.mark.parametrize("name", NAMES)
def test_as_imported_printed_and_read_back(name):
    printed = pyir_opt.to_text(pyir_opt.parse(text_of(name)))
    module = pyir_opt.parse(printed)
    assert pyir_opt.to_text(module) == printed
    assert_gives_paddles_results(module, name)


@pytest.mark.parametrize("name", NAMES)
def test_optimized_and_lowered(name):
    module = pyir_opt.parse(text_of(name))
    pyir_opt.run_pipeline(module, "optimize")
    assert_gives_paddles_results(module, name)
    if name.endswith("_dynamic") and not name.startswith("creation"):  # that one would call `rand`
        pyir_opt.run_pipeline(module, "lower")
        assert_gives_paddles_results(module, name)


def test_every_converter_is_used_by_a_program():
    tags = re.findall(r'"#":"([01])\.(\w+)"', "".join(map(text_of, NAMES)))
    used = {f"builtin.{name}" if dialect == "0" else name for dialect, name in tags}
    assert {name for name in CONVERTERS if not {name, f"{name}_"} & used} == TESTED_ELSEWHERE


def test_the_manual_lists_every_op():
    table = (ROOT / "docs/paddle.md").read_text().partition("## Ops")[2].partition("\n## ")[0]
    listed = re.findall(r"`([\w.]+)`", "".join(re.findall(r"^\|.*?\|(.*?)\|", table, re.MULTILINE)))
    assert sorted(listed) == sorted([*CONVERTERS, "data", "parameter", "fetch", "if", "while"])
