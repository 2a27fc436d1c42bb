"""`fold-weights` on random programs in which most arguments have become constants."""

from random import Random

import numpy as np
import pytest
from random_programs import LEVELS, checks, generate

import pyir_opt
from pyir_opt.buffers.accesses import is_memref, is_writable_argument
from pyir_opt.ir import ResourceAttr
from pyir_opt.transforms.arguments import bind_arguments


def with_weights(random, level):
    program = generate(random, level)
    module, args = pyir_opt.parse(program.text), random.choice(program.runs)
    main = module.body.ops[0]
    read_only = [x for x in main.body.args if not (is_writable_argument(x) or is_memref(x))]
    static = [x for x in read_only if x.type.static]
    weights = {x.index: args[x.index] for x in static if random.randrange(6)}
    bind_arguments(main, weights)
    others = [array for index, array in enumerate(args) if index not in weights]
    return program._replace(text=pyir_opt.to_text(module), runs=[others])


@pytest.mark.parametrize("level", LEVELS)
def test_it_keeps_every_bit(level, request):
    changed, count = 0, request.config.getoption("--programs")
    for number in range(count):
        program = with_weights(Random(number), level)
        pipeline = "fold-weights{small=0}" if number % 3 == 0 else "fold-weights"
        changed += checks.check_pipeline(program, pipeline) != program.text
    assert changed > count // 3


def test_a_long_chain_on_a_weight_makes_one_constant():
    type, weight = "tensor<1000xf32>", np.arange(1000, dtype=np.float32)
    chain = "".join(f"%x{i + 1} = arith.addf %x{i}, %x0 : {type}\n" for i in range(50))
    module = pyir_opt.parse(
        f"func.func @main(%x0: {type}) -> {type} {{{chain}return %x50 : {type}}}"
    )
    bind_arguments(module.body.ops[0], {0: weight})
    made_before = set(ResourceAttr._instances.values())
    pyir_opt.run_pipeline(module, "fold-weights")
    assert len(set(ResourceAttr._instances.values()) - made_before) == 1
    assert [op.name for op in module.body.ops[0].body.ops] == ["arith.constant", "func.return"]
    assert np.array_equal(pyir_opt.interpret(module)[0], 51 * weight)
