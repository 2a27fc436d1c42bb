"""Time and peak memory of pyir-opt, as multiples of mlir-opt's and of xdsl-opt's."""

import shutil
import tempfile
from pathlib import Path

import click
from measure import Command, Usage, best_of, generate

_FUSE = "--linalg-fuse-elementwise-ops"
# The best of eight pipelines tried on real models, by the number of kernels left.
_UPSTREAM_BEST = "--canonicalize --cse --linalg-generalize-named-ops " + (
    f"{_FUSE} --canonicalize --cse " * 3
)

# Our pipeline, then the nearest flags of mlir-opt and of xdsl-opt. Against a pass that a peer
# lacks stands its round trip.
CASES = {
    "round trip": ("", "", ""),
    "canonicalize": ("canonicalize", "--canonicalize", "-p canonicalize"),
    "cse": ("cse", "--cse", "-p cse"),
    "dce": ("dce", "", "-p dce"),
    "fold-matmul": ("fold-matmul", "", ""),
    "fuse": ("fuse", _FUSE, ""),
    "fuse-groups": ("fuse-groups,lower", _FUSE, ""),
    "inplace": ("inplace", "", ""),
    "optimize": ("optimize", _UPSTREAM_BEST, "-p canonicalize,cse"),
}


def ratios(ours: Usage | None, peer: Usage | None) -> str:
    if not (ours and peer):
        return "fails"
    return f"{ours.seconds / peer.seconds:.2f}x time, {ours.megabytes / peer.megabytes:.2f}x memory"


@click.command(help=__doc__)
@click.argument("file", type=click.Path(exists=True, path_type=Path), required=False)
@click.option("--layers", default=120, help="Of the transformer that stands in for FILE.")
@click.option("--rounds", default=3, help="The best of this many runs counts.")
@click.option("--only", type=click.Choice(["start-up", *CASES]), multiple=True)
@click.option("--mlir-opt", default="mlir-opt-22")
@click.option("--xdsl-opt", default="xdsl-opt")
def main(
    file: Path | None, layers: int, rounds: int, only: tuple[str, ...], mlir_opt: str, xdsl_opt: str
) -> None:
    peers = [[mlir_opt, "--mlir-disable-threading"], [xdsl_opt]]
    installed = [index for index, peer in enumerate(peers) if shutil.which(peer[0])]
    names = [f"against {Path(peers[index][0]).name}" for index in installed]
    print(
        "| " + " | ".join(["case", "pyir-opt", *names]) + " |\n" + "|---" * (len(names) + 2) + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        large, small = file or generate(folder, "transformer", layers), generate(folder, "chain", 9)
        for name, (pipeline, *flags) in ({"start-up": CASES["cse"]} | CASES).items():
            if only and name not in only:
                continue
            path = small if name == "start-up" else large
            commands: list[Command] = [["pyir-opt", f"--pass-pipeline={pipeline}", path]]
            commands += [[*peers[index], *flags[index].split(), path] for index in installed]
            ours, *others = best_of(commands, rounds)
            own = f"{ours.seconds:.2f} s, {ours.megabytes:.0f} MB" if ours else "fails"
            cells = [name, own, *(ratios(ours, other) for other in others)]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
