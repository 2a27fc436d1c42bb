"""Matches a pattern element by element, through linalg ops, and replaces what it matched.

The *root* is the op whose result is the whole expression: an elementwise op on tensors, or a scalar
op in a linalg body. A match describes one point of the root's loops, and every term has an index
that is a function of that point:

- For a tensor, the index says which element is meant.
- For a scalar in a linalg body, it says which trip of that op's loops is meant.
- A value that is the same at every point has none.

So a body's argument at the trip `i` is the element `map(i)` of its operand. The element `j` of a
parallel op's result is what its body yields at the trip `inverse(out_map)(j)`. Two terms are equal
if such steps lead to the same value at the same index, which keeps `x[i, j]` apart from `x[j, i]`.

A rule builds its replacement next to the root, from the captured values. If those are not at hand
there, the root's linalg op is first copied into a `linalg.generic` that also reads them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from pyir_opt.buffers.legality import is_dead
from pyir_opt.dialects import linalg, tensor
from pyir_opt.dialects.builders import build_dims, build_empty
from pyir_opt.dialects.folds import Number
from pyir_opt.dialects.linalg import Structured, structured
from pyir_opt.dialects.linalg.view import INDEXING, PARALLEL, indexed_shape, scalar_types
from pyir_opt.ir import AffineMap, Block, OpDef, Operation, Region, TensorType, Value, traits
from pyir_opt.ir.affine import Constant, Dim
from pyir_opt.rewrite import Miss, Outcome, Rewriter
from pyir_opt.rewrite.patterns import Match, Pattern, Term, View

_FURTHEST = 64
"""How many steps one term is followed, so that a long chain of copies takes linear time."""

_REARRANGEMENTS = (tensor.cast, tensor.collapse_shape, tensor.expand_shape, tensor.extract_slice)


def is_elementwise(defn: OpDef) -> bool:
    """Whether the op means the same on tensors as it does on each element, in a linalg body."""
    # The ops of `nn` broadcast their operands, and check them at run time.
    return bool(defn.traits & traits.ELEMENTWISE) and defn.dialect_name != "nn"


def is_structured(defn: OpDef) -> bool:
    return bool(INDEXING.by_definition[defn])


# Matching.


def match_elements(pattern: Pattern, root: Operation) -> Iterator[Match]:
    """Yields each match at this root, for a pattern whose ops are all elementwise."""
    if root.defn.name not in pattern.roots or len(root.results) != 1:
        return
    host = structured(root.parent) if root.parent else None
    if _is_dense(root.result):
        yield from pattern.matches(_whole(root.result), _Elements(root))
    elif not host or _is_shaped(root.result):
        yield from pattern.matches(Term(root.result))
    elif host.is_parallel or not host.op.defn.traits & traits.FIXED_BODY:
        # The sum in a `linalg.matmul` is left alone, since its name is worth more.
        trip = AffineMap.identity(len(host.iterators))
        yield from pattern.matches(Term(root.result, trip), _Elements(host.op))


class _Elements(View):
    def __init__(self, top: Operation) -> None:
        self.block = top.block
        """Only ops in this block are matched, so a rule never pulls work into a loop."""

    def definition(self, term: Term) -> tuple[Operation, Sequence[Term]] | None:
        value, index = term = _origin(term)
        if not (op := value.op) or not is_elementwise(op.defn):
            return None
        top = op if _is_shaped(value) else op.parent
        if index and not (top and top.block is self.block):
            return None
        return op, _operands(term)

    def number(self, term: Term) -> Number | None:
        for _ in range(_FURTHEST):
            term = _origin(term)
            if not (view := term.value.made_by(*_REARRANGEMENTS)):
                break
            # If every element is the same number, it does not matter which of them is read.
            source = view.operands[0]
            term = _whole(source) if _is_dense(source) else Term(source)
        return super().number(term)

    def unify(self, a: Term, b: Term) -> Term | None:
        if a != b and _origin(a) != _origin(b):
            return None
        return b if _needs_computing(a) else a


def _origin(term: Term) -> Term:
    """Follows a term through arguments and yields, as far as they only pass it on."""
    for _ in range(_FURTHEST):
        if not (earlier := _operand_element(term) or _yielded_scalar(term)):
            break
        term = earlier
    return term


def _operand_element(term: Term) -> Term | None:
    """For an argument of a linalg body, the element of the operand that it holds."""
    arg, trip = term
    parent = arg.argument_of.parent if arg.argument_of else None
    if not (trip and parent and (op := structured(parent))):
        return None
    map = op.maps[arg.index]
    if arg.index >= len(op.inputs) and not (op.on_tensors and map.is_permutation):
        return None  # An earlier trip may have written this element.
    if not all(isinstance(one, Dim | Constant) for one in map.results):
        return None  # The operand's extents need not be those of the loops.
    return _element(parent.operands[arg.index], map.compose(trip))


def _yielded_scalar(term: Term) -> Term | None:
    """For an element of a tensor, the scalar that it was set to."""
    result, index = term
    if not (index and result.op and _is_dense(result)):
        return None
    if result.op.defn is tensor.splat:
        return Term(result.op[tensor.SCALAR])
    op = structured(result.op)
    if not (op and op.is_parallel and (map := op.init_maps[result.index]).is_permutation):
        return None
    scalar = op.body.terminator.operands[result.index]
    return Term(scalar, map.inverse().compose(index) if scalar.block is op.body else None)


def _operands(term: Term) -> list[Term]:
    """The operands of the elementwise op that gives the term."""
    op, index = term.value.op, term.indices
    assert op
    if index and _is_shaped(term.value):
        return [_element(value, index) for value in op.operands]
    return [Term(value, index if value.block is op.block else None) for value in op.operands]


def _element(value: Value, index: AffineMap) -> Term:
    """An axis of extent 1 gets the index 0, whether it is written so or as a loop of one trip."""
    if not _is_shaped(value):
        return Term(value)
    axes = zip(index.results, indexed_shape(value.type), strict=True)
    results = tuple(Constant(0) if extent == 1 else one for one, extent in axes)
    return Term(value, AffineMap(index.dims, results))


def _whole(value: Value) -> Term:
    return _element(value, AffineMap.identity(value.type.rank))


def _is_shaped(value: Value) -> bool:
    return scalar_types[value.type] is not value.type


def _is_dense(value: Value) -> bool:
    return isinstance(value.type, TensorType) and value.type.encoding is None


def _needs_computing(term: Term) -> bool:
    """Whether the term is a scalar that a linalg body computes, and not one that it is given."""
    return bool(term.indices and term.value.op) and not _is_shaped(term.value)


# Replacing.

_Replace = Callable[..., Outcome]
"""A rule's function, which takes the root, the Rewriter, and each capture by its name."""


