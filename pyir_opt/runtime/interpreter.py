"""Runs functions, op by op, on NumPy arrays.

It is exact: every op is computed by the meaning declared with it, at its own width and in the
program's order, so two programs that should agree bit for bit do. The other modes, which are for
large models, give up some of that for speed; see `blas`.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pyir_opt.dialects import cf, func
from pyir_opt.dialects.numeric import Array, Undefined, Unsupported, stored_type
from pyir_opt.ir import (
    Block,
    IRError,
    Memo,
    Operation,
    Region,
    ShapedType,
    SymbolTables,
    Value,
    bare_or_quoted,
    did_you_mean,
    traits,
)
from pyir_opt.ir.symbols import symbol_name
from pyir_opt.runtime.arguments import Arguments, contents_of
from pyir_opt.runtime.blas import Mode
from pyir_opt.runtime.budget import (
    CHARACTERS_PER_STEP,
    COSTLY_WEIGHT,
    DEFAULT_STEPS,
    MOST_NESTED_CALLS,
    SMALL_BYTES,
    Budget,
    Exhausted,
)
from pyir_opt.runtime.buffers import passed_to
from pyir_opt.runtime.embeddings import tallest_table
from pyir_opt.runtime.exposure import Exposure
from pyir_opt.runtime.globals import Globals, Variables
from pyir_opt.runtime.inputs import Externals
from pyir_opt.runtime.library import call_library
from pyir_opt.runtime.memory import Memory
from pyir_opt.runtime.outcome import (
    CannotRun,
    FailedAssert,
    Outcome,
    OutOfSteps,
    Stop,
    TooDeep,
    Trace,
    UndefinedBehaviour,
)
from pyir_opt.runtime.plan import Planner, record_distance, runs_in_lanes
from pyir_opt.runtime.raising import Raised, loop_test
from pyir_opt.runtime.recording import Recording
from pyir_opt.runtime.signatures import writable_positions
from pyir_opt.runtime.structured import Loops, Step
from pyir_opt.runtime.unset import TrackedBuffer

if TYPE_CHECKING:
    from pyir_opt.runtime.nests.outermost import Nests

_FAULTS = (Undefined, Unsupported, MemoryError, RecursionError)


class Interpreter:
    """Runs the functions of one module, which must not change in the meantime."""

    def __init__(
        self, module: Operation, planner: Planner | None = None, mode: Mode = Mode.EXACT
    ) -> None:
        self.mode = mode
        self.table = tallest_table(module)
        self.latest: Recording | None = None
        has_loops = any(loop_test(block) for op in module.walk() for block in op.blocks)
        self.raised = Raised(module) if has_loops else None
        """The copy that is run instead, if the module has counted loops of branches."""
        module = self.raised.module if self.raised else module
        planner = planner or Planner(module, mode)
        self.plans, self.executors = Memo(planner.plan), Memo(planner.executor)
        self.has_tensors, self.kernels = planner.has_tensors, planner.kernels
        self.runs_in_lanes = Memo(runs_in_lanes)
        self.successor_operands = Memo(cf.successor_operands)
        self.symbols = SymbolTables()
        self.variables = Variables(module, self.symbols)

    @cached_property
    def nests(self) -> Nests:
        from pyir_opt.runtime.nests.outermost import Nests  # It builds on this module.

        return Nests(self.plans)

    def run(
        self,
        function: Operation,
        args: Sequence[Array],
        steps: int = DEFAULT_STEPS,
        seed: int = 0,
        externals: Externals | None = None,
        recording: Recording | None = None,
    ) -> Outcome:
        """Runs the function, without writing to `args`. `seed` decides what random ops draw.

        Without `externals`, a call of a function that has no body cannot be run.
        The reproducible mode fills a `recording`, by default one that recalls the latest run.
        """
        function = self.raised.copies[function] if self.raised else function
        budget, trace = Budget(steps), Trace()
        if self.mode is Mode.REPRODUCIBLE:
            trace.recording = self.latest = recording or Recording([self.latest])
        memory = Memory(budget)
        globals = Globals(self.variables, memory, externals, trace)
        try:
            with np.errstate(all="ignore"):
                arguments = Arguments(function, args, memory, externals)
                exposure = Exposure(arguments.exposed, globals, memory, trace)
                run = Run(
                    self, arguments, budget, seed, externals, trace, memory, globals, exposure
                )
                return run.call_entry(function)
        except Stop as stop:
            stop.__context__ = None  # its traceback would keep every tensor of the run alive
            return Outcome(budget.spent, trace, stop.with_traceback(None))
        except _FAULTS as fault:
            return Outcome(budget.spent, trace, _located(fault, function))
        finally:
            trace.elements = budget.elements
            if trace.recording:
                trace.recording.close()
            if self.raised:
                self.raised.translate(trace)


class Run(NamedTuple):
    """What all the calls of one run share."""

    interpreter: Interpreter
    arguments: Arguments
    budget: Budget
    seed: int
    externals: Externals | None
    trace: Trace
    memory: Memory
    globals: Globals
    exposure: Exposure

    def call_entry(self, function: Operation) -> Outcome:
        arguments, trace = self.arguments, self.trace
        trace.varies_with_seed = arguments.vary_with_seed
        if self.externals and self.externals.overlaps_arguments and arguments.exposed:
            trace.overlapping = arguments.overlap(self.globals.shared(), self.externals)
        with self.memory.scope():
            given = Frame(self).region(function.regions[0], arguments.values)
        results = [contents_of(value, f"result {index}") for index, value in enumerate(given)]
        for index, result in enumerate(results):
            self.memory.heap.check_alive(result, f"result {index}")
        globals = self.globals.states()
        visible = [*given, *(state.end for state in globals.values())]
        originals = self.interpreter.raised.originals if self.interpreter.raised else {}
        return Outcome(
            self.budget.spent,
            trace,
            results=results,
            writable=arguments.final_contents(),
            globals=globals,
            ownership=arguments.ownership(given),
            scratch=arguments.scratch(),
            heap=self.memory.heap.balance(visible, self.interpreter.has_tensors, originals),
        )


class Frame:
    """One call of a function. It is the `Runner` that meanings are given."""

    def __init__(self, run: Run, depth: int = 0) -> None:
        self.run = run
        self.depth = depth
        self.memory, self.globals = run.memory, run.globals
        self.plans = run.interpreter.plans
        self.values: dict[Value, Array] = {}
        self.position: tuple[Loops, Step] | None = None
        """The loops and the current indices of the innermost linalg op that is running."""

    def region(self, region: Region, args: Sequence[Array]) -> list[Array]:
        block = region.blocks[0]
        if _has_lanes(block, args):
            if not self.run.interpreter.runs_in_lanes[block]:
                return self._lane_by_lane(region, args)
            self.reserve(block, 1, args[0].size)
        while True:
            given = self.block(block, args)
            if not block.successors:
                return given
            block, args = self._branch(block.terminator)

    def block(self, block: Block, args: Sequence[Array]) -> list[Array]:
        """Runs the block up to its terminator, and returns the terminator's operands."""
        values = self.values
        values.update(zip(block.args, args, strict=True))
        plan = self.plans[block]
        self.run.trace.blocks.add(block)
        op = block.last or block.parent
        assert op
        try:
            self.run.budget.spend(len(plan.steps) + 1)
            for op, execute, dying in plan.steps:
                results = execute(self, op, [values[value] for value in op.operands])
                for value, result in zip(op.results, results, strict=True):
                    values[value] = result
                    if result.nbytes > SMALL_BYTES:
                        self.run.budget.hold(result)
                for value in dying:
                    del values[value]
        except _FAULTS as fault:
            self.run.trace.stopped_at = op
            raised = self.run.interpreter.raised
            raise _located(fault, raised.originals.get(op, op) if raised else op) from None
        return [values[value] for value in plan.leaving]

    def reserve(self, block: Block, times: int, lanes: int) -> None:
        """Charges in advance for a block's runs, so that a huge loop is refused at once."""
        plan = self.plans[block]
        self.run.budget.spend(0, times * lanes * plan.weight, then=times * (len(plan.steps) + 1))

    def call(self, caller: Operation, symbol: str, args: Sequence[Array]) -> list[Array]:
        callee = self.run.interpreter.symbols.lookup(symbol, caller)
        if callee is None or not callee.regions[0].blocks:
            return self._call_external(caller, symbol, args, callee)
        if self.depth == MOST_NESTED_CALLS:
            raise TooDeep(f"cannot run more than {MOST_NESTED_CALLS} nested calls", caller.origin)
        with self.memory.scope():
            return Frame(self.run, self.depth + 1).region(
                callee.regions[0], passed_to(callee, args)
            )

    def operation(self, op: Operation, args: Sequence[Array]) -> Sequence[Array]:
        if op.block:
            self.run.trace.blocks.add(op.block)
        return self.run.interpreter.executors[op](self, op, args)

    def print(self, text: str) -> None:
        self.run.budget.spend(len(text) // CHARACTERS_PER_STEP)
        self.run.trace.printed.append(text)

    def value(self, value: Value) -> Array:
        return self.values[value]

    def buffer(self, initial: Array) -> TrackedBuffer:
        self.run.budget.spend(1, initial.size)
        return TrackedBuffer(initial)

    def random(self) -> np.random.Generator:
        self.run.trace.draws += 1
        return np.random.default_rng([self.run.seed, self.run.trace.draws])

    def _call_external(
        self, caller: Operation, symbol: str, args: Sequence[Array], declaration: Operation | None
    ) -> list[Array]:
        if self.run.externals is None:
            types = caller.operand_types[len(caller.operands) - len(args) :]
            results = call_library(self, symbol, args, types, caller.result_types)
            if results is None:
                raise Unsupported(f"a call of '@{symbol}', which has no body")
            return results
        writable = writable_positions(declaration) if declaration else set()
        call, results = self.run.exposure.call(self.run.externals, caller, symbol, args, writable)
        for array in (*call.args, *call.answers, *call.written.values(), *call.found.values()):
            self.run.budget.spend(1, array.size * COSTLY_WEIGHT)
            self.run.budget.hold(array)
        return results

    def _branch(self, branch: Operation) -> tuple[Block, list[Array]]:
        if branch.defn is cf.switch:
            record_distance(self, branch, [self.values[branch[cf.FLAG]]])
        try:
            index = cf.chosen_successor(branch, self.value)
        except Undefined as fault:
            self.run.trace.stopped_at = branch
            raise _located(fault, branch) from None
        passed = self.run.interpreter.successor_operands[branch][index]
        return branch.successors[index], [self.values[value] for value in passed]

    def _lane_by_lane(self, region: Region, args: Sequence[Array]) -> list[Array]:
        lanes = np.broadcast(*args)
        self.reserve(region.blocks[0], lanes.size, 1)
        each = [self.region(region, list(map(np.asarray, lane))) for lane in lanes]
        return [np.array(result).reshape(lanes.shape) for result in zip(*each, strict=True)]


def _has_lanes(block: Block, args: Sequence[Array]) -> bool:
    """Whether a body that takes scalars is given whole arrays, with one lane for each run."""
    owner = block.parent
    if not (args and owner and owner.defn.traits & traits.REPEATS):
        return False
    return bool(args[0].ndim) and not isinstance(stored_type(block.args[0].type), ShapedType)


def _located(fault: Exception, op: Operation) -> Stop:
    if isinstance(fault, cf.AssertionFailed):
        return FailedAssert(str(fault), op.origin)
    if isinstance(fault, Undefined):
        return UndefinedBehaviour(f"undefined behaviour in '{op.name}': {fault}", op.origin)
    if isinstance(fault, Unsupported):
        kind = OutOfSteps if isinstance(fault, Exhausted) else CannotRun
        return kind(f"cannot run {fault}", op.origin)
    if isinstance(fault, RecursionError):
        return TooDeep(f"cannot run '{op.name}' for lack of stack", op.origin)
    return CannotRun(f"cannot run '{op.name}' for lack of memory", op.origin)


def functions_in(parent: Operation, prefix: str = "") -> dict[str, Operation]:
    """Returns the functions that have a body, by names such as `@main` and `@inner::@f`."""
    found: dict[str, Operation] = {}
    for index, op in enumerate(parent.children):
        name = f"{prefix}@{bare_or_quoted(symbol_name(op) or str(index))}"
        if not func.is_function(op):
            found |= functions_in(op, f"{name}::")
        elif op.regions[0].blocks:
            found[name] = op
    return found


def find_entry(module: Operation, entry: str) -> tuple[str, Operation]:
    """Returns the full name and the op of a function that a user names, with or without `@`."""
    functions = functions_in(module)
    for name in (entry, f"@{bare_or_quoted(entry)}"):
        if name in functions:
            return name, functions[name]
    names = list(functions)
    hint = did_you_mean(f"@{entry}", names) or (names and f"; try --entry={names[0]}")
    raise IRError(f"there is no function '{entry}' with a body{hint or ''}")
