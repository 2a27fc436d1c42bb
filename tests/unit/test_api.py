import runpy
import sys
from pathlib import Path

import pytest

import pyir_opt
from pyir_opt import api, dialects
from pyir_opt.api import analyses, folding, patterns
from pyir_opt.passes import registry

TOY = Path(__file__).parents[1] / "lit/cli/Inputs/toy.py"
SQUARE = """
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = arith.mulf %x, %x : tensor<2xf32>
  return %y : tensor<2xf32>
}"""


@pytest.fixture
def own_names(monkeypatch):
    """The passes and ops that a test defines are gone after it."""
    monkeypatch.setattr(registry, "_passes", dict(registry._passes))
    monkeypatch.setattr(dialects, "_loaded", dict(dialects._loaded))


@pytest.fixture
def toy(own_names):
    runpy.run_path(TOY)


def test_the_package_exports_the_api():
    offered = {
        name: value
        for name, value in vars(api).items()
        if name[0] != "_" and f"{api.__name__}.{name}" not in sys.modules
    }
    for module in (analyses, folding, patterns):
        offered |= {name: getattr(module, name) for name in module.__all__}
    assert sorted(pyir_opt.__all__) == sorted(offered) == dir(pyir_opt)
    assert all(getattr(pyir_opt, name) is value for name, value in offered.items())


def test_a_script_can_define_run_and_print(toy):
    module = pyir_opt.parse(SQUARE)
    pyir_opt.run_pipeline(module, "play,cse")
    assert "toy.square %x" in pyir_opt.to_text(module)
    assert pyir_opt.interpret(module, [2, -3])[0].tolist() == [4, 9]


def test_a_plugin_op_is_verified(toy):
    text = 'func.func @f(%a: i1, %b: i8) { "toy.swap"(%a, %b) : (i1, i8) -> (i1, i8) return }'
    with pytest.raises(pyir_opt.IRError, match="must swap"):
        pyir_opt.parse(text)


def test_interpret_refuses_an_argument_of_the_wrong_shape():
    with pytest.raises(pyir_opt.IRError, match="does not fit 'tensor<2xf32>'"):
        pyir_opt.interpret(pyir_opt.parse(SQUARE), [1, 2, 3])


def test_a_parsed_type_is_the_one_in_the_module():
    returned = pyir_opt.parse(SQUARE).walk()[-1].operands[0]
    assert returned.type is pyir_opt.parse_attribute("tensor<2xf32>")


def test_mistakes_in_a_plugin_are_named():
    def cse(op, rw): ...

    with pytest.raises(LookupError, match=r"did you mean 'arith\.mulf'"):
        pyir_opt.rule("arith.mullf")
    with pytest.raises(TypeError, match="needs the ops"):
        pyir_opt.rule(cse)
    with pytest.raises(ValueError, match="built-in pass"):
        pyir_opt.define_pass()(cse)
    with pytest.raises(LookupError, match=r"did you mean 'func\.func'"):
        pyir_opt.define_pass(on="func.fun")
    for wrong in (lambda op: None, lambda op, rw, n=1: None, lambda op, rw, *, n: None):
        with pytest.raises(TypeError, match=r"\(op, rw, \*, option=default\)"):
            pyir_opt.define_pass()(wrong)
    with pytest.raises(ValueError, match="dialect of your own"):
        pyir_opt.define_op("arith.mine")
    with pytest.raises(ValueError, match="has regions"):
        pyir_opt.define_op("mine.loop", like="scf.for")


def test_ops_built_from_text_take_the_place_and_the_name_of_the_old(own_names):
    @pyir_opt.rule("arith.mulf")
    def twice_less_three(op, rw):
        text = "%sum = arith.addf %x, %x : !x\n%less = arith.subf %sum, %c : !x"
        three = pyir_opt.build_number(rw, 3, op.result.type)
        return pyir_opt.build_text(rw, text, x=op.operands[0], c=three)

    @pyir_opt.define_pass()
    def expand(module, rw):
        rw.apply(module, [twice_less_three])

    module = pyir_opt.parse(SQUARE)
    place = module.walk()[2].origin
    pyir_opt.run_pipeline(module, "expand")
    made = module.walk()[-1].operands[0].made_by("arith.subf")
    assert (made.result.name, made.origin) == ("%y", place)
    assert pyir_opt.interpret(module, [2, -3])[0].tolist() == [1, -9]


def test_an_op_like_an_nn_op_has_its_keywords_and_its_shape_rule(own_names):
    @pyir_opt.define_op("mine.flip", like="nn.transpose", pure=True)
    def flip(op, x):
        return x.transpose(op[flip.keys["perm"]])

    text = """func.func @main(%x: tensor<1x2xf32>) -> tensor<2x1xf32> {
      %y = mine.flip %x, perm = [1, 0] : tensor<2x1xf32>
      return %y : tensor<2x1xf32>
    }"""
    module = pyir_opt.parse(text)
    pyir_opt.run_pipeline(module, "optimize,lower")
    assert "mine.flip %x, perm = [1, 0] : tensor<2x1xf32>" in pyir_opt.to_text(module)
    assert pyir_opt.interpret(module, [[1, 2]])[0].tolist() == [[1], [2]]
    with pytest.raises(pyir_opt.IRError, match=r"'mine.flip' op gives the shape \[1, 2\]"):
        pyir_opt.parse(text.replace("[1, 0]", "[0, 1]"))


def test_an_op_like_a_slice_has_its_syntax(own_names):
    pyir_opt.define_op("mine.cut", like="tensor.extract_slice")(lambda op, x, *bounds: x)
    cut = "%y = mine.cut %x[%i] [2] [1] : tensor<8xf32> to tensor<2xf32>"
    module = pyir_opt.parse(f"func.func @f(%x: tensor<8xf32>, %i: index) {{ {cut} return }}")
    assert cut in pyir_opt.to_text(module)
