"""Gives every value and block a unique name in its scope, renaming as few as possible.

Names are stored in the IR, so a value keeps its name from pass to pass and diffs stay small.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pyir_opt.ir.operation import Operation, Region, Value
from pyir_opt.ir.verifier import may_use_before_definition


def uniquify_names(root: Operation, taken: set[str] | None = None) -> set[str]:
    """Names each unnamed value, and renames each one that clashes with a value in scope.

    A new name avoids those that are `taken`, by default all that are under the root, so that it
    forces no other renaming. After a pass they are the names of its input: in a diff, a new value
    with the name of one that the pass erased would read as an edit of it.

    Returns the names that are now under the root, which saves the next pass a walk.
    """
    namer = _Namer(root, taken)
    for region in root.regions:
        namer.name_region(region)
    namer.name_results(root, [])
    return namer.given | namer.visible


def renamer(scope: Operation) -> Callable[[Region], None]:
    """Returns a function that renames the values of a new region which clash with the scope's.

    Otherwise a new value would keep its name if it came first, and the user's would lose it.
    """
    namer = _Namer(scope, names_under(scope))
    namer.visible = names_under(scope)
    return namer.name_region


def fresh_names(taken: set[str], scope: Operation) -> Callable[[str], str]:
    """Returns a function that makes a name like the given one, which is not among those taken."""
    return _Namer(scope, taken).fresh


class _Namer:
    def __init__(self, root: Operation, taken: set[str] | None) -> None:
        self.root, self.taken = root, taken
        self.visible: set[str] = set()
        """The names in scope. At its end, a region frees the ones that it has `claimed`."""
        self.given: set[str] = set()
        """The names in the regions that have ended."""
        self.suffixes: dict[str, int] = {}
        """For each stem, the next number to try after it."""

    def name_region(self, region: Region) -> None:
        claimed: list[str] = []
        visible, blocks = self.visible, region.blocks
        # Where a use may come first, an inner name must also differ from the outer ones after it.
        in_order = len(blocks) == 1 and not may_use_before_definition(region)
        postponed: list[Region] = []
        for block in blocks:
            for arg in block.args:
                name = arg.name
                if name and name not in visible and "#" not in name:  # as nearly all are
                    visible.add(name)
                    claimed.append(name)
                else:
                    arg.name = self._claim(name or "%arg", claimed)
            op = block.first
            while op:
                for inner in op.regions:
                    if in_order:
                        self.name_region(inner)
                    else:
                        postponed.append(inner)
                name = op.results[0].name if len(op.results) == 1 else ""
                if name and name not in visible and "#" not in name:
                    visible.add(name)
                    claimed.append(name)
                elif op.results:
                    self.name_results(op, claimed)
                op = op.next
        for inner in postponed:
            self.name_region(inner)
        visible.difference_update(claimed)
        self.given.update(claimed)
        if len(blocks) != 1 or not blocks[0].name:
            _name_blocks(region)

    def name_results(self, op: Operation, claimed: list[str]) -> None:
        if len(op.results) == 1:  # as nearly all have
            op.result.name = self._claim(op.result.name, claimed)
            return
        for group in result_groups(op):
            name_group(group, self._claim(group[0].name, claimed))

    def _claim(self, name: str, claimed: list[str]) -> str:
        if "#" in name:
            name = name.partition("#")[0]
        if not name or name in self.visible:
            name = self.fresh(name)
        self.visible.add(name)
        claimed.append(name)
        return name

    def fresh(self, hint: str) -> str:
        if self.taken is None:
            self.taken = names_under(self.root)
        numbered = not hint or hint[1].isdigit()
        stem = "%" if numbered else "%arg" if hint == "%arg" else f"{_without_suffix(hint)}_"
        suffix = self.suffixes.get(stem, 0)
        while (name := f"{stem}{suffix}") in self.taken or name in self.visible:
            suffix += 1
        self.suffixes[stem] = suffix + 1
        return name


def _without_suffix(name: str) -> str:
    stem, _, suffix = name.rpartition("_")
    return stem if suffix.isdigit() and len(stem) > 1 else name


def result_groups(op: Operation) -> list[Sequence[Value]]:
    """Divides the results into those that share a name, as the last two do in `%a, %b:2`.

    Their names are `%b#0`, `%b#1` and so on. If no result has a name, they form one group.
    """
    if not any(result.name for result in op.results):
        return [op.results] if op.results else []
    groups: list[list[Value]] = []
    for result in op.results:
        first = groups[-1][0].name if groups else ""
        if first.endswith("#0") and result.name == f"{first[:-1]}{len(groups[-1])}":
            groups[-1].append(result)
        else:
            groups.append([result])
    return [*groups]


def name_group(results: Sequence[Value], stem: str) -> None:
    for number, result in enumerate(results):
        result.name = f"{stem}#{number}" if len(results) > 1 else stem


def names_under(root: Operation) -> set[str]:
    names = set()
    for op in root.walk():
        for result in op.results:
            names.add(result.name)
        for region in op.regions:
            for block in region.blocks:
                names.update([arg.name for arg in block.args])
    return names.union([name.partition("#")[0] for name in names if "#" in name])


def _name_blocks(region: Region) -> None:
    given, seen, number = {block.name for block in region.blocks}, set(), 0
    for block in region.blocks:
        if not block.name or block.name in seen:
            while f"^bb{number}" in given:
                number += 1
            block.name = f"^bb{number}"
            number += 1
        seen.add(block.name)
