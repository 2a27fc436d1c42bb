"""What `tensor` and `scf` ops compute, and where they are undefined."""

import numpy as np
import pytest

import pyir_opt

X = np.arange(6, dtype=np.int32).reshape(2, 3)


def run(body, type):
    """The body makes `%r` from `%x`, which is `X`, and from the indices `%c0` to `%c3`."""
    constants = "".join(f"%c{i} = arith.constant {i} : index\n" for i in range(4))
    text = f"""
        !x = tensor<?x?xi32>
        func.func @main(%x: !x) -> {type} {{ {constants} {body} \n return %r : {type} }}"""
    return pyir_opt.interpret(pyir_opt.parse(text), X)[0]


def at(coordinates, type):
    return f"%at = arith.constant dense<{coordinates}> : {type}\n"


RESULTS = {
    "bitcast": (
        "%r = tensor.bitcast %x : !x to tensor<?x?xf32>",
        "tensor<?x?xf32>",
        X.view(np.float32),
    ),
    "from_elements": (
        "%r = tensor.from_elements %c3, %c1 : tensor<2xindex>",
        "tensor<2xindex>",
        [3, 1],
    ),
    "reshape": (
        """%s = tensor.from_elements %c3, %c2 : tensor<2xindex>
        %r = tensor.reshape %x(%s) : (!x, tensor<2xindex>) -> !x""",
        "!x",
        X.reshape(3, 2),
    ),
    "generate": (
        """%r = tensor.generate %c3 {
        ^bb0(%i: index):
          %square = arith.muli %i, %i : index
          tensor.yield %square : index
        } : tensor<?xindex>""",
        "tensor<?xindex>",
        [0, 1, 4],
    ),
    "pad": (
        """%r = tensor.pad %x low[0, %c1] high[1, 0] {
        ^bb0(%i: index, %j: index):
          %column = arith.index_cast %j : index to i32
          tensor.yield %column : i32
        } : !x to !x""",
        "!x",
        [[0, 0, 1, 2], [0, 3, 4, 5], [0, 1, 2, 3]],
    ),
    "backward slice": (
        "%r = tensor.extract_slice %x[1, 2] [1, 3] [1, -1] : !x to tensor<3xi32>",
        "tensor<3xi32>",
        [5, 4, 3],
    ),
    "insert_slice": (
        """%part = arith.constant dense<[8, 9]> : tensor<2xi32>
        %r = tensor.insert_slice %part into %x[1, 0] [1, 2] [1, 2] : tensor<2xi32> into !x""",
        "!x",
        [[0, 1, 2], [8, 4, 9]],
    ),
    "gather": (
        at([[2], [0]], "tensor<2x1xindex>")
        + """%r = tensor.gather %x[%at] gather_dims([1])
            : (!x, tensor<2x1xindex>) -> tensor<2x?xi32>""",
        "tensor<2x?xi32>",
        [[2, 5], [0, 3]],
    ),
    "scatter": (
        at([[1, 2], [0, 1]], "tensor<2x2xindex>")
        + """%part = arith.constant dense<[8, 9]> : tensor<2xi32>
        %r = tensor.scatter %part into %x[%at] scatter_dims([0, 1]) unique
            : (tensor<2xi32>, !x, tensor<2x2xindex>) -> !x""",
        "!x",
        [[0, 9, 2], [3, 4, 8]],
    ),
    "index_switch": (
        """%r = scf.index_switch %c2 -> index
        case 1 { scf.yield %c0 : index }
        case 2 { scf.yield %c3 : index }
        default { scf.yield %c1 : index }""",
        "index",
        3,
    ),
    "execute_region": ("%r = scf.execute_region -> !x { scf.yield %x : !x }", "!x", X),
    "parallel": (
        """%start = arith.constant 100 : i32
        %r = scf.parallel (%i, %j) = (%c0, %c0) to (%c2, %c3) step (%c1, %c2) init (%start) -> i32 {
          %element = tensor.extract %x[%i, %j] : !x
          scf.reduce(%element : i32) {
          ^bb0(%a: i32, %b: i32):
            %sum = arith.addi %a, %b : i32
            scf.reduce.return %sum : i32
          }
        }""",
        "i32",
        100 + X[:, ::2].sum(),
    ),
}


@pytest.mark.parametrize(("body", "type", "expected"), RESULTS.values(), ids=RESULTS)
def test_result(body, type, expected):
    assert np.array_equal(run(body, type), expected)


UNDEFINED = {
    "gives the shape": "%s = tensor.cast %x : !x to tensor<3x?xi32>",
    "numbers of elements": """%n = tensor.from_elements %c2, %c2 : tensor<2xindex>
        %s = tensor.reshape %x(%n) : (!x, tensor<2xindex>) -> !x""",
    "they are 3 and 2": """%s = tensor.expand_shape %x [[0], [1, 2]] output_shape [%c2, %c1, 2]
        : !x into tensor<?x?x2xi32>""",
    "index 3 is out of bounds": "%s = tensor.extract %x[%c0, %c3] : !x",
    "index 2 is out of bounds": "%s = tensor.dim %x, %c2 : !x",
    "does not fit in 3": "%s = tensor.extract_slice %x[0, 2] [%c1, %c2] [1, 1] : !x to !x",
    "the source has": "%s = tensor.insert_slice %x into %x[0, 0] [%c1, %c3] [1, 1] : !x into !x",
    "two extents to be equal": """%e = tensor.extract_slice %x[0, 0] [%c1, %c2] [1, 1] : !x to !x
        %s = tensor.concat dim(0) %x, %e : (!x, !x) -> !x""",
    "the padding is negative": """%minus = arith.subi %c0, %c1 : index
        %zero = arith.constant 0 : i32
        %s = tensor.pad %x low[0, %minus] high[0, 0] {
        ^bb0(%i: index, %j: index):
          tensor.yield %zero : i32
        } : !x to !x""",
    "step": "scf.for %i = %c0 to %c2 step %c0 {}",
}


@pytest.mark.parametrize(("cause", "body"), UNDEFINED.items(), ids=UNDEFINED)
def test_undefined(cause, body):
    with pytest.raises(pyir_opt.IRError, match=f"undefined behaviour.*{cause}"):
        run(f"{body}\n%r = arith.addi %c0, %c0 : index", "index")
