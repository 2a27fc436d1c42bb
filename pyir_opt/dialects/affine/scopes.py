"""Which values an affine op may take as its dimensions and symbols.

The *scope* of an op is the body of the function around it. Within a scope, an `index` is

- a *symbol* if it never changes there: it is defined at the top level of the scope or outside it,
  a pure op computes it from other symbols, or it is an extent that is known to be one;
- a *dimension* if it is a symbol, the counter of an affine loop, or an affine function of
  dimensions.

The exact rules are those of MLIR, since it must accept what we print. Nothing is known of an
unknown op, so it is given the benefit of the doubt: it may be a scope, and it may be pure.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from pyir_opt.ir import (
    INDEX,
    NO_EFFECT,
    Block,
    Interface,
    IRError,
    Memo,
    OpDef,
    Operation,
    Value,
    effect_of,
    integer_of,
    op_error,
    traits,
)
from pyir_opt.ir.keys import MAP

_OPENS_SCOPE = traits.ISOLATED | traits.UNKNOWN

_AFFINE_LOOPS = ("affine.for", "affine.parallel")
_AFFINE_FUNCTIONS = ("affine.apply", "affine.linearize_index", "affine.delinearize_index")
_PURE_WITH_REGIONS = (*_AFFINE_LOOPS, "affine.if", "scf.for")
_DIVISIONS = ("arith.divsi", "arith.divui", "arith.ceildivsi", "arith.ceildivui")
"""To MLIR these are pure only if the divisor is a harmless constant."""
_NEVER_PURE = ("index.div", "index.ceildiv", "index.floordiv", "index.rem")
_SIZES_GROUP = {"memref.alloc": 0, "memref.view": 2, "memref.subview": 2}
"""The ops whose extents MLIR follows, each with the group of operands that has its sizes."""


class Role(IntEnum):
    """The most that a value may be used as. Each role includes those before it."""

    NEITHER = 0
    DIMENSION = 1
    SYMBOL = 2


class Demand(NamedTuple):
    """Some operands of an op, the role that they must have, and the message if one does not."""

    values: Sequence[Value]
    role: Role
    message: str


DemandRule = Callable[[Operation], Iterable[Demand]]
DEMANDS: Interface[DemandRule] = Interface()


def dims_and_symbols(operands: Sequence[Value], dims: int) -> list[Demand]:
    """The demands of a map or a set with this many dimensions."""
    return [
        Demand(operands[:dims], Role.DIMENSION, "operand cannot be used as a dimension id"),
        Demand(operands[dims:], Role.SYMBOL, "operand cannot be used as a symbol"),
    ]


def is_top_level(value: Value) -> bool:
    """Whether it is defined directly in a scope, and so never changes there."""
    owner = value.block and value.block.parent
    return bool(owner and owner.defn.traits & _OPENS_SCOPE)


class Roles:
    """Finds the role of each value once, and remembers it.

    With `certain`, unknown ops get no benefit of the doubt. A rewrite that gives an operand a
    greater role must ask in that way.
    """

    def __init__(self, *, certain: bool = False) -> None:
        self._certain = certain
        self._scopes: Memo[Block, Operation | None] = Memo(self._find_scope)
        self._found: dict[Value, Role] = {}
        """The roles of values within their own scopes."""

    def of(self, value: Value, user: Operation) -> Role:
        """Returns the value's role in the scope of an op that uses it."""
        assert user.block
        scope = self._scopes[user.block]
        # A chain of operands may be as long as the program, so this keeps its own stack.
        pending = [(value, False)]
        while pending:
            current, has_inputs = pending.pop()
            if has_inputs:
                self._found[current] = self._derive(current, scope)
            elif self._known(current, scope) is None:
                self._found[current] = Role.NEITHER  # This ends a cycle in unreachable code.
                pending.append((current, True))
                pending += [(source, False) for source in _inputs_of(current)]
        return self._known(value, scope) or Role.NEITHER

    def _find_scope(self, block: Block) -> Operation | None:
        parent = block.parent
        opens_scope = traits.ISOLATED if self._certain else _OPENS_SCOPE
        if parent is None or parent.block is None or parent.defn.traits & opens_scope:
            return parent
        return self._scopes[parent.block]

    def _known(self, value: Value, scope: Operation | None) -> Role | None:
        """Returns the role if that takes no look at other values."""
        if value.type is not INDEX or (block := value.block) is None:
            return Role.NEITHER
        if block.parent is scope or self._scopes[block] is not scope:
            return Role.SYMBOL
        if value.op is None:
            is_counter = block.parent and block.parent.name in _AFFINE_LOOPS
            is_carried = value.index and block.parent and block.parent.name == "affine.for"
            return Role.DIMENSION if is_counter and not is_carried else Role.NEITHER
        return self._found.get(value)

    def _derive(self, result: Value, scope: Operation | None) -> Role:
        """Returns the role of an op's result, once the roles of its inputs are known."""
        op = result.op
        assert op
        if self._certain and op.defn.traits & traits.UNKNOWN:
            return Role.NEITHER
        roles = (self._known(value, scope) or Role.NEITHER for value in _inputs_of(result))
        least = min(roles, default=Role.SYMBOL)
        if least is Role.SYMBOL and (_is_extent(op) or _is_pure(op)):
            return Role.SYMBOL
        return least if op.name in _AFFINE_FUNCTIONS else Role.NEITHER


