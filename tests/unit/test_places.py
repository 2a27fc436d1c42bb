"""Which memrefs may overlap."""

from itertools import combinations

import pyir_opt
from pyir_opt.buffers.accesses import has_buffer
from pyir_opt.buffers.aliases import Aliases
from pyir_opt.rewrite import Rewriter

HEAD = """!m = memref<4xf32>
memref.global @g : !m
memref.global @h : !m
func.func private @other(!m) -> !m
"""


def parse(body):
    signature = "(%a: !m, %b: !m, %c: i1, %n: index, %f: (!m) -> !m, %box: memref<!m>)"
    text = f"{HEAD}func.func @main{signature} {{\n{body}\nreturn\n}}"
    module = pyir_opt.parse(text, allow_unregistered=True)
    ops = module.walk()
    values = [x for op in ops for x in op.results]
    values += [arg for op in ops for block in op.blocks for arg in block.args]
    return module, {value.name[1:]: value for value in filter(has_buffer, values)}


def overlapping(body, names):
    """The pairs among the names that may overlap, each as `first-second`."""
    (_, values), places = parse(body), Aliases().places
    pairs = combinations(names.split(), 2)
    return {f"{x}-{y}" for x, y in pairs if places.may_overlap(values[x], values[y])}


NEW = "%p = memref.alloc() : !m\n %q = memref.alloca() : !m\n"


def test_arguments_may_overlap_each_other_and_globals_but_no_allocation():
    handles = "".join(f"%{x} = memref.get_global @{x[0]} : !m\n" for x in ("g", "g2", "h"))
    found = overlapping(NEW + handles, "a b p q g g2 h")
    assert found == {"a-b", "g-g2", *(f"{x}-{y}" for x in "ab" for y in ("g", "g2", "h"))}


def test_views_and_tensors_lie_where_their_sources_do():
    body = f"""{NEW}
        %v = memref.subview %p[1] [2] [1] : !m to memref<2xf32, strided<[1], offset: 1>>
        %t = bufferization.to_tensor %q : !m to tensor<4xf32>
        %u = bufferization.to_buffer %t : tensor<4xf32> to !m
        %copy = bufferization.clone %p : !m to !m"""
    assert overlapping(body, "p q v t u copy") == {"p-v", "q-t", "q-u", "t-u"}


def test_selects_branches_and_loops_join_places():
    body = f"""{NEW}
        %r = memref.alloc() : !m
        %chosen = arith.select %c, %p, %a : !m
        %x:2 = scf.for %i = %n to %n step %n iter_args(%first = %q, %second = %r) -> (!m, !m) {{
          scf.yield %second, %first : !m, !m
        }}
        cf.cond_br %c, ^next(%p : !m), ^next(%r : !m)
    ^next(%passed: !m):"""
    assert overlapping(body, "b p q chosen") == {"b-chosen", "p-chosen"}
    assert overlapping(body, "p q r first") == {"q-first", "r-first"}
    assert overlapping(body, "a p q r passed") == {"p-passed", "r-passed"}


ESCAPES = [
    "%o = func.call @other(%view) : (!m) -> !m",
    "%o = func.call_indirect %f(%view) : (!m) -> !m",
    "memref.store %view, %box[] : memref<!m>",
    "%o = memref.extract_aligned_pointer_as_index %view : !m -> index",
    "%o = builtin.unrealized_conversion_cast %view : !m to !llvm.ptr",
    '"test.keep"(%view) : (!m) -> ()',
    '"test.later"() ({ %o = memref.load %view[%n] : !m }) : () -> ()',
]


def test_only_an_allocation_that_escapes_can_come_back():
    for escape in ESCAPES:
        body = f"""{NEW}
            %view = arith.select %c, %p, %p : !m
            {escape}
            memref.copy %q, %a : !m to !m
            %loaded = memref.load %box[] : memref<!m>
            %returned = func.call @other(%a) : (!m) -> !m"""
        for name in ("loaded", "returned"):
            assert overlapping(body, f"b p q {name}") == {f"b-{name}", f"p-{name}"}, escape


def test_an_unknown_branch_may_pass_anything():
    body = f"""{NEW}
        "test.branch"(%p)[^next, ^side] : (!m) -> ()
    ^side:
        cf.br ^next(%q : !m)
    ^next(%passed: !m):"""
    assert overlapping(body, "p q passed") == {"p-passed", "q-passed"}


def test_a_new_escape_is_noticed():
    module, values = parse(f"{NEW} %o = func.call @other(%a) : (!m) -> !m")
    rw = Rewriter(module)
    assert not rw.aliases.places.may_overlap(values["p"], values["o"])
    rw.before(values["o"].op).build(pyir_opt.find_op("memref.store"), values["p"], values["box"])
    assert rw.aliases.places.may_overlap(values["p"], values["o"])


def test_a_long_chain_of_selects_keeps_few_places():
    steps = "".join(
        f"%n{i} = memref.alloc() : !m\n %s{i + 1} = arith.select %c, %s{i}, %n{i} : !m\n"
        for i in range(100)
    )
    (_, values), places = parse(f"%s0 = memref.alloc() : !m\n{steps}"), Aliases().places
    assert len(places.of(values["s100"])) == 1
    assert places.may_overlap(values["s100"], values["n3"])


def test_an_escape_through_an_edited_view_is_noticed():
    module, values = parse(f"""{NEW}
        %view = memref.cast %q : !m to !m
        %kept = memref.cast %q : !m to !m
        %o = func.call @other(%view) : (!m) -> !m""")
    rw = Rewriter(module)
    for user, overlaps in (("kept", False), ("view", True)):
        assert not rw.aliases.places.may_overlap(values["p"], values["o"])
        rw.set_operand(values[user].op, 0, values["p"])
        assert rw.aliases.places.may_overlap(values["p"], values["o"]) == overlaps


def test_a_result_may_be_whatever_an_unknown_branch_passed():
    body = f"""{NEW}
        %r = scf.execute_region -> !m {{
          "test.branch"(%p)[^next, ^side, ^end] : (!m) -> ()
        ^side:
          cf.br ^next(%q : !m)
        ^next(%passed: !m):
          scf.yield %passed : !m
        ^end:
          scf.yield %q : !m
        }}"""
    assert overlapping(body, "p q r") == {"p-r", "q-r"}


def test_memory_is_followed_through_a_tensor_type_of_another_dialect():
    body = f"""{NEW}
        %t = bufferization.to_tensor %p : !m to !test.tensor
        %u = bufferization.to_buffer %t : !test.tensor to !m
        %v = bufferization.to_buffer %t : !test.tensor to !m"""
    assert overlapping(body, "p q u v") == {"p-u", "p-v", "u-v"}


def test_reductions_join_places():
    body = f"""{NEW}
        %r = scf.parallel (%i) = (%n) to (%n) step (%n) init (%p) -> !m {{
          scf.reduce(%q : !m) {{
          ^bb0(%left: !m, %right: !m):
            %either = arith.select %c, %left, %right : !m
            scf.reduce.return %either : !m
          }}
        }}"""
    assert overlapping(body, "p q r") == {"p-r", "q-r"}
    assert overlapping(body, "p q either") == {"p-either", "q-either"}
