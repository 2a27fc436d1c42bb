"""Saves programs with Paddle, and Paddle's results beside them. It needs `paddlepaddle`.

`export.py` alone remakes `saved/` from `programs.py` and `layer_edges.py`.
`export.py FOLDER NAME...` saves those programs, or whole models from `models.py`.
`NAME_dynamic` has `?` wherever the program allows one.
"""

import gzip
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import layer_edges  # noqa: F401  (it adds to the table of programs)
import models
import numpy as np
import paddle
import programs


def export(path):
    plain = path.name.removesuffix("_dynamic")
    make, dynamic = programs.ALL.get(plain) or models.ALL[plain], plain != path.name
    paddle.seed(0)
    random = np.random.default_rng(0)
    with paddle.utils.unique_name.guard():
        layer, inputs = make()
    layer.eval()
    for name, weight in layer.state_dict().items():  # zeros and ones would hide a mix-up
        if weight.ndim == 1 and weight.is_floating_point():
            shift = random.uniform(0, 0.2, weight.shape) - (0 if "variance" in name else 0.1)
            weight.set_value((weight.numpy() + shift).astype(weight.numpy().dtype))
    arrays = {name: one.array(random) for name, one in inputs.items()}
    results = paddle.utils.flatten(layer(*map(paddle.to_tensor, arrays.values())))
    specs = [one.spec(name, dynamic) for name, one in inputs.items()]
    paddle.jit.save(paddle.jit.to_static(layer, input_spec=specs, full_graph=True), str(path))

    arrays |= {weight.name: weight.numpy() for weight in layer.state_dict().values()}
    with open(f"{path}.json") as file:
        ops = json.load(file)["program"]["regions"][0]["blocks"][0]["ops"]
    args = [arrays.get(_name_of(op), np.uint8(0)) for op in ops if op["#"] in ("p", "1.data")]
    np.savez_compressed(
        f"{path}.npz",
        **{f"arg{index}": array for index, array in enumerate(args)},
        **{f"out{index}": result.numpy() for index, result in enumerate(results)},
    )


def _name_of(op):
    if op["#"] == "p":
        return op["A"][3]
    return next(attr["AT"]["D"] for attr in op["A"] if attr["N"] == "name")


def remake(saved):
    with tempfile.TemporaryDirectory() as scratch:
        for name in programs.ALL:
            for path in Path(scratch, name), Path(scratch, f"{name}_dynamic"):
                export(path)
                packed = gzip.compress(path.with_suffix(".json").read_bytes(), mtime=0)
                (saved / f"{path.name}.json.gz").write_bytes(packed)
            shutil.copy(f"{scratch}/{name}.npz", saved)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        remake(Path(__file__).parent / "saved")
    for name in sys.argv[2:]:
        export(Path(sys.argv[1], name))
    os._exit(0)  # Paddle can hang in an ordinary exit
