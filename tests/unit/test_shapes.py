"""Symbolic sizes against real numbers: what the analysis claims must hold at run time."""

import math
import operator
from contextlib import suppress
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from random_programs import LEVELS, generate

import pyir_opt
from pyir_opt.analysis.shapes import Shapes, arithmetic, reshape_runs
from pyir_opt.analysis.shapes.arithmetic import Atom, just, terms_of
from pyir_opt.runtime import Interpreter

A, B, C = (just(Atom(age, name, True)) for age, name in enumerate("abc", 1))
FUNCTIONS = {"min": min, "max": max, "floordiv": operator.floordiv}


def evaluate(size, unknowns):
    def value_of(atom):
        arguments = [evaluate(argument, unknowns) for argument in atom.arguments]
        return FUNCTIONS[atom.name](*arguments) if arguments else unknowns[atom.name]

    return sum(factor * math.prod(map(value_of, atoms)) for atoms, factor in terms_of(size))


@st.composite
def sizes(draw, unknowns, depth=3):
    """A size, and the number that plain arithmetic gives for it."""
    if depth == 0 or draw(st.integers(0, 3)) == 0:
        leaf = draw(st.sampled_from([A, B, C]) | st.integers(-3, 8))
        return leaf, evaluate(leaf, unknowns)
    (a, m), (b, n) = (draw(sizes(unknowns, depth - 1)) for _ in range(2))
    choices = [(a + b, m + n), (a - b, m - n), (a * b, m * n)]
    choices += [(arithmetic.minimum(a, b), min(m, n)), (arithmetic.maximum(a, b), max(m, n))]
    return draw(st.sampled_from(choices + ([(a // b, m // n)] if n else [])))


@given(st.data(), st.fixed_dictionaries(dict.fromkeys("abc", st.integers(0, 9))))
def test_canonical_forms_keep_their_value_and_order(data, unknowns):
    (a, m), (b, n) = data.draw(sizes(unknowns)), data.draw(sizes(unknowns))
    assert evaluate(a, unknowns) == m
    assert m <= n or not arithmetic.at_most(a, b)
    assert arithmetic.is_less(a, b) in (None, m < n)


def test_equal_expressions_have_one_form():
    assert (A + B) * (A - B) == A * A - B * B
    assert (A * B * 32) // (B * 8) == 4 * A
    assert (2 * A + 5) // 2 - A == 2
    assert arithmetic.minimum(A, B) == arithmetic.minimum(B, A)
    assert A // 2 * 2 != A


@pytest.mark.parametrize(
    ("source", "result", "runs"),
    [
        ((A, B, 32), (A * B, 4, 8), [([0, 1], [0]), ([2], [1, 2])]),
        ((), (1,), [([], [0])]),
        ((1, A, 1), (A, 1), [([0], []), ([1], [0]), ([2], [1])]),
        ((A, 4), (B,), [([0, 1], [0])]),
        ((0, 3), (0, 5), [([0, 1], [0, 1])]),
    ],
)
def test_a_reshape_is_cut_into_the_shortest_runs(source, result, runs):
    assert [tuple(map(list, run)) for run in reshape_runs(source, result)] == runs


@pytest.mark.parametrize("level", LEVELS)
def test_results_have_the_extents_that_were_inferred(level):
    compared = []
    for seed in range(40):
        program = generate(Random(seed), level)
        module = pyir_opt.parse(program.text)
        main, args = module.body.ops[0], program.runs[0]
        shapes, end = Shapes(main), main.body.terminator
        outcome = Interpreter(module).run(main, args)
        if outcome.stop:
            continue
        arrays = dict(zip((*main.body.args, *end.operands), (*args, *outcome.results), strict=True))
        unknowns = {f"{v.name}.{i}": n for v, x in arrays.items() for i, n in enumerate(x.shape)}
        for value, array in arrays.items():
            for size, extent in zip(shapes.extents(value, end), array.shape, strict=True):
                with suppress(KeyError):  # an unknown from inside, as after an `scf.if`
                    assert evaluate(size, unknowns) == extent, program
                    compared.append(size)
    assert sum(not isinstance(size, int) for size in compared) > 20


def test_a_long_chain_of_equalities_ends_in_one_unknown():
    """Each argument is tied to the one before it, youngest first: the worst order."""
    count, type = 2000, "tensor<?xf32>"
    args = ", ".join(f"%x{i}: {type}" for i in range(count))
    sums = [f"%y{i} = nn.add %x{i}, %x{i + 1} : {type}" for i in reversed(range(count - 1))]
    main = pyir_opt.parse(f"func.func @main({args}) {{ {' '.join(sums)} return }}").body.ops[0]
    shapes, end = Shapes(main), main.body.terminator
    assert len({shapes.extents(arg, end) for arg in main.body.args}) == 1