def replace_matches(pattern: Pattern, replace: _Replace, op: Operation, rw: Rewriter) -> Outcome:
    """Offers `replace` each match at the op, until it takes one, or does so for its whole body."""
    if host := structured(op):
        return _replace_in_copy(pattern, replace, host, rw)
    if len(op.results) != 1 or not _is_dense(op.result):
        return replace_plain_matches(pattern, replace, op, rw)
    matches = list(match_elements(pattern, op))
    return _offer(matches, replace, op, rw, lambda term: _build_tensor(rw, op, term))


def replace_plain_matches(
    pattern: Pattern, replace: _Replace, op: Operation, rw: Rewriter
) -> Outcome:
    """Like `replace_matches`, but follows only the op's own operands."""
    matches = list(pattern.matches(Term(op.result))) if len(op.results) == 1 else []
    return _offer(matches, replace, op, rw, lambda term: term.value)


def _offer(
    matches: Sequence[Match],
    replace: _Replace,
    root: Operation,
    rw: Rewriter,
    fetch: Callable[[Term], Value],
) -> Outcome:
    """Returns the first replacement, or else the first `Miss`. `fetch` gives a capture's value."""
    miss, edits = None, len(rw.edits)
    for match in matches:
        if value := _out_of_reach(match):
            miss = miss or Miss(f"{value!r} cannot be computed outside the body that it is in")
            continue
        rw.before(root)
        captures = match.captures | {name: fetch(term) for name, term in _terms(match).items()}
        outcome = replace(root, rw, **captures)
        if not (outcome is None or isinstance(outcome, Miss)):
            return outcome
        miss = miss or outcome
        if len(rw.edits) > edits:
            rw.discard(edits)
    return miss


