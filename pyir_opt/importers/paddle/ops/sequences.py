"""Recurrent layers, and the tensor arrays that Paddle makes of lists that grow in a loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pyir_opt.dialects import nn
from pyir_opt.importers.paddle.checks import check, check_indices
from pyir_opt.importers.paddle.converters import ResultType, choice, converts, require_inference
from pyir_opt.importers.paddle.structured import build_loop, insert_row
from pyir_opt.importers.paddle.tensors import (
    Size,
    Tensor,
    as_tensor,
    concat,
    equal,
    full,
    stack,
    where,
)
from pyir_opt.ir import I64, require
from pyir_opt.ir.builder import Builder

# ---- An array is one tensor that stacks its members, so they must all have one shape.


@converts("create_array")
def create_array(builder: Builder, stated: ResultType) -> Tensor:
    return full(builder, 0, stated.element, [extent or 0 for extent in stated.shape])


@converts("array_write_")
def array_write(array: Tensor, member: Tensor, index: Size) -> Tensor:
    length = as_tensor(array.builder, array.size(0), I64)
    check_indices(as_tensor(array.builder, index, I64), length + 1, from_end=False)
    # An empty array does not yet have the extents of its members.
    if member.rank > 1:  # otherwise the reshape checks this
        fits = equal(array.apply(nn.shape).cut(0, 1), member.apply(nn.shape))
        check(fits.apply(nn.or_, equal(length, 0)), "one shape for all members of a list")
    array = array.apply(nn.reshape, shape=[array.size(0), *member.sizes()])
    return concat([array.cut(0, 0, index), member.unsqueeze(0), array.cut(0, index + 1)], 0)


@converts("array_read", "slice_array_dense")
def array_read(array: Tensor, index: Size) -> Tensor:
    place = as_tensor(array.builder, index, I64)
    check_indices(place, array.size(0))
    return array.take(0, place)


@converts("array_length")
def array_length(stated: ResultType, array: Tensor) -> Tensor:
    return as_tensor(array.builder, array.size(0), I64).reshape([1] * stated.rank)


@converts("array_to_tensor")
def array_to_tensor(array: Tensor, *, axis: int, use_stack: bool) -> Tensor:
    axis = nn.axis_of(axis, array.rank - (not use_stack))
    moved = array.move_axis(0, axis)
    return moved if use_stack else moved.flatten(axis, axis + 1)


# ---- A cell computes the next state. Its gates are sums of two projections: `from_input` of the
# current input, and `from_state` of the last output.


def _lstm(from_input: Tensor, from_state: Tensor, state: Sequence[Tensor]) -> list[Tensor]:
    input_gate, forget_gate, new, output_gate = (from_input + from_state).split(-1, 4)
    kept = forget_gate.apply(nn.sigmoid) * state[1]
    cell = kept + input_gate.apply(nn.sigmoid) * new.apply(nn.tanh)
    return [output_gate.apply(nn.sigmoid) * cell.apply(nn.tanh), cell]


def _gru(from_input: Tensor, from_state: Tensor, state: Sequence[Tensor]) -> list[Tensor]:
    xs, hs = from_input.split(-1, 3), from_state.split(-1, 3)
    reset, update = ((xs[i] + hs[i]).apply(nn.sigmoid) for i in (0, 1))
    new = (xs[2] + reset * hs[2]).apply(nn.tanh)
    return [(state[0] - new) * update + new]


_CELLS: dict[str, Callable[[Tensor, Tensor, Sequence[Tensor]], list[Tensor]]] = {
    "LSTM": _lstm,
    "GRU": _gru,
    "RNN_TANH": lambda from_input, from_state, _: [(from_input + from_state).apply(nn.tanh)],
    "RNN_RELU": lambda from_input, from_state, _: [(from_input + from_state).apply(nn.relu)],
}


@converts("rnn")
def rnn(
    x: Tensor,
    initial: list[Tensor],
    weights: list[Tensor],
    lengths: Tensor | None,
    random_state: Tensor | None,
    *,
    is_bidirec: bool,
    num_layers: int,
    mode: str,
    is_test: bool,
    dropout_prob: float,
) -> tuple[Tensor, None, list[Tensor]]:
    """Each layer makes one pass over the time axis, which is the first, in each direction.

    `weights` holds two matrices for each pass, and after all of those two biases for each pass.
    """
    directions, states = 1 + is_bidirec, 1 + (choice(mode, "mode", *_CELLS) == "LSTM")
    passes = num_layers * directions
    require_inference(is_test or not dropout_prob)
    require(len(weights) == 4 * passes > 0 and len(initial) == states, "lacks weights or states")
    finals = []
    for layer in range(num_layers):
        outputs = []
        for i in range(layer * directions, (layer + 1) * directions):
            own = weights[2 * i : 2 * i + 2] + weights[2 * (passes + i) : 2 * (passes + i) + 2]
            state = [one.of_rank(3).at(0, i) for one in initial]
            output, *state = _scan(
                mode, x.of_rank(3), state, own, lengths, backwards=i % directions == 1
            )
            outputs.append(output)
            finals.append(state)
        x = concat(outputs, 2)
    return x, None, [stack(each, 0) for each in zip(*finals, strict=True)]


def _scan(
    mode: str,
    x: Tensor,
    state: list[Tensor],
    weights: list[Tensor],
    lengths: Tensor | None,
    *,
    backwards: bool,
) -> list[Tensor]:
    """Returns all steps' outputs, and then the last state. Steps past a length give zeros."""
    input_weight, state_weight, input_bias, state_bias = weights
    from_input, steps = x.apply(nn.matmul, input_weight, trans_b=True) + input_bias, x.size(0)

    def iterate(done: Tensor, outputs: Tensor, *old: Tensor) -> list[Tensor]:
        time = steps - 1 - done if backwards else done
        from_state = old[0].apply(nn.matmul, state_weight, trans_b=True) + state_bias
        new = _CELLS[mode](from_input.take(0, time), from_state, old)
        output = new[0]
        if lengths:
            running = (time < lengths.cast(I64)).unsqueeze(1)
            output = where(running, output, 0)
            new = [where(running, *pair) for pair in zip(new, old, strict=True)]
        return [done + 1 < steps, done + 1, insert_row(outputs, time, output), *new]

    zero, zeros = full(x.builder, 0, I64), full(x.builder, 0, x.element, [steps, *state[0].sizes()])
    return build_loop([zero < steps, zero, zeros, *state], iterate)[1:]
