"""The one custom syntax of all `nn` ops: arguments as in a call, then the result types."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyir_opt.dialects.nn.settings import DYNAMIC, FLAG, KEEP, SHAPE, SIZES, Setting
from pyir_opt.dialects.nn.spellings import (
    could_be_setting,
    is_missing_setting,
    mistyped_keyword,
    respelt_keyword,
)
from pyir_opt.ir import (
    DictAttr,
    FloatType,
    Invalid,
    Memo,
    NamedAttr,
    OpDef,
    Operation,
    Type,
    did_you_mean,
    require,
)
from pyir_opt.ir.groups import OperandGroup
from pyir_opt.syntax import Draft, Form, Name, Printer

Written = Name | str | list[Name | str] | None
"""What follows a keyword's `=`; None for a bare flag."""


def settings_of(defn: OpDef) -> list[Setting[Any]]:
    return [key for key in defn.keys.values() if isinstance(key, Setting)]


class CallLike(Form):
    """Operands come in this order: positional ones, those after a keyword, then those in lists."""

    rule = '[list{nn_argument}] [dict] ":" types'
    subrules = (
        "?nn_argument: VALUE | nn_keyword",
        'nn_keyword: IDENTIFIER ["=" nn_setting]',
        "?nn_setting: VALUE | NN_ATOM | nn_list",
        'nn_list: "[" ((VALUE | NN_ATOM) ("," (VALUE | NN_ATOM))*)? "]"',
        "NN_ATOM: /[-+.A-Za-z0-9_]+/",
    )

    def __init__(self, operands: Sequence[OperandGroup]) -> None:
        self.roles = [group.name for group in operands if group.arity == "optional"]
        """The keywords of the optional operands."""
        self._templates = Memo(_template)

    def read(
        self, op: Draft, arguments: list[Any] | None, attrs: DictAttr | None, types: list[Type]
    ) -> None:
        positional = [one for one in arguments or () if isinstance(one, Name)]
        keywords = self._keywords(op.defn, (arguments or [])[len(positional) :])
        self._use_operands(op, positional, keywords)
        op.add_attrs(attrs)
        op.types = types
        if op.defn.keys.get(SHAPE.name) is SHAPE and SHAPE.name not in op.attrs.by_name:
            require(types[0].static or "shape" in keywords, "needs 'shape', as its type has a '?'")
            op.set(SHAPE(tuple(extent or 0 for extent in types[0].shape)))
        for setting in settings_of(op.defn):
            if setting.name in keywords:
                in_braces = attrs and setting.name in attrs.by_name
                require(not in_braces, f"has '{setting.name}' twice")
                op.set(_read_setting(setting, keywords[setting.name]))
                if isinstance(listed := keywords[setting.name], list):
                    op.operands += [(one, None) for one in listed if isinstance(one, Name)]

    def check_undeclared(self, defn: OpDef, attrs: DictAttr) -> None:
        """Refuses an attribute that was meant as a setting, since nothing would read it."""
        known = self._known_keywords(defn)
        for name, value in attrs.entries:
            if name in defn.keys or "." in name:  # A name with a dot is another dialect's.
                continue
            require(name not in self.roles, f"takes '{name}' as an operand, not as an attribute")
            if is_missing_setting(defn.plain.name, name):
                raise Invalid(f"has no setting '{name}', and would ignore it")
            meant = respelt_keyword(name, known)
            if not meant and could_be_setting(value):
                # If the op gives a keyword, a name that only resembles it is something else.
                unset = [one.name for one in settings_of(defn) if not _is_given(one, attrs)]
                meant = mistyped_keyword(name, unset)
            require(not meant, f"has no setting '{name}'; did you mean '{meant}'?")

    def _known_keywords(self, defn: OpDef) -> list[str]:
        return [*self.roles, *(setting.name for setting in settings_of(defn))]

    def _keywords(self, defn: OpDef, arguments: list[Any]) -> dict[str, Written]:
        known = self._known_keywords(defn)
        keywords: dict[str, Written] = {}
        for argument in arguments:
            require(not isinstance(argument, Name), "has a positional operand after a keyword")
            name, written = argument
            if name not in known:
                hint = did_you_mean(respelt_keyword(name, known) or name, known)
                raise Invalid(f"has no keyword '{name}'{hint}")
            require(name not in keywords, f"has '{name}' twice")
            keywords[name] = written
        return keywords

    def _use_operands(
        self, op: Draft, positional: list[Name], keywords: dict[str, Written]
    ) -> None:
        """Takes the optional operands out of `keywords`."""
        wanted = _positional_count(op.defn, len(positional))
        require(wanted == len(positional), f"expected {wanted} operands, but got {len(positional)}")
        groups = [[name] for name in positional]
        for role in self.roles:
            value = keywords.get(role)
            groups.append([value] if isinstance(value, Name) else [])
            if isinstance(value, Name):
                del keywords[role]
            require(role in op.defn.keys or role not in keywords, f"expected a value for '{role}'")
        op.operands = [(name, None) for group in groups for name in group]
        op.group_sizes = [len(group) for group in groups]

    def write(self, op: Operation, p: Printer) -> str | None:
        template = self._templates[op.defn, op.attrs, op.results[0].type]
        if template is None:
            return None
        count = _positional_count(op.defn, len(op.operands))
        arguments = [value.name for value in op.operands[:count]]
        if self.roles:
            optional = zip(self.roles, op.operand_groups()[count:], strict=True)
            arguments += [f"{role} = {group[0].name}" for role, group in optional if group]
        if template:
            arguments.append(template.format(*[value.name for value in op.operands[count:]]))
        listed = f" {', '.join(arguments)}" if arguments else ""
        return f"{listed}{p.attrs(op, *op.defn.keys.values())} : {p.types(op.results)}"


