"""What a model carries besides its ops comes through, and the output never varies."""

import re

import pytest
from commands import EXAMPLES, run

BERT = (EXAMPLES / "bert2.mlir").read_text()
WEIGHTS = """
func.func @main(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %w = arith.constant dense_resource<weight> : tensor<2x2xf32>
  %b = arith.constant dense_resource<bias> : tensor<2x2xf32>
  %t = nn.transpose %w, perm = [1, 0] : tensor<2x2xf32>
  %y = nn.matmul %x, %t : tensor<2x2xf32>
  %z = nn.add %y, %b : tensor<2x2xf32>
  return %z : tensor<2x2xf32>
}
{-#
  dialect_resources: {
    builtin: {
      weight: "0x400000000000803F000000800100807F01000000",
      bias: "0x04000000FFFFFFFF0000C07F000080FFDB0F4940"
    }
  }
#-}"""


def with_locations(text):
    """As an exporter writes them: on every op, by aliases that follow the module."""
    place = r'loc\("<stdin>":(\d+):\d+\)'
    located = run("pyir-opt", "--mlir-print-debuginfo", input=text).stdout
    return re.sub(place, r'loc(callsite("layer\1"("model.py":\1:0) at "export.py":7:0))', located)


def in_place(text, *flags):
    flags = "--mlir-print-debuginfo", "--mlir-print-local-scope", *flags
    return run("pyir-opt", *flags, input=text).stdout


def test_a_model_keeps_every_location():
    located = with_locations(BERT)
    printed = run("pyir-opt", "--mlir-print-debuginfo", input=located).stdout
    layers = re.compile(r'"layer\d+"\("model.py":\d+:0\) at "export.py":7:0')
    assert len(set(layers.findall(located))) > 500
    assert set(layers.findall(in_place(printed))) == set(layers.findall(located))
    assert in_place(printed) == in_place(located)


def test_every_kernel_of_an_optimized_model_still_names_its_layers():
    optimized = in_place(with_locations(BERT), "--optimize")
    ends = re.findall(r"^    (?:\} -> |%\S+ = linalg\.(?!generic)).*", optimized, re.MULTILINE)
    assert len(ends) > 50 and all('"model.py"' in line for line in ends)
    assert any('loc(fused[callsite("layer' in line for line in ends)


@pytest.mark.parametrize("pipeline", ["optimize", "lower,optimize"])
def test_weights_keep_every_byte(pipeline):
    """They hold -0.0, a signalling NaN, a subnormal and an alignment of 64."""
    blob = re.compile(r'(\w+): "(0x\w+)"')
    optimized = run("pyir-opt", "-p", pipeline, input=WEIGHTS).stdout
    assert "transpose" not in optimized
    assert dict(blob.findall(optimized)) == dict(blob.findall(WEIGHTS))


@pytest.mark.parametrize("example", ["bert2.mlir", "classifier.json"])
def test_the_hash_seed_changes_no_byte(example):
    flags = ["-p", "optimize,fuse-groups,lower", "--mlir-print-debuginfo"]
    flags += ["--remarks", "--print-ir-diff", "--print-cost"]
    runs = [run("pyir-opt", EXAMPLES / example, *flags, PYTHONHASHSEED=seed) for seed in "012"]
    assert len({(done.stdout, done.stderr) for done in runs}) == 1
