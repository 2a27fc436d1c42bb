"""Use lists, op order, cloning and dominance."""

import random

import pytest

import pyir_opt
from pyir_opt import ir
from pyir_opt.ir.dominance import immediate_dominators
from pyir_opt.ir.search import reachable

OP = ir.unknown_op("foo.op")


@pytest.mark.parametrize("crowded", [True, False])
def test_order_follows_the_block_after_any_insertions(crowded):
    rng, block = random.Random(0), ir.Block()
    ops = [block.append(ir.Operation(OP)) for _ in range(3)]
    for _ in range(2000):
        at = len(ops) // 2 if crowded else rng.randrange(len(ops))
        ops.insert(at, block.insert(ir.Operation(OP), before=ops[at]))
    assert block.ops == ops
    assert [op.order for op in ops] == sorted({op.order for op in ops})


def test_use_lists_count_repeated_operands():
    a, b = ir.Block([ir.I32, ir.I32]).args
    op = ir.Operation(OP, [a, b, a])
    op.set_operand(0, b)
    assert (a.users, b.users) == ({op: 1}, {op: 2})
    b.replace_uses(a)
    assert (op.operands, a.users, b.users) == ([a, a, a], {op: 3}, {})
    op.erase()
    assert not a.users


def test_a_wide_op_follows_any_mix_of_edits():
    rng, values = random.Random(0), ir.Block([ir.I32] * 40).args
    expected = rng.choices(values, k=200)
    op = ir.Operation(OP, expected)
    for step in range(300):
        old, new = rng.choices(values, k=2)
        old.replace_uses(new)
        expected = [new if value is old else value for value in expected]
        index = rng.randrange(len(expected))
        expected[index] = rng.choice(values)
        op.set_operand(index, expected[index])
        if step % 50 == 0:
            expected.reverse()
            op.set_operands(expected)
        assert op.operands == expected
        assert [value.users.get(op, 0) for value in values] == list(map(expected.count, values))


def test_a_block_may_be_edited_while_it_is_walked():
    block = ir.Block()
    first, second, third = (block.append(ir.Operation(OP)) for _ in range(3))
    visited = []
    for op in block:
        visited.append(op)
        second.erase()
        block.append(ir.Operation(OP))
    assert visited == [first, third]


def test_a_clone_shares_nothing_even_where_a_use_comes_first():
    text = '"foo.use"(%x) : (i32) -> ()\n%x = "foo.def"() : () -> i32'
    module = pyir_opt.parse(text, allow_unregistered=True)
    use, definition = module.clone().body.ops
    assert use.operands == [definition.result]
    assert list(module.body.last.result.users) == [module.body.first]


@pytest.mark.parametrize("seed", range(20))
def test_dominators_match_their_definition(seed):
    rng, blocks = random.Random(seed), [ir.Block() for _ in range(8)]
    for block in blocks:
        block.append(ir.Operation(OP, successors=rng.sample(blocks[1:], rng.randint(1, 2))))

    def reachable(avoiding):
        found = [blocks[0]]
        for block in found:
            found += [one for one in block.successors if one not in (*found, avoiding)]
        return set(found)

    dominator = immediate_dominators(ir.Region(*blocks))
    assert set(dominator) == reachable(None)
    for block in set(dominator) - {blocks[0]}:
        chain = [block]
        while dominator[chain[-1]] is not blocks[0]:
            chain.append(dominator[chain[-1]])
        assert set(chain) == {one for one in blocks[1:] if block not in reachable(one)}


def test_reachable_gives_each_item_once_and_survives_a_cycle():
    edges = {1: [2, 3], 2: [4, 1], 3: [4], 4: []}
    assert list(reachable([1, 1], edges.get)) == [1, 2, 3, 4]


def test_a_branch_into_another_region_is_invalid():
    function = "func.func @NAME() {\n cf.br ^end\n^end:\n return\n}"
    module = pyir_opt.parse(function.replace("NAME", "f") + function.replace("NAME", "g"))
    f, g = (op.body.terminator for op in module.body.ops)
    f.successors = g.successors
    with pytest.raises(pyir_opt.IRError, match="branching to block of a different region"):
        ir.verify(module)
