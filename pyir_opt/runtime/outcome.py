"""The outcome of one run of a function: its results, or the reason why it stopped."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from pyir_opt.buffers.accesses import is_memref
from pyir_opt.dialects import func
from pyir_opt.dialects.numeric import Array
from pyir_opt.ir import Block, Diagnostic, FunctionType, IRError, Operation, Origin, Value
from pyir_opt.ir.diagnostics import printable
from pyir_opt.runtime.compare import first_difference, is_float, widened
from pyir_opt.runtime.unset import describe, mask_of, plain, source_of

if TYPE_CHECKING:
    from pyir_opt.runtime.heap import Balance
    from pyir_opt.runtime.recording import Recording

T = TypeVar("T")


class Stop(IRError):
    """Why a run gave no results, and at which op."""

    @property
    def summary(self) -> str:
        """The message and its line number, without the source text."""
        return with_line(self.diagnostic.message, self.diagnostic.origin)


def with_line(message: str, origin: Origin) -> str:
    if not origin.source:
        return message
    return f"{message} (line {origin.source.line_and_column(origin.offset)[0]})"


class FailedAssert(Stop):
    """An assert or an `nn` op's check failed. That is defined behaviour, which a pass must keep."""


class UndefinedBehaviour(Stop):
    """The program has no meaning on these inputs."""


class CannotRun(Stop):
    """A limit of the interpreter, which says nothing about the program."""


class OutOfSteps(CannotRun):
    """The run used up its steps. It may or may not have ended with more."""


class TooDeep(OutOfSteps):
    """The run was cut short because its calls nested too deeply."""


class ExternalCall(NamedTuple):
    """One call of a function that has no body."""

    symbol: str
    operands: Sequence[Value]
    args: Sequence[Array]
    signature: FunctionType
    answers: Sequence[Array]
    """Its results."""
    written: Mapping[int, Array]
    """What it left in each memref that it could write, by position."""
    found: Mapping[str, Array] = {}
    """What it found in the memory that it was not passed; see `exposure`."""


class GlobalState(NamedTuple):
    """What a mutable global held when a run began, and when it ended."""

    start: Array
    end: Array
    is_public: bool


class Trace:
    """What a run did, apart from giving results."""

    def __init__(self) -> None:
        self.blocks: set[Block] = set()
        """The blocks that it entered."""
        self.stopped_at: Operation | None = None
        self.distances: dict[Operation, float] = {}
        """The first branch distance at each comparison and switch; see `exploration`."""
        self.calls: list[ExternalCall] = []
        self.globals: set[Operation] = set()
        """The declarations of the globals that it used."""
        self.seeded_globals: dict[str, Array | None] = {}
        """What each of those started with, or None if that was its initial value."""
        self.shared_globals: Sequence[str] = ()
        """The globals that it shared with the code outside; see `Externals`."""
        self.overlapping: list[str] = []
        """Names each group of memrefs that it was given in one allocation."""
        self.varies_with_seed = False
        """Whether another seed would give it other globals, or lay its memrefs out otherwise."""
        self.printed: list[str] = []
        """Its output, piece by piece."""
        self.logged: list[str] = []
        """The lines that it wrote to stderr."""
        self.draws = 0
        """How many random ops it ran."""
        self.elements = 0
        """How many elements its ops worked on."""
        self.products: list[tuple[int, int]] = []
        """For each product that BLAS computed, the terms in each sum, and the number of sums."""
        self.recording: Recording | None = None
        """Its tensors, if it ran in the reproducible mode."""

    @property
    def is_seeded(self) -> bool:
        """Whether the run depends on more than the elements of its arguments."""
        return bool(self.calls or self.varies_with_seed)


class Outcome(NamedTuple):
    steps: int
    trace: Trace
    stop: Stop | None = None
    results: Sequence[Array] = ()
    """Some of their elements may be unset."""
    writable: Mapping[int, Array] = {}
    """What each writable argument holds at the end, unless that is up to a bufferizer."""
    globals: Mapping[str, GlobalState] = {}
    """The mutable globals that it used, by name."""
    ownership: Sequence[str] = ()
    """What it did with memory that the caller can see, such as "frees argument 0"."""
    scratch: Set[int] = frozenset()
    """The writable arguments that are tensors, or that it has handed over as writable tensors."""
    heap: Balance | None = None
    """What it has freed and leaked, if it ended."""


