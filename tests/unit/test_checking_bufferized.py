"""`--verify-semantics` across a change from tensors to memrefs."""

import subprocess

import pytest
from commands import MLIR_OPT, ROOT
from test_checking import what_differs

import pyir_opt
from pyir_opt.runtime import Reference

HEAD = """!t = tensor<4xf32>
!m = memref<4xf32>
!s = memref<4xf32, strided<[?], offset: ?>>
"""
WRITABLE = "{bufferization.writable = true}"
TABLE = "dense<[1.0, 2.0, 3.0, 4.0]>"


def function(signature, body, symbols="", name="@main"):
    constants = "%c0 = arith.constant 0 : index\n %c1 = arith.constant 1 : index"
    return f"{HEAD}{symbols}\nfunc.func {name}{signature} {{\n{constants}\n{body}\n}}"


def followed(*texts):
    """The first difference in a sequence of versions. If there is none, all must be checked."""
    first, *later = map(pyir_opt.parse, texts)
    reference = Reference(first)
    for module in later:
        if found := reference.follow(module):
            return found.what
    assert not reference.not_checked
    return None


def inserting(attrs="", name="@main"):
    body = "%r = tensor.insert %v into %x[%c0] : !t\n return %r : !t"
    return function(f"(%x: !t {attrs}, %v: f32) -> !t", body, name=name)


IN_PLACE = "memref.store %v, %x[%c0] : !m\n return %x : !m"
COPY = "%r = memref.alloc() : !m\n memref.copy %x, %r : {} to !m\n"
STORE = "memref.store %v, %r[%c0] : !m\n"
ON_MEMREFS = "(%x: !m, %v: f32) -> !m"


@pytest.mark.parametrize("type", ["!m", "!s"])
def test_tensors_may_become_memrefs(type):
    body = COPY.format(type) + STORE + "return %r : !m"
    assert followed(inserting(), function(f"(%x: {type}, %v: f32) -> !m", body)) is None


def test_no_other_change_of_signature_is_accepted():
    other = function("(%x: memref<5xf32>, %v: f32) -> memref<5xf32>", "return %x : memref<5xf32>")
    assert followed(inserting(), other) == "its type has changed"
    assert followed(function(ON_MEMREFS, IN_PLACE), inserting()) == "its type has changed"


def test_only_a_writable_argument_may_be_overwritten():
    assert "writes to memory that is read-only" in followed(
        inserting(), function(ON_MEMREFS, IN_PLACE)
    )
    assert followed(inserting(WRITABLE), function(ON_MEMREFS, IN_PLACE)) is None


def test_the_callers_of_a_private_function_decide_what_it_may_overwrite():
    name = "private @f"
    assert followed(inserting(name=name), function(ON_MEMREFS, IN_PLACE, name=name)) is None
    wrong = function(ON_MEMREFS, IN_PLACE.replace("%c0", "%c1"), name=name)
    assert "result 0 at [0]" in followed(inserting(name=name), wrong)


def test_a_write_in_place_to_a_writable_argument_must_stay():
    before = function(f"(%x: !t {WRITABLE}) -> !t", "%r = nn.relu_ %x : !t\n return %r : !t")
    relu = """%zero = arith.constant 0.0 : f32
        %r = {}
        linalg.map ins(%x : !m) outs(%r : !m) (%in: f32, %out: f32) {{
          %max = arith.maximumf %in, %zero : f32
          linalg.yield %max : f32
        }}
        return %r : !m"""
    same, new = (
        function("(%x: !m) -> !m", relu.format(buffer))
        for buffer in ("memref.cast %x : !m to !m", "memref.alloc() : !m")
    )
    assert followed(before, same) is None
    assert "writable argument 0" in followed(before, new)


def test_a_missing_copy_shows():
    before = function(
        f"(%x: !t {WRITABLE}, %v: f32) -> (!t, !t)",
        "%r = tensor.insert %v into %x[%c0] : !t\n return %r, %x : !t, !t",
    )
    after = function(
        "(%x: !m, %v: f32) -> (!m, !m)", "memref.store %v, %x[%c0] : !m\n return %x, %x : !m, !m"
    )
    assert "result 1 at [0]" in followed(before, after)


def test_a_result_must_be_alive_and_an_argument_is_not_freed():
    view = "%view = memref.subview %r[0] [4] [1] : !m to !m\n memref.dealloc {} : !m\n"
    body = COPY.format("!m") + STORE + view + "return %view : !m"
    freed_result, freed_argument = (function(ON_MEMREFS, body.format(x)) for x in ("%r", "%x"))
    assert "result 0 cannot be read: the memref has been freed" in followed(
        inserting(), freed_result
    )
    assert followed(inserting(WRITABLE), freed_argument) == "it now frees argument 0"


def test_unknown_strides_are_not_taken_to_be_dense():
    dense = "%d = memref.reinterpret_cast %x to offset: [0], sizes: [4], strides: [1] : !s to !m\n"
    body = dense + COPY.format("!m").replace("%x", "%d") + STORE + "return %r : !m"
    assert "result 0" in followed(inserting(), function("(%x: !s, %v: f32) -> !m", body))