def _matches_beyond_body(pattern: Pattern, root: Operation) -> list[Match]:
    """Leaves out the matches that the rule will find when it is tried on the root itself."""
    matches = list(match_elements(pattern, root))
    assert root.parent
    if matches and _is_shaped(root.result):
        return []
    if not matches or root.parent.defn.traits & traits.FIXED_BODY:
        return matches
    plain = [(one.ops, one.captures) for one in pattern.matches(Term(root.result))]
    return [one for one in matches if (one.ops, one.captures) not in plain]


def _terms(match: Match) -> dict[str, Term]:
    """The captures that are values, and not numbers."""
    return {name: one for name, one in match.bound.items() if isinstance(one, Term)}


class _NewBody:
    """The body and the inputs of a `linalg.generic` that is not built yet."""

    def __init__(self) -> None:
        self.block = Block()
        self.inputs: list[tuple[Value, AffineMap, Value]] = []
        """Each operand, with its map and its argument."""
        self.scalars: dict[Term, Value] = {}

    def add_input(self, value: Value, map: AffineMap) -> Value:
        arg = self.block.add_argument(scalar_types[value.type])
        arg.name = "%in"
        self.inputs.append((value, map, arg))
        self.scalars.setdefault(_element(value, map), arg)
        return arg

    def fetch(self, term: Term) -> Value:
        """Makes the term a scalar of this body. It reads a tensor, and computes a scalar again."""
        pending = [term]
        while pending:
            value, index = top = pending[-1]
            sources = _sources(top) or []
            if top in self.scalars or not index:
                self.scalars.setdefault(pending.pop(), value)
            elif _is_shaped(value):
                self.scalars[top] = self.add_input(value, index)
            elif missing := [one for one in sources if one not in self.scalars]:
                pending += missing
            elif op := value.op:
                operands = [self.scalars[one] for one in sources]
                copy = self.block.append(op.clone(dict(zip(op.operands, operands, strict=True))))
                self.scalars[top] = copy.results[value.index]
            else:
                self.scalars[top] = self.scalars[sources[0]]
        return self.scalars[term]

    def build(
        self, rw: Rewriter, inits: Sequence[tuple[Value, AffineMap, Value]], loops: Sequence[str]
    ) -> Operation:
        values, maps, args = zip(*self.inputs, *inits, strict=True)
        count = len(self.inputs)
        self.block.set_arguments(args)
        return rw.build(
            linalg.generic,
            values[:count],
            values[count:],
            types=[value.type for value in values[count:] if isinstance(value.type, TensorType)],
            attrs=linalg.generic_attrs(maps, loops, count),
            regions=[Region(self.block)],
        )


def _sources(term: Term) -> list[Term] | None:
    """The terms from which a scalar of a linalg body can be computed again, if there are any."""
    op = term.value.op
    if op and (is_elementwise(op.defn) or op.defn.traits & traits.CONSTANT):
        return _operands(term)
    return [element] if (element := _operand_element(term)) else None


def _out_of_reach(match: Match) -> Value | None:
    """A scalar that the captures need and only its own body can compute, like a `linalg.index`."""
    pending = list(_terms(match).values())
    seen = set()
    while pending:
        value, index = term = pending.pop()
        if not index or term in seen or _is_shaped(value):
            continue
        seen.add(term)
        if value.block is not match.op.block:
            if (sources := _sources(term)) is None:
                return value
            pending += sources
    return None


