"""An attribute that a converter does not read is refused, unless it cannot change the result."""

import pytest
from paddle_json import Block
from test_paddle_import import X, refusal, results


def relu(**attrs):
    b = Block()
    return b.program(b.op("relu", b.data("2xf32"), gives="2xf32", **attrs))


def uniform(seed):
    b = Block()
    operands = b.integers(2), b.number(3), b.number(3)
    return b.program(b.op("uniform", *operands, gives="2xf32", dtype="float32", seed=seed))


def dropout(is_test):
    b = Block()
    operands = b.data("2xf32"), None, b.number(0.5)
    attrs = {"is_test": is_test, "mode": "upscale_in_train", "seed": 7, "fix_seed": True}
    return b.program(b.op("dropout", *operands, gives="2xf32", **attrs))


@pytest.mark.parametrize("name", ["threshold", "seed", "dtype"])
def test_an_unknown_attribute_is_refused_though_another_op_may_have_it(name):
    message = f"Paddle op 'relu' has the attribute '{name}', which is not supported"
    assert refusal(relu(**{name: 0})) == message


def test_bookkeeping_is_allowed_on_any_op():
    assert results(relu(op_role=0, chunk_id=-1, stop_gradient=[True]), X) == [[0, 2]]


def test_a_seed_must_have_its_default():
    assert results(uniform(0)) == [[3, 3]]
    message = "Paddle op 'uniform' is supported only with 0 for its attribute 'seed'"
    assert refusal(uniform(7)) == message


def test_the_seed_of_dropout_matters_only_in_training():
    assert results(dropout(is_test=True), X) == [[-1, 2]]
    assert "'dropout' has a 'seed' in training" in refusal(dropout(is_test=False))
