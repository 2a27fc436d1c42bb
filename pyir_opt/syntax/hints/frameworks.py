"""What to write in the `nn` dialect for a function of Paddle, PyTorch or NumPy."""

PREFIXES = ("nn", "pd_op", "paddle", "torch", "aten", "F")

_SYNONYMS = {
    "acos": "arccos",
    "add": "elementwise_add",
    "and": "bitwise_and",
    "asin": "arcsin",
    "atan": "arctan",
    "abs": "absolute",
    "batch_norm": "batch_norm1d batch_norm2d batch_norm3d",
    "broadcast_to": "broadcast expand",
    "cast": "astype to",
    "clip": "clamp clamp_max clamp_min",
    "concat": "cat concatenate",
    "equal": "eq",
    "full": "fill_constant",
    "gather": "index_select",
    "greater": "greater_than gt",
    "greater_equal": "ge",
    "identity": "assign clone contiguous detach",
    "less": "less_than lt",
    "less_equal": "le",
    "matmul": "bmm matmul_v2 mm",
    "maximum": "elementwise_max",
    "minimum": "elementwise_min",
    "mod": "floor_mod remainder",
    "mul": "elementwise_mul multiply",
    "neg": "negative",
    "not": "bitwise_not",
    "not_equal": "ne",
    "or": "bitwise_or",
    "pow": "elementwise_pow power",
    "reduce_max": "amax",
    "reduce_mean": "mean",
    "reduce_min": "amin",
    "reduce_prod": "prod",
    "reduce_sum": "sum",
    "reshape": "view",
    "sigmoid": "expit logistic",
    "silu": "swish",
    "sub": "elementwise_sub subtract",
    "transpose": "permute",
    "uniform": "rand",
    "unsqueeze": "expand_dims",
    "xor": "bitwise_xor",
}

_POOL = "'nn.pool2d' with 'kind = {}' and 'strides', which are 1 by default"
_DIVISION = "'nn.div', which on integers rounds toward zero"
_RECIPES = {
    "adaptive_avg_pool2d": "'nn.adaptive_pool2d' with 'kind = avg'",
    "adaptive_max_pool2d": "'nn.adaptive_pool2d' with 'kind = max'",
    "addmm": "'nn.matmul', then 'nn.add'",
    "avg_pool2d": _POOL.format("avg"),
    "chunk": "'nn.split'",
    "constant": "'arith.constant' or 'nn.full'",
    "conv": "'nn.conv2d', if it has two spatial axes",
    "depthwise_conv2d": "'nn.conv2d' with as many 'groups' as input channels",
    "div": _DIVISION,
    "divide": _DIVISION,
    "embedding": "'nn.embedding %ids, %table'",
    "floor_divide": "'nn.floor_div', which rounds down, not toward zero",
    "fmax": "'arith.maxnumf', which also ignores a NaN",
    "fmin": "'arith.minnumf', which also ignores a NaN",
    "fmod": "'arith.remf' or 'arith.remsi', which also have the dividend's sign",
    "hardtanh": "'nn.clip' with 'min' and 'max'",
    "linear": "'nn.matmul', with 'trans_b' for a weight of PyTorch's, then 'nn.add' for the bias",
    "logical_and": "'nn.and' on tensors of i1",
    "logical_not": "'nn.not' on a tensor of i1",
    "logical_or": "'nn.or' on tensors of i1",
    "logical_xor": "'nn.xor' on tensors of i1",
    "masked_fill": "'nn.where'",
    "max": "'nn.maximum' for two tensors, or 'nn.reduce_max' along axes",
    "max_pool2d": _POOL.format("max"),
    "min": "'nn.minimum' for two tensors, or 'nn.reduce_min' along axes",
    "narrow": "'nn.slice'",
    "ones": "'nn.full value = 1'",
    "strided_slice": "'nn.slice' with 'steps'",
    "true_divide": "'nn.div' on floats",
    "zeros": "'nn.full value = 0'",
}

EQUIVALENTS = _RECIPES | {
    name: f"'nn.{op}'" for op, names in _SYNONYMS.items() for name in names.split()
}

FALSE_FRIENDS = {
    "aten": ("equal", "gather"),
    "torch": ("constant", "equal", "gather"),
    "pd_op": ("broadcast",),
}
"""By prefix, the functions that compute something else than the name does in the tables above."""

LOOKALIKES = {"cond", "cot", "glu", "logit", "sign", "sort", "sqr", "std", "svd", "tile", "var"}
"""Functions that have no op here. Each is spelt as meant, however close it is to an op's name."""
