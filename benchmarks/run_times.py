"""Run times of models on one thread: in IREE, before and after pyir-opt, and in onnxruntime.

Beside each MODEL.mlir must be MODEL.npz, with the inputs and the right output, and there may be
MODEL.onnx. export_models.py writes them. This needs iree-base-compiler, iree-base-runtime and
onnxruntime.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import click
import iree.compiler
import iree.runtime
import numpy as np
import onnxruntime

_FOR_THIS_CPU = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-input-demote-f64-to-f32=false",
]
FLAGS = {"default": [], "tuned": ["--iree-opt-level=O2", "--iree-opt-data-tiling"]}

Arguments = dict[str, np.ndarray]
Call = Callable[[], np.ndarray]


def in_iree(path: Path, arguments: Arguments, flags: list[str]) -> Call | None:
    """None if IREE refuses the file."""
    try:
        binary = iree.compiler.compile_file(str(path), extra_args=[*_FOR_THIS_CPU, *flags])
    except iree.compiler.CompilerToolError:
        return None
    config = iree.runtime.Config("local-sync")
    module = iree.runtime.VmModule.copy_buffer(config.vm_instance, binary)
    main = iree.runtime.load_vm_module(module, config)["main"]
    on_device = [iree.runtime.asdevicearray(config.device, array) for array in arguments.values()]
    return lambda: main(*on_device).to_host()


def in_onnxruntime(path: Path, arguments: Arguments) -> Call | None:
    """None if there is no such file."""
    if not path.exists():
        return None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, arguments)[0]


def check(name: str, call: Call, expected: np.ndarray) -> None:
    """The error is a share of the largest magnitude, since many outputs are near zero."""
    error = np.abs(call().astype(float) - expected).max() / np.abs(expected).max()
    if not error <= (1e-2 if expected.dtype == np.float16 else 1e-4):
        sys.exit(f"{name} is off by {error:.1e}")


def best_times(calls: dict[str, Call], rounds: int) -> dict[str, float]:
    """The calls take turns, so that a busy spell on the machine slows them all alike."""
    best = dict.fromkeys(calls, float("inf"))
    for _ in range(rounds):
        for name, call in calls.items():
            start = time.process_time()
            call()
            best[name] = min(best[name], time.process_time() - start)
    return best


def measure(model: Path, optimized: Path, rounds: int) -> dict[str, float]:
    arguments = dict(np.load(model.with_suffix(".npz")))
    expected = arguments.pop("out0")
    found = {
        f"{which}, {name}": in_iree(path, arguments, flags)
        for name, flags in FLAGS.items()
        for which, path in (("Input", model), ("Ours", optimized))
    }
    found["onnxruntime"] = in_onnxruntime(model.with_suffix(".onnx"), arguments)
    calls = {name: call for name, call in found.items() if call}
    for name, call in calls.items():
        check(f"{model.stem} ({name})", call, expected)
    return best_times(calls, rounds)


@click.command(help=__doc__)
@click.argument("models", type=click.Path(exists=True, path_type=Path), nargs=-1, required=True)
@click.option("--pipeline", default="optimize-for-iree")
@click.option("--rounds", default=20, help="The best of this many calls counts.")
def main(models: tuple[Path, ...], pipeline: str, rounds: int) -> None:
    columns = [
        *(f"{which}, {name}" for name in FLAGS for which in ("Input", "Ours")),
        "onnxruntime",
    ]
    print(f"| Milliseconds | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for model in models:
        with tempfile.TemporaryDirectory() as folder:
            optimized = Path(folder, model.name)
            command = ["pyir-opt", f"--pass-pipeline={pipeline}", model, "-o", optimized]
            subprocess.run(command, check=True)
            times = measure(model, optimized, rounds)
        cells = [f"{1e3 * times[name]:.1f}" if name in times else "none" for name in columns]
        print(f"| {model.stem} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
