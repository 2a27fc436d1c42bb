"""Paddle's layers take their channels first or last, while `nn` has only NCHW."""

from __future__ import annotations

from pyir_opt.importers.paddle.converters import choice
from pyir_opt.importers.paddle.tensors import Tensor


def channel_axis(x: Tensor, data_format: str) -> int:
    return x.axis(1 if data_format.startswith("NC") else -1)


def channels_first(x: Tensor, data_format: str, rank: int = 4) -> Tensor:
    spatial = "HW" if rank == 4 else "DHW"
    choice(data_format, "the layout", f"NC{spatial}", f"N{spatial}C", "AnyLayout")
    return x.of_rank(rank).move_axis(-1 if data_format.endswith("C") else 1, 1)


def to_layout(x: Tensor, data_format: str) -> Tensor:
    """Undoes `channels_first`."""
    return x.move_axis(1, -1) if data_format.endswith("C") else x
