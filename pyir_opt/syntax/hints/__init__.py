"""Says what to write instead, when the input has an unknown op or a common slip.

A hint is followed without much thought, so none is better than one that names an op with another
meaning. This package is imported only after an error.

| File | Holds |
|---|---|
| `names.py` | The search for the op that an unknown name stands for |
| `renamed.py` | The ops of older MLIR |
| `frameworks.py` | Paddle's and PyTorch's names for the `nn` ops |
| `foreign.py` | The tools that read the dialects which we do not |
| `slips.py` | The syntax of older MLIR, and habits from other languages |
"""

from pyir_opt.syntax.hints.foreign import way_out
from pyir_opt.syntax.hints.names import op_hint
from pyir_opt.syntax.hints.slips import add_slip_hint

__all__ = ["add_slip_hint", "op_hint", "way_out"]