def _inputs_of(result: Value) -> Sequence[Value]:
    """Returns the values on whose roles the role of a result depends."""
    op = result.op
    assert op
    return _sizes_behind(op) if _is_extent(op) else op.operands


def _is_extent(op: Operation) -> bool:
    return op.name in ("memref.dim", "tensor.dim")


def _sizes_behind(dim: Operation) -> Sequence[Value]:
    """Returns the values that must be symbols for an extent to be one.

    If no size is known, that is the shaped value itself, which is never a symbol.
    """
    shaped, axis = dim.operands[0], integer_of(dim.operands[1])
    if is_top_level(shaped):
        return []
    while (cast := shaped.made_by("memref.cast")) and cast.operands[0].type.ranked:
        shaped = cast.operands[0]
    maker, shape = shaped.made_by(*_SIZES_GROUP), shaped.type.shape
    if maker is None or axis is None or axis not in range(len(shape)):
        return [shaped]
    if shape[axis] is not None:
        return []
    return [maker.operand_groups()[_SIZES_GROUP[maker.name]][shape[:axis].count(None)]]


def _is_pure(op: Operation) -> bool:
    if op.defn.traits & traits.UNKNOWN:
        return True
    if op.name in _DIVISIONS:
        return integer_of(op.operands[1]) not in (None, 0, -1 if op.name.endswith("si") else 0)
    if op.name.startswith(_NEVER_PURE) or (op.regions and op.name not in _PURE_WITH_REGIONS):
        return False
    return effect_of(op) == NO_EFFECT


def misused_symbols(apply: Operation, roles: Roles) -> list[Value]:
    """Returns the loop counters and the like that an `affine.apply` takes as symbols.

    That is all that this op forbids: it may take a value that has no role at all.
    """
    symbols = apply.operands[apply[MAP].dims :]
    return [value for value in symbols if roles.of(value, apply) is Role.DIMENSION]


def check_roles(root: Operation) -> None:
    """Raises `IRError` at the first affine op with an operand that lacks the role it needs.

    An edit can change the role of a value far away, so this checks the whole module.
    """
    roles = Roles()
    for op in root.walk():
        if op.name == "affine.apply" and misused_symbols(op, roles):
            raise IRError("dimensional operand cannot be used as a symbol", op.origin)
        demands = DEMANDS.of(op)
        for values, role, message in demands(op) if demands else ():
            if any(roles.of(value, op) < role for value in values):
                raise op_error(op, message)


def demands_roles(*defns: OpDef) -> Callable[[DemandRule], DemandRule]:
    """Returns a decorator for the function that says which roles these ops' operands need."""
    for defn in defns:
        defn.module_check = check_roles
    return DEMANDS.on(*defns)
