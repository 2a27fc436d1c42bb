"""Exports pretrained models for run_times.py, into a folder outside the repository.

Each becomes NAME.mlir (torch-mlir's linalg), NAME.onnx, and NAME.npz with its inputs and PyTorch's
output. This needs torch, torch-mlir, transformers and onnx, and downloads the weights.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch
import transformers
from torch_mlir import fx
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

MINILM = "sentence-transformers/all-MiniLM-L6-v2"

Inputs = dict[str, torch.Tensor]


def tokens(batch: int, length: int) -> Inputs:
    ids = torch.randint(1000, 20000, (batch, length))
    mask = torch.ones_like(ids)
    mask[-1, -3:] = 0  # The exporter could drop a mask that hides nothing.
    return {"input_ids": ids, "attention_mask": mask}


def image() -> Inputs:
    return {"pixel_values": torch.randn(1, 3, 224, 224)}


class Model(NamedTuple):
    load: Callable[[], torch.nn.Module]
    inputs: Callable[[], Inputs]
    is_dynamic: bool = False


def pretrained(kind: Any, name: str, **settings: object) -> Callable[[], torch.nn.Module]:
    return lambda: kind.from_pretrained(name, attn_implementation="eager", **settings)


MODELS = {
    "minilm": Model(pretrained(transformers.AutoModel, MINILM), lambda: tokens(1, 128)),
    "minilm_dynamic": Model(
        pretrained(transformers.AutoModel, MINILM), lambda: tokens(2, 64), is_dynamic=True
    ),
    "distilgpt2_f16": Model(
        pretrained(
            transformers.AutoModelForCausalLM,
            "distilbert/distilgpt2",
            dtype=torch.float16,
            use_cache=False,
        ),
        lambda: tokens(1, 64),
    ),
    "resnet50": Model(
        pretrained(transformers.AutoModelForImageClassification, "microsoft/resnet-50"), image
    ),
}


class FirstOutput(torch.nn.Module):
    """Takes a model's inputs by position, and gives its hidden states or its logits."""

    def __init__(self, model: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names
        for part in model.modules():  # torch-mlir imports only persistent buffers.
            part._non_persistent_buffers_set.clear()

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def linear_as_bmm(x: torch.Tensor, weight: torch.Tensor, bias: Any = None) -> torch.Tensor:
    """torch-mlir gets a linear layer wrong if both the batch and the length are dynamic."""
    y = x.bmm(weight.t().expand(x.shape[0], -1, -1)) if x.dim() == 3 else x.mm(weight.t())
    return y if bias is None else y + bias


def write_mlir(module: FirstOutput, inputs: tuple[Any, ...], is_dynamic: bool, path: Path) -> None:
    shapes, table = None, get_decomposition_table()
    if is_dynamic:
        axes = {0: torch.export.Dim("batch", max=64), 1: torch.export.Dim("length", max=511)}
        shapes = ((axes,) * len(inputs),)
        table = {**table, torch.ops.aten.linear.default: linear_as_bmm}
    program = torch.export.export(module, inputs, dynamic_shapes=shapes)
    # Without this, each weight is copied through a Python list, which takes minutes.
    with mock.patch.object(torch.nn.Parameter, "tolist", lambda p: p.data.numpy(), create=True):
        ir = fx.export_and_import(
            program, output_type="linalg-on-tensors", func_name="main", decomposition_table=table
        )
    with path.open("wb") as file:
        ir.operation.print(file=file, binary=True)


def export(model: Model, stem: Path) -> None:
    torch.manual_seed(0)
    named = model.inputs()
    module, inputs = FirstOutput(model.load(), list(named)).eval(), tuple(named.values())
    write_mlir(module, inputs, model.is_dynamic, stem.with_suffix(".mlir"))
    arguments = {f"arg{position}": input.numpy() for position, input in enumerate(inputs)}
    np.savez(stem.with_suffix(".npz"), **arguments, out0=module(*inputs).numpy())
    axes = {name: {0: "batch", 1: "length"} for name in arguments if model.is_dynamic}
    path = stem.with_suffix(".onnx")
    torch.onnx.export(
        module, inputs, path, input_names=[*arguments], dynamic_axes=axes, dynamo=False
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    torch.set_grad_enabled(False)
    for name, model in MODELS.items():
        export(model, folder / name)


if __name__ == "__main__":
    main()
