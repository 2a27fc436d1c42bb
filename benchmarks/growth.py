"""How much longer each job takes on ten times the input. About 10 is linear, and 100 quadratic.

The time of the same job on a tiny input is taken off both, so that start-up hides nothing.
Grouping costs more an op until a group is full, so sizes below a few hundred mislead.
"""

import tempfile
from pathlib import Path

import click
import wide
from measure import Command, best_of, generate
from writers import LEVELS

SIZES = {
    "transformer": 20,
    "chain": 1500,
    "fan_out": 1500,
    "ladder": 1500,
    "functions": 1500,
    "blocks": 1500,
    "updates": 1500,
    **dict.fromkeys(wide.GENERATORS, 500),
}
_PASSES = """
    canonicalize cse dce fold-matmul fold-weights fuse fuse-groups,lower inline inplace sccp
    strip-debuginfo symbol-dce optimize optimize-for-iree
"""
_TO_BRANCHES = (
    "one-shot-bufferize{bufferize-function-boundaries},"
    "convert-linalg-to-loops,lower-affine,convert-scf-to-cf"
)
JOBS = {
    "round trip": ["pyir-opt"],
    **{name: ["pyir-opt", f"--pass-pipeline={name}"] for name in _PASSES.split()},
    "memory": ["pyir-opt", "--pass-pipeline=loop-invariant-code-motion,affine-scalrep"],
    "layers": ["pyir-opt", "--pass-pipeline=fold-batch-norm,merge-products"],
    "layout": ["pyir-opt", "--pass-pipeline=channels-last,im2col"],
    "tile": ["pyir-opt", "--pass-pipeline=tile{sizes=3,2,4}"],
    "branches": ["pyir-opt", f"--pass-pipeline={_TO_BRANCHES}"],
    "bufferize": ["pyir-opt", "--one-shot-bufferize=bufferize-function-boundaries"],
    "arena": ["pyir-opt", "--pass-pipeline=plan-memory"],
    "packing": ["pyir-opt", "--pass-pipeline=widen-activations,pack-weights{width=2 min-kib=0}"],
    "diff": ["pyir-opt", "--pass-pipeline=cse,inplace,fuse", "--print-ir-diff"],
    "external": ["pyir-opt", "--external=pyir-opt --cse --canonicalize --renumber"],
    "interpreter": ["pyir-run"],
}


def growth(job: Command, files: list[Path], rounds: int) -> str:
    tiny, small, large = best_of([[*job, file] for file in files], rounds)
    if not (tiny and small and large):
        return "fails"
    ratio = (large.seconds - tiny.seconds) / max(small.seconds - tiny.seconds, 0.01)
    return f"{ratio:.0f}x ({large.seconds:.1f} s)"


@click.command(help=__doc__)
@click.option(
    "--shape", "shapes", type=click.Choice(list(SIZES)), multiple=True, default=list(SIZES)
)
@click.option("--job", "jobs", type=click.Choice(list(JOBS)), multiple=True, default=list(JOBS))
@click.option("--level", type=click.Choice(list(LEVELS)), default="linalg")
@click.option("--rounds", default=2, help="The best of this many runs counts.")
def main(shapes: tuple[str, ...], jobs: tuple[str, ...], level: str, rounds: int) -> None:
    print(f"| job | {' | '.join(shapes)} |\n{'|---' * (len(shapes) + 1)}|")
    with tempfile.TemporaryDirectory() as folder:
        inputs = [
            [generate(folder, shape, size, level) for size in (1, SIZES[shape], 10 * SIZES[shape])]
            for shape in shapes
        ]
        for job in jobs:
            cells = [growth(JOBS[job], files, rounds) for files in inputs]
            print(f"| {job} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
