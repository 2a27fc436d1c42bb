"""Recurrent layers, and the tensor arrays that Paddle makes of lists that grow in a loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pyir_opt.dialects import nn
from pyir_opt.importers.paddle.checks import check, check_indices
from pyir_opt.importers.paddle.converters import Stated, choice, converts
from pyir_opt.importers.paddle.structured import build_loop, with_row
from pyir_opt.importers.paddle.tensors import (
    Size,
    Tensor,
    as_tensor,
    build,
    concat,
    equal,
    full,
    stack,
    where,
)
from pyir_opt.ir import I64, require
from pyir_opt.ir.builder import Builder

# ---- An array is held as a stack of its members, so they all have one shape.


@converts("create_array")
def create_array(builder: Builder, stated: Stated) -> Tensor:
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
def array_length(stated: Stated, array: Tensor) -> Tensor:
    return as_tensor(array.builder, array.size(0), I64).reshape([1] * stated.rank)


@converts("array_to_tensor")
def array_to_tensor(array: Tensor, *, axis: int, use_stack: bool) -> Tensor:
    axis = nn.axis_of(axis, array.rank - (not use_stack))
    moved = array.transpose(*range(1, axis + 1), 0, *range(axis + 1, array.rank))
    return moved if use_stack else moved.flatten(axis, axis + 1)


# ---- A cell makes the next state from what the input and the last output add to its gates.


def _gates(x: Tensor, count: int) -> list[Tensor]:
    return build(x.builder, nn.split, x, element=x.element, results=count, axis=-1)


def _lstm(fed: Tensor, recurred: Tensor, state: Sequence[Tensor]) -> list[Tensor]:
    enter, keep, new, leave = _gates(fed + recurred, 4)
    cell = keep.apply(nn.sigmoid) * state[1] + enter.apply(nn.sigmoid) * new.apply(nn.tanh)
    return [leave.apply(nn.sigmoid) * cell.apply(nn.tanh), cell]


def _gru(fed: Tensor, recurred: Tensor, state: Sequence[Tensor]) -> list[Tensor]:
    xs, hs = _gates(fed, 3), _gates(recurred, 3)
    reset, keep = ((xs[i] + hs[i]).apply(nn.sigmoid) for i in (0, 1))
    new = (xs[2] + reset * hs[2]).apply(nn.tanh)
    return [(state[0] - new) * keep + new]


_CELLS: dict[str, Callable[[Tensor, Tensor, Sequence[Tensor]], list[Tensor]]] = {
    "LSTM": _lstm,
    "GRU": _gru,
    "RNN_TANH": lambda fed, recurred, _: [(fed + recurred).apply(nn.tanh)],
    "RNN_RELU": lambda fed, recurred, _: [(fed + recurred).apply(nn.relu)],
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
    """`x` has time first. `weights` has two matrices for each pass, then two biases for each."""
    directions, states = 1 + is_bidirec, 1 + (choice(mode, "mode", *_CELLS) == "LSTM")
    passes = num_layers * directions
    require(is_test or not dropout_prob, "is in training mode; call eval() before saving")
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
    """The outputs of all steps, then the last state. Past its length, a sequence gives zeros."""
    input_weight, state_weight, input_bias, state_bias = weights
    fed, steps = x.apply(nn.matmul, input_weight, trans_b=True) + input_bias, x.size(0)

    def turn(done: Tensor, outputs: Tensor, *old: Tensor) -> list[Tensor]:
        time = steps - 1 - done if backwards else done
        recurred = old[0].apply(nn.matmul, state_weight, trans_b=True) + state_bias
        new = _CELLS[mode](fed.take(0, time), recurred, old)
        output = new[0]
        if lengths:
            running = (time < lengths.cast(I64)).unsqueeze(1)
            output = where(running, output, 0)
            new = [where(running, *pair) for pair in zip(new, old, strict=True)]
        return [done + 1 < steps, done + 1, with_row(outputs, time, output), *new]

    zero, blank = full(x.builder, 0, I64), full(x.builder, 0, x.element, [steps, *state[0].sizes()])
    return build_loop([zero < steps, zero, blank, *state], turn)[1:]
