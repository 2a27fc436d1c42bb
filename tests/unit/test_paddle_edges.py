"""Ops at their edges give what Paddle gives, and stop where it stops. See `paddle/edges.py`."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest

import pyir_opt

RECORDS = json.loads(
    gzip.decompress((Path(__file__).parents[1] / "paddle/edges.json.gz").read_bytes())
)
ONLY_WE_ACCEPT = {"where(bits13, f21, f11) with ?"}
"""Paddle's `where` broadcasts in Python, and loses a `?` on the way."""
ONLY_PADDLE_ACCEPTS = {
    # A rank would depend on the data.
    "squeeze(f13) with ?",
    "squeeze(f23, 0) with ?",
    "squeeze(f23[:1]) with ?",
    "tile(f23, size) with ?",
    *(f"reshape(f23, {shape}) with ?" for shape in ("inferred", "copied")),
    *(f"gather_nd(f23, {at}) with ?" for at in ("pair", "back", "column", "none", "column[:0]")),
    # Paddle has a special rule for a tensor that turns out to be empty.
    "add_n([f0, f3]) with ?",
    "reshape(f03, [3, 0]) with ?",
    "reshape(f20, [0, 5]) with ?",
    # These extents do not fit each other.
    *(
        case + form
        for case in (
            "index_put(f32, [bit], f)",
            "listed([f23, f32], zero)",
            "repeat_interleave(f23, 2, 1, output_size=5)",
        )
        for form in ("", " with ?")
    ),
}


def decoded(dtype, shape, values):
    return np.array(values, np.int16 if dtype == "uint8" else dtype).reshape(shape)


def arguments(record):
    ops = json.loads(record["program"])["program"]["regions"][0]["blocks"][0]["ops"]
    attrs = [attr for op in ops if op["#"] == "1.data" for attr in op["A"]]
    return [decoded(*record["inputs"][attr["AT"]["D"]]) for attr in attrs if attr["N"] == "name"]


def assert_same(results, outputs):
    for result, output in zip(results, outputs, strict=True):
        expected = decoded(*output)
        if expected.dtype.kind == "f":
            tolerance = 4 * np.finfo(expected.dtype).eps
            np.testing.assert_allclose(result, expected, tolerance, strict=True)
        else:
            np.testing.assert_array_equal(result, expected, strict=True)


def run(record, pipeline):
    module = pyir_opt.parse(record["program"])
    if pipeline:
        pyir_opt.run_pipeline(module, pipeline)
    return pyir_opt.interpret(module, *arguments(record))


@pytest.mark.parametrize("case", [case for case in RECORDS if case not in ONLY_WE_ACCEPT])
def test_as_imported_and_once_lowered(case):
    record = RECORDS[case]
    for pipeline in ["", "optimize,lower"] if case.endswith("?") else [""]:
        if record["outputs"] is None or case in ONLY_PADDLE_ACCEPTS:
            with pytest.raises(pyir_opt.IRError) as stop:
                run(record, pipeline)
            assert "undefined behaviour" not in str(stop.value)  # compiled code would run on
        else:
            assert_same(run(record, pipeline), record["outputs"])
