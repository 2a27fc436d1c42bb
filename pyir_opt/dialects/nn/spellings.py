"""Recognises a name that was meant as a setting of an `nn` op, but is not its keyword.

An op may carry any attribute in braces. If `{dim = 0}` on a softmax passed as one of those, the op
would silently compute along its default axis.
"""

from __future__ import annotations

from collections.abc import Collection

from pyir_opt.ir import Attribute, DictAttr, StringAttr, SymbolRefAttr
from pyir_opt.ir.diagnostics import is_one_slip

_OTHER_SPELLINGS = {
    "trans_a": ("transpose_x", "trans_x", "transpose_a"),
    "trans_b": ("transpose_y", "trans_y", "transpose_b"),
    "trans_out": ("transpose_out",),
    "alpha": ("scale",),
    "scale": ("factor", "alpha"),
    "slope": ("negative_slope", "alpha"),
    "offset": ("beta",),
    "min": ("low", "min_val", "from"),
    "max": ("high", "max_val", "to"),
    "value": ("fill_value", "pad_value"),
    "p": ("dropout_prob", "prob", "rate"),
    "shape": ("size", "sizes"),
    "perm": ("dims", "axes", "axis", "permutation", "dim0", "dim1"),
    "axis": ("dim", "dims", "begin_norm_axis", "normalized_shape", "data_format", "data_layout"),
    "axes": ("dim", "dims", "dimensions"),
    "keepdim": ("keepdims",),
    "start_axis": ("start_dim",),
    "stop_axis": ("end_dim", "end_axis"),
    "ends": ("stop", "stops"),
    "steps": ("stride", "strides"),
    "sections": ("num", "num_or_sections", "split_size", "split_size_or_sections", "chunks"),
    "diagonal": ("offset", "k"),
    "padding_idx": ("padding_index",),
    "before": ("pad", "padding"),
    "epsilon": ("eps",),
    "dilations": ("dilation",),
    "padding": ("pad", "pads", "padding_algorithm"),
    "kind": ("pooling_type",),
    "kernel": ("kernel_size", "ksize", "global_pooling"),
    "exclusive": ("count_include_pad",),
    "size": ("output_size", "kernel_size", "ksize"),
    "weight": ("scale", "gamma"),
}
"""For each keyword, the names under which Paddle, PyTorch and NumPy give the same information."""

_LAYOUT = ("data_format", "data_layout")
_MISSING_SETTINGS = {
    "nn.add": ("alpha",),
    "nn.sub": ("alpha",),
    "nn.div": ("rounding_mode",),
    "nn.round": ("decimals",),
    "nn.scale": ("bias_after_scale",),
    "nn.softplus": ("beta", "threshold"),
    "nn.pad": ("mode",),
    "nn.arange": ("start", "end", "step"),
    "nn.dropout": ("training", "is_test", "mode", "dropout_implementation"),
    "nn.batch_norm": ("training", "is_test"),
    "nn.conv2d": (*_LAYOUT, "padding_mode"),
    "nn.pool2d": (*_LAYOUT, "dilation", "dilations", "divisor_override", "adaptive"),
    "nn.adaptive_pool2d": _LAYOUT,
}
"""Settings that change the result of the same op in Paddle or PyTorch, and that ours lacks."""

_SHORTEST_KEYWORD, _SHORTEST_OTHER_SPELLING = 4, 6
"""Shorter words are one slip away from too many unrelated names, as `pads` is from `pass`."""


def could_be_setting(value: Attribute) -> bool:
    """These are taken for labels: `scope = "encoder"` is not a mistyped `slope`."""
    return not isinstance(value, StringAttr | DictAttr | SymbolRefAttr)


def is_missing_setting(op_name: str, name: str) -> bool:
    return name in _MISSING_SETTINGS.get(op_name, ())


def respelt_keyword(name: str, keywords: Collection[str]) -> str | None:
    """The keyword that `name` is another spelling of, whatever its case and underscores."""
    matches = (keyword for word, keyword in _spellings(keywords) if word == _letters(name))
    return next(matches, None)


def mistyped_keyword(name: str, keywords: Collection[str]) -> str | None:
    """The keyword that has a spelling one slip of the fingers away from `name`."""
    for word, keyword in _spellings(keywords):
        shortest = _SHORTEST_KEYWORD if word == _letters(keyword) else _SHORTEST_OTHER_SPELLING
        if len(word) >= shortest and is_one_slip(word, _letters(name)):
            return keyword
    return None


def _spellings(keywords: Collection[str]) -> list[tuple[str, str]]:
    """Each spelling with its keyword. The keywords themselves come first."""
    own = [(keyword, keyword) for keyword in keywords]
    others = [(word, keyword) for keyword in keywords for word in _OTHER_SPELLINGS.get(keyword, ())]
    return [(_letters(word), keyword) for word, keyword in own + others]


def _letters(name: str) -> str:
    return name.lower().replace("_", "")