def test_a_constant_may_become_a_global_that_is_never_written():
    before = function(
        "(%v: f32) -> !t",
        f"""%x = arith.constant {TABLE} : !t
        %r = tensor.insert %v into %x[%c0] : !t
        return %r : !t""",
    )

    def after(body, constant="constant"):
        table = f'memref.global "private" {constant} @table : !m = {TABLE}'
        return function("(%v: f32) -> !m", "%x = memref.get_global @table : !m\n" + body, table)

    assert followed(before, after(COPY.format("!m") + STORE + "return %r : !m")) is None
    assert "read-only" in followed(before, after(IN_PLACE))
    assert "the global @table" in followed(before, after(IN_PLACE, constant=""))


def test_the_global_of_a_constant_in_dead_code_need_not_run():
    def program(type, constant, symbols=""):
        body = f"""%never = arith.constant false
            %r = scf.if %never -> {type} {{
              %k = {constant} : {type}
              scf.yield %k : {type}
            }} else {{
              scf.yield %x : {type}
            }}
            return %r : {type}"""
        return function(f"(%x: {type}) -> {type}", body, symbols)

    table = f'memref.global "private" constant @table : !m = {TABLE}'
    before = program("!t", f"arith.constant {TABLE}")
    assert followed(before, program("!m", "memref.get_global @table", table)) is None


def test_former_tensors_overlap_only_for_the_passes_that_follow():
    signature = f"(%x: !t {WRITABLE}, %y: !t, %v: f32) -> (!t, f32)"
    before = function(
        signature,
        """%old = tensor.extract %y[%c0] : !t
        %r = tensor.insert %v into %x[%c0] : !t
        return %r, %old : !t, f32""",
    )
    load, store = "%old = memref.load %y[%c0] : !m\n", "memref.store %v, %x[%c0] : !m\n"
    first, last = (
        function(signature.replace("!t", "!m"), body + "return %x, %old : !m, f32")
        for body in (load + store, store + load)
    )
    assert followed(before, first) is None
    assert followed(before, last) is None
    assert followed(before, first, last).endswith("when the memref arguments overlap")


@pytest.mark.parametrize("attrs", ["", WRITABLE])
def test_a_declaration_overwrites_a_former_tensor_only_if_it_is_writable(attrs):
    def program(type, passed="%x", copy=""):
        return function(
            f"(%x: {type} {WRITABLE}) -> ({type}, {type})",
            f"{copy} %y = call @other({passed}) : ({type}) -> {type}\n"
            f"return %x, %y : {type}, {type}",
            f"func.func private @other({type} {attrs}) -> {type}",
        )

    assert followed(program("!t"), program("!m", "%r", COPY.format("!m"))) is None
    found = followed(program("!t"), program("!m"))
    assert "result 0" in found if attrs else found is None


def test_a_function_that_has_grown_slow_stays_checked(monkeypatch):
    for module in ("cases", "expectations"):
        monkeypatch.setattr(f"pyir_opt.runtime.{module}.SEARCH_STEPS", 100)
    slow = COPY.format("!m") + f"affine.for %i = 0 to 500 {{ {STORE} }}\n return %r : !m"
    versions = [function(ON_MEMREFS, body) for body in (slow, slow.replace("%c0", "%c1"))]
    assert followed(inserting(), versions[0]) is None
    assert "result 0" in followed(inserting(), *versions)


def test_the_signature_may_stay_on_tensors():
    body = (
        "%b = bufferization.to_buffer %x read_only : !t to !s\n"
        + COPY.format("!s").replace("%x", "%b")
        + STORE
        + "%t = bufferization.to_tensor %r : !m to !t\n {} return %t : !t"
    )
    right, freed = (
        function("(%x: !t, %v: f32) -> !t", body.format(end))
        for end in ("", "memref.dealloc %r : !m\n")
    )
    assert followed(inserting(), right) is None
    assert "result 0 is a tensor whose buffer has been freed" in followed(inserting(), freed)


@pytest.mark.parametrize("writable", ["", "writable"])
def test_a_memref_that_is_lent_as_a_writable_tensor_may_be_overwritten(writable):
    before = f"""%t = bufferization.to_tensor %x restrict {writable} : !m to !t
        %r = tensor.insert %v into %t[%c0] : !t
        %e = tensor.extract %r[%i] : !t
        return %e : f32"""
    after = "memref.store %v, %x[%c0] : !m\n %e = memref.load %x[%i] : !m\n return %e : f32"
    signature = "(%x: !m, %v: f32, %i: index) -> f32"
    found = what_differs(function(signature, before), function(signature, after))
    assert found is None if writable else "writable argument 0" in found


@pytest.mark.skipif(not MLIR_OPT, reason="needs mlir-opt-22")
@pytest.mark.parametrize(
    "options",
    [
        "",
        "bufferize-function-boundaries",
        "bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map",
    ],
)
def test_the_bufferizer_of_upstream_is_not_accused(options):
    model = (ROOT / "examples/mlp.mlir").read_text()
    command = [MLIR_OPT, f"--one-shot-bufferize={options}"]
    done = subprocess.run(command, input=model, capture_output=True, text=True, check=True)
    assert "memref.alloc" in done.stdout
    assert followed(model, done.stdout) is None