class Case(NamedTuple):
    """Some inputs of a function, and its run on them."""

    args: Sequence[Array]
    outcome: Outcome
    ordinary: bool = True
    """Whether the floats are finite and of modest size, so that a tolerance makes sense."""
    seed: int = 0
    """The seed for the results of external functions, and for the memory that it finds."""


# ---- The results, as a user sees them

_MOST_SHOWN = 8


def defined_results(function: Operation, outcome: Outcome) -> list[Array]:
    """Returns the results. Raises `Stop` if the run stopped, or if an element was never set."""
    if outcome.stop:
        raise outcome.stop
    if unset := unset_result(outcome):
        what, source = unset
        note = Diagnostic("note", f"'{source.name}' left it unset", source.origin)
        raise UndefinedBehaviour(f"undefined behaviour: {what}", function.origin, note)
    return [plain(result) for result in outcome.results]


def check_no_leaks(outcome: Outcome) -> None:
    """Raises an error at the first op whose memory was neither freed nor returned."""
    assert outcome.heap
    errors = [
        (f"'{op.name}' leaks {size:,} bytes", op.origin) for op, size in outcome.heap.leaked.items()
    ]
    if errors:
        notes = (Diagnostic("note", *error) for error in errors[1:_MOST_SHOWN])
        raise IRError(*errors[0], *notes)


def unset_result(outcome: Outcome) -> tuple[str, Operation] | None:
    """Describes the first element of a result that is unset, and gives the op that left it so."""
    for index, result in enumerate(outcome.results):
        if (source := source_of([result])) and (mask := mask_of(result)).any():
            first = np.argwhere(mask)[0].tolist()
            place = f"result {index}{f' at {first}' if first else ''}"
            return f"{place} depends on {describe(source, 'an element')}", source
    return None


def changed_memrefs(
    function: Operation, args: Sequence[Array], outcome: Outcome
) -> dict[int, Array]:
    """Returns the final contents of each memref argument that the run has changed."""
    return {
        index: contents
        for index, contents in outcome.writable.items()
        if is_memref(function.body.args[index]) and first_difference("", args[index], contents)
    }


def named_outputs(results: Sequence[T], memrefs: Mapping[int, T]) -> dict[str, T]:
    """Names the first result `out0`, and the final contents of the first argument `after0`."""
    named = {f"out{index}": result for index, result in enumerate(results)}
    return named | {f"after{index}": contents for index, contents in memrefs.items()}


def summarize(function: Operation, results: Sequence[Array], memrefs: Mapping[int, Array]) -> str:
    """Describes each result, and the final contents of these memref arguments, in one line."""
    signature, lines = function[func.FUNCTION_TYPE], []
    types = named_outputs(signature.outputs, dict(enumerate(signature.inputs)))
    for name, array in named_outputs(results, memrefs).items():
        shape = "" if types[name].static else f" of shape {list(array.shape)}"
        lines.append(printable(f"{name}: {types[name]}{shape} = {_describe(array)}") + "\n")
    return "".join(lines)


def _describe(array: Array) -> str:
    if unset := np.count_nonzero(mask_of(array)):
        return f"({unset} of {array.size} elements unset)"
    shown = ", ".join(str(element).lower() for element in array.flat[:_MOST_SHOWN])
    if array.size <= _MOST_SHOWN:
        return f"[{shown}]" if array.ndim else shown
    numbers = np.abs(array) if array.dtype.kind == "c" else array
    finite = numbers[np.isfinite(widened(numbers))] if is_float(array) else numbers.astype(object)
    facts = [f"{array.size - finite.size} not finite"] if finite.size < array.size else []
    if finite.size:
        mean = widened(finite).mean()
        facts.append(f"min {finite.min()!s}, mean {mean:.6g}, max {finite.max()!s}")
    return f"[{shown}, ...] ({', '.join(facts)})"