def _positional_count(defn: OpDef, given: int) -> int:
    """An op either takes a fixed number, or a list of tensors and nothing else."""
    fixed = sum(group.arity == "one" for group in defn.operands)
    return fixed if fixed or SHAPE in defn.keys.values() else given


def _is_given(setting: Setting[Any], attrs: DictAttr) -> bool:
    """Whether the setting is there, with another value than its default."""
    attr = attrs.by_name.get(setting.name)
    return attr is not None and not (setting.stores_default and attr is setting(setting.default)[1])


def _read_setting(setting: Setting[Any], written: Written) -> NamedAttr:
    notation = setting.notation
    if written is None and notation is FLAG:
        return setting(True)
    try:
        if notation.is_list and isinstance(written, list):
            if notation is SIZES or not any(isinstance(one, Name) for one in written):
                items = (
                    DYNAMIC if isinstance(one, Name) else notation.read(one) for one in written
                )
                return setting(tuple(items))
        elif isinstance(written, str) and not notation.is_list:
            return setting(notation.read(written))
    except ValueError:
        pass
    raise Invalid(f"expected {notation.expected} for '{setting.name}'")


def _template(request: tuple[OpDef, DictAttr, Type]) -> str | None:
    """The settings, with `{}` for each size operand; None if they would not read back the same."""
    defn, attrs, result = request
    parts = []
    for setting in settings_of(defn):
        if not _is_given(setting, attrs):
            continue
        value = setting.values[attrs]
        if setting is SHAPE and value == result.shape:
            continue
        if setting.notation is FLAG:
            parts.append(setting.name)
            continue
        items = value if setting.notation.is_list else [value]
        atoms = [_spell(item, setting, result.element) for item in items]
        if not _reads_back(setting, atoms, attrs):
            return None
        text = f"[{', '.join(atoms)}]" if setting.notation.is_list else atoms[0]
        parts.append(f"{setting.name} = {text}")
    return ", ".join(parts)


def _spell(value: Any, setting: Setting[Any], element: Type) -> str:
    if setting.notation is SIZES and value in (DYNAMIC, KEEP):
        return "{}" if value == DYNAMIC else "keep"
    return str(value) if isinstance(element, FloatType) else str(value).removesuffix(".0")


def _reads_back(setting: Setting[Any], atoms: list[str], attrs: DictAttr) -> bool:
    listed: list[Name | str] = [Name(0, 0) if atom == "{}" else atom for atom in atoms]
    try:
        _, attr = _read_setting(setting, listed if setting.notation.is_list else atoms[0])
    except Invalid:
        return False
    return attr is attrs.by_name[setting.name]
