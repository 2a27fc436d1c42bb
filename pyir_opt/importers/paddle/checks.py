"""Makes an imported program stop where Paddle's kernel would raise an error.

`nn` ops check their extents, but not the values of their elements. An index out of range or an
integer division by zero is undefined there, so a `cf.assert` goes before an op that might meet one.
Each `need` below completes the sentence "the op needs ...".
"""

from __future__ import annotations

from pyir_opt.dialects import arith, cf, nn
from pyir_opt.importers.paddle.constants import known_integers
from pyir_opt.importers.paddle.tensors import Size, Tensor, as_tensor
from pyir_opt.ir import I1, I64, Value, require
from pyir_opt.ir.builder import Builder


def assert_all(condition: Tensor, message: str) -> None:
    """Stops the run unless every element of the condition is true."""
    holds = condition.apply(nn.reduce_min) if condition.rank else condition
    _build_assert(condition.builder, holds.extract(I1), message)


def check(condition: Tensor, need: str) -> None:
    assert_all(condition, f"a Paddle op needs {need}")


def check_equal(a: Size, b: Size, need: str) -> None:
    _check_sizes(a, "eq", b, need)


def check_at_most(a: Size, b: Size, need: str) -> None:
    _check_sizes(a, "sle", b, need)


def check_indices(indices: Tensor, size: Size, *, from_end: bool = True) -> None:
    """With `from_end`, a negative index is allowed and counts from the end."""
    indices = indices.cast(I64)
    below = -1 - size if from_end else -1
    check((indices > below) & (indices < size), "indices that are in range")


def check_nonzero(x: Tensor, need: str) -> None:
    known = known_integers(x.value)
    if known is None or 0 in known:
        check(x.cast(I1), need)


def _check_sizes(a: Size, predicate: str, b: Size, need: str) -> None:
    """Compares two sizes now if both are known, and otherwise at run time."""
    if isinstance(a, int) and isinstance(b, int):
        require(a == b if predicate == "eq" else a <= b, f"needs {need}")
        return
    builder = next(size.builder for size in (a, b) if isinstance(size, Tensor))
    scalars = [as_tensor(builder, size, I64).extract(I64) for size in (a, b)]
    holds = builder.build(arith.cmpi, *scalars, attrs=[arith.CMPI_PREDICATE(predicate)])
    _build_assert(builder, holds.result, f"a Paddle op needs {need}")


def _build_assert(builder: Builder, holds: Value, message: str) -> None:
    holds.name = "%holds"
    builder.build(cf.assert_, holds, attrs=[cf.MESSAGE(message)])
