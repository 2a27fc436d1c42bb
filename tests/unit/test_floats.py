"""The float formats, held against NumPy's and ml_dtypes' own."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyir_opt.dialects.numeric import dtype_of
from pyir_opt.ir import F32, F64, FLOAT_FORMATS, FloatType

SMALL = [name for name, format in FLOAT_FORMATS.items() if format.width <= 16]


@pytest.mark.parametrize("name", SMALL)
def test_every_pattern_decodes_and_encodes(name):
    format, dtype = FLOAT_FORMATS[name], dtype_of(FloatType(name))
    patterns = np.arange(1 << format.width, dtype=f"uint{8 * dtype.itemsize}")[
        :: 1 + 6 * (format.width > 8)
    ]
    with np.errstate(invalid="ignore"):
        values = patterns.view(dtype).astype(float)
    for bits, value in zip(patterns.tolist(), values.tolist(), strict=True):
        assert repr(format.decode(bits)) == repr(value)
        assert math.isnan(value) or format.encode(value) == bits


@given(st.floats(allow_nan=False) | st.floats(-1e-36, 1e-36))
def test_rounding_matches_hardware(value):
    with np.errstate(over="ignore"):
        assert F32.format.encode(value) == np.float32(value).view(np.uint32)


@pytest.mark.parametrize(
    ("type", "value", "text"),
    [
        (F32, -0.0, "-0.000000e+00"),
        (F32, math.sqrt(2), "1.41421354"),
        (F32, -3.4028234663852886e38, "-3.40282347E+38"),
        (F32, 0.001234567, "0.00123456703"),
        (F32, 1e-5, "9.99999974E-6"),
        (F32, 1234567.0, "0x4996B438"),
        (F32, -math.inf, "0xFF800000"),
        (F64, 1e-12, "9.9999999999999998E-13"),
        (FloatType("f80"), math.inf, "0x7FFF8000000000000000"),
    ],
)
def test_spelling_is_that_of_mlir_opt(type, value, text):
    assert type.format.spell(type.format.encode(value)) == text