def _build_tensor(rw: Rewriter, root: Operation, term: Term) -> Value:
    """Returns a tensor with the root's shape, which has the term at each point."""
    shape = root.result.type.shape
    if term.value.type.shape == shape and _is_dense(term.value) and term == _whole(term.value):
        return term.value
    body = _NewBody()
    scalar = body.fetch(term)
    body.block.append(Operation(linalg.yield_, [scalar], origin=root.origin))
    like = next(filter(_is_shaped, root.operands))
    empty = build_empty(rw, TensorType(shape, scalar.type), build_dims(rw, like))
    init = (empty, AffineMap.identity(len(shape)), body.block.add_argument(scalar.type))
    return body.build(rw, [init], [PARALLEL] * len(shape)).result


def _replace_in_copy(
    pattern: Pattern, replace: _Replace, host: Structured, rw: Rewriter
) -> Outcome:
    """Applies the rule in a copy of a linalg op, and returns that copy.

    One copy serves all the matches in the body, or a long body would take quadratic time.
    """
    matches = {root: _matches_beyond_body(pattern, root) for root in host.body.ops}
    if not any(matches.values()):
        return None
    in_reach = [one for each in matches.values() for one in each if not _out_of_reach(one)]
    edits, terms = len(rw.edits), [term for one in in_reach for term in _terms(one).values()]
    generic, scalars = _copy_with(host, terms, rw)
    originals = dict(zip(reversed(generic.body.ops), reversed(host.body.ops), strict=False))
    miss, has_fired = None, False
    # Going backwards, no captured value has been replaced or erased yet.
    for op in reversed(generic.body.ops):
        if is_dead(rw.aliases, op):
            rw.erase(op)
        elif op in originals:
            outcome = _offer(matches[originals[op]], replace, op, rw, scalars.__getitem__)
            if outcome is None or isinstance(outcome, Miss):
                miss = miss or outcome
                continue
            has_fired = True
            if outcome is not op:
                rw.replace(op, [outcome] if isinstance(outcome, Value) else outcome)
    if not has_fired:
        rw.discard(edits)
        rw.before(host.op)
        return miss
    _drop_unread_inputs(rw, generic)
    return generic


def _copy_with(
    host: Structured, terms: Sequence[Term], rw: Rewriter
) -> tuple[Operation, dict[Term, Value]]:
    """Copies the op as a `linalg.generic`, and also returns each term's scalar in its body.

    The ops of the old body come last in the new one.
    """
    body, copies, count = _NewBody(), {}, len(host.inputs)
    for value, map, arg in zip(host.inputs, host.input_maps, host.body.args[:count], strict=True):
        copies[arg] = body.add_input(value, map)
    inits = []
    for value, map, arg in zip(host.inits, host.init_maps, host.body.args[count:], strict=True):
        copies[arg] = body.block.add_argument(arg.type)
        inits.append((value, map, copies[arg]))
    for arg, copy in copies.items():
        copy.name = arg.name
    scalars = {term: body.fetch(term) for term in terms if term.value.block is not host.body}
    for op in host.body.ops:
        body.block.append(op.clone(copies))
    scalars |= {term: copies[term.value] for term in terms if term not in scalars}
    return body.build(rw, inits, host.iterators), scalars


def _drop_unread_inputs(rw: Rewriter, generic: Operation) -> None:
    """The ops that made them can then go. An input stays if no other gives a loop its extent."""
    args, maps = generic.body.args, generic[linalg.INDEXING_MAPS]
    count = len(generic[linalg.INPUTS])
    kept = [i for i, arg in enumerate(args) if arg.users or i >= count]
    bounded = {None, *(loop for i in kept for loop in maps[i].positions)}
    for i in range(count):
        if not bounded.issuperset(maps[i].positions):
            bounded.update(maps[i].positions)
            kept.append(i)
    kept.sort()
    inputs = sum(i < count for i in kept)
    attrs = linalg.generic_attrs([maps[i] for i in kept], generic[linalg.ITERATOR_TYPES], inputs)
    rw.set_operands(generic, [generic.operands[i] for i in kept])
    rw.set_arguments(generic.body, [args[i] for i in kept])
    rw.set_attrs(generic, generic.attrs.updated(*attrs))
