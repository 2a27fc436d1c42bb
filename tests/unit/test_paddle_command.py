"""The commands on a saved program: finding it, its weights and its inputs."""

import random
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import EXAMPLES, run

import pyir_opt
from pyir_opt.importers.paddle.weights import weights_beside

WEIGHTS = (EXAMPLES / "classifier.pdiparams").read_bytes()
with np.load(EXAMPLES / "classifier.npz") as stored:
    CASE = dict(stored)


@pytest.fixture(autouse=True)
def in_a_folder_with_the_model(tmp_path, monkeypatch):
    for suffix in ".json", ".pdiparams":
        shutil.copy(EXAMPLES / f"classifier{suffix}", tmp_path / f"model{suffix}")
    monkeypatch.chdir(tmp_path)


def check(status=0, **arrays):
    np.savez("case.npz", out0=CASE["out0"], **arrays)
    done = run("pyir-run", "model.json", "--inputs", "case.npz", "--check", status=status)
    return done.stdout + done.stderr


def load_weights(data):
    Path("model.pdiparams").write_bytes(data)
    return weights_beside("model.json", pyir_opt.parse(Path("model.json").read_text()))


@pytest.mark.parametrize("key", ["x", "arg0", "arg4"])
def test_an_input_goes_by_name_or_by_either_number(key):
    assert check(**{key: CASE["arg4"]}) == "1 of 1 results match\n"


def test_a_weight_among_the_inputs_overrides_the_saved_one():
    assert "out0 at [0, 0]" in check(1, x=CASE["arg4"], **{"linear_1.b_0": np.arange(3.0)})


def test_without_saved_weights_the_inputs_must_have_them():
    Path("model.pdiparams").unlink()
    assert "nor 'linear_1.b_0', and there is no .pdiparams" in check(1, x=CASE["arg4"])
    check(**{key: array for key, array in CASE.items() if key != "out0"})


def test_seeded_inputs_run_with_the_saved_weights():
    run("pyir-run", "model.json", "--save", "run.npz")
    with np.load("run.npz") as saved:
        assert all(np.array_equal(saved[f"arg{i}"], CASE[f"arg{i}"]) for i in range(4))


def test_verify_semantics_takes_the_same_inputs():
    np.savez("case.npz", x=CASE["arg4"])
    done = run("pyir-opt", "model.json", "--optimize", "--verify-semantics", "--inputs=case.npz")
    assert "checked 1 of 1" in done.stderr


@pytest.mark.parametrize("key", ["x", "arg0"])
def test_embedded_weights_leave_only_the_inputs(key):
    np.savez("case.npz", out0=CASE["out0"], **{key: CASE["arg4"]})
    flags = "model.json", "--embed-weights", "--inputs=case.npz"
    run("pyir-run", *flags, "--check")
    done = run("pyir-opt", *flags, "--optimize", "--verify-semantics")
    assert "checked 1 of 1" in done.stderr
    (result,) = pyir_opt.interpret(pyir_opt.parse(done.stdout), CASE["arg4"])
    np.testing.assert_allclose(result, CASE["out0"], rtol=1e-5)


def test_a_reproducer_holds_the_embedded_weights():
    flags = "--embed-weights", "--optimize", "--mlir-generate-reproducer=again.mlir"
    expected = run("pyir-opt", "model.json", *flags).stdout
    Path("model.pdiparams").unlink()
    assert run("pyir-opt", "again.mlir", "--run-reproducer").stdout == expected


def test_a_reduced_program_holds_the_embedded_weights():
    done = run("pyir-reduce", "model.json", "--embed-weights", "--test=grep -q nn.softmax {}")
    assert "nn.softmax" in done.stdout and "paddle.parameter" not in done.stdout


def test_weights_that_cannot_be_embedded_are_an_error():
    def error(*files, input=""):
        return run("pyir-opt", *files, "--embed-weights", status=1, input=input).stderr

    assert "is for a Paddle program" in error(input="module {}")
    assert "needs the program's file name" in error(input=Path("model.json").read_text())
    Path("model.pdiparams").write_bytes(WEIGHTS[:-1])
    assert "parameter 'linear_1.w_0' is cut short" in error("model.json")
    Path("model.pdiparams").unlink()
    assert "cannot read 'model.pdiparams': No such file" in error("model.json")


def test_a_copy_from_another_editor_or_a_pipe_reads_the_same():
    expected = run("pyir-opt", "model.json").stdout
    text = Path("model.json").read_text().replace("},", "},\r\n")
    Path("copy.txt").write_bytes(text.encode("utf-8-sig"))
    assert run("sh", "-c", "pyir-opt < copy.txt").stdout == expected


def test_the_binary_files_are_named_as_such():
    assert "give the .json" in run("pyir-opt", "model.pdiparams", status=1).stderr


def test_mlir_text_does_not_load_the_importer():
    code = (
        "import sys, pyir_opt; pyir_opt.parse(''); print([m for m in sys.modules if 'paddle' in m])"
    )
    assert run(sys.executable, "-c", code).stdout == "[]\n"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "at byte 0: parameter 'linear_0.b_0' is missing"),
        (WEIGHTS[:22], "at byte 0: parameter 'linear_0.b_0' is cut short"),
        (WEIGHTS[:-1], "parameter 'linear_1.w_0' is cut short"),
        (WEIGHTS + b"\0", f"at byte {len(WEIGHTS)}: more data than the program has parameters"),
        (b"version https://git-lfs", "has a damaged header"),
        (WEIGHTS[56:], "is 'tensor<4x8xf32>' here, but 'tensor<8xf32>' in the program"),
    ],
    ids=["empty", "short header", "short data", "long", "text", "another model's"],
)
def test_wrong_weights_are_refused(data, message):
    with pytest.raises(pyir_opt.IRError, match=f"'model.pdiparams', .*{message}"):
        load_weights(data)


def test_weights_that_cannot_be_read_are_not_passed_over():
    Path("model.pdiparams").unlink()
    Path("model.pdiparams").mkdir()
    assert "cannot read 'model.pdiparams'" in run("pyir-run", "model.json", status=1).stderr


def test_mutated_weights_keep_their_shapes_or_are_refused():
    chance, outcomes = random.Random(0), set()
    for _ in range(200):
        data = bytearray(WEIGHTS)
        data[chance.randrange(90)] = chance.choice([0, 1, 8, 16, 127, 128, 255])
        try:
            outcomes.add(tuple(array.shape for array in load_weights(data).values()))
        except pyir_opt.IRError:
            outcomes.add("refused")
    assert outcomes == {"refused", ((3,), (8, 3), (8,), (4, 8))}
