"""The attributes that a converter may leave unread.

Any other unread attribute might change what the op computes, so it is refused. The names and the
defaults come from Paddle's `ops.yaml`. An entry for an op also covers its in-place variant.
"""

from __future__ import annotations

from collections.abc import Container

from pyir_opt.importers.paddle.document import Node
from pyir_opt.ir import require

_HARMLESS_ON_ANY_OP = {
    # These say where an op came from, and where it runs.
    *("struct_name", "op_callstack", "origin_id"),
    *("op_dist_attr", "op_role", "chunk_id", "place"),
    # These concern training and saving.
    *("stop_gradient", "persistable"),
}

_HARMLESS = {
    # The type of the result says the same.
    "create_array": {"dtype"},
    "full": {"dtype"},
    "full_like": {"dtype"},
    "sequence_mask": {"out_dtype"},
    "slice": {"infer_flags"},
    "sum": {"dtype"},
    # These matter only in training.
    "batch_norm": {"momentum"},
    "embedding": {"sparse"},
    "p_norm": {"epsilon"},
    "sync_batch_norm": {"momentum"},
    # These matter only with a setting that is refused: a fixed seed, a reduction, or a volume.
    "dropout": {"seed"},
    "put_along_axis": {"include_self"},
    "bilinear_interp": {"out_d"},
    "nearest_interp": {"out_d"},
    # The weights give the sizes, and the seed is for dropout in training, which is refused.
    "rnn": {"input_size", "hidden_size", "seed"},
    # The result is always stable and sorted, which is right whatever these ask for.
    "argsort": {"stable"},
    "cross_entropy_with_softmax": {"numeric_stable_mode"},
    "topk": {"sorted"},
    # These only affect a message.
    "assert": {"summarize"},
    "print": {
        *("first_n", "message", "summarize", "print_phase", "is_forward"),
        *(f"print_tensor_{part}" for part in ("name", "type", "shape", "layout", "lod")),
    },
}

_DEFAULTS = {("uniform", "seed"): 0}
"""These do change the result, so they must have Paddle's default."""


def refuse_unread(node: Node, read: Container[str]) -> None:
    op = node.name.removesuffix("_")
    for name, value in node.attrs.items():
        if name in read or name in _HARMLESS_ON_ANY_OP or name in _HARMLESS.get(op, ()):
            continue
        require((op, name) in _DEFAULTS, f"has the attribute '{name}', which is not supported")
        default = _DEFAULTS[op, name]
        require(value == default, f"is supported only with {default} for its attribute '{name}'")
