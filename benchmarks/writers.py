"""The text of one function on tensors, in upstream's linalg or in `nn`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple


class Tensor(NamedTuple):
    name: str
    shape: tuple[int, ...]

    @property
    def type(self) -> str:
        return f"tensor<{''.join(f'{extent}x' for extent in self.shape)}f32>"


class Function(ABC):
    def __init__(self, name: str = "main") -> None:
        self.name = name
        self.args: list[str] = []
        self.lines: list[str] = []

    def argument(self, *shape: int, writable: bool = False) -> Tensor:
        arg = Tensor(f"%arg{len(self.args)}", shape)
        self.args.append(f"{arg.name}: {arg.type}{' {bufferization.writable = true}' * writable}")
        return arg

    def emit(self, shape: tuple[int, ...], text: str) -> Tensor:
        """`RESULT` in the text stands for the result's type."""
        result = Tensor(f"%{len(self.lines)}", shape)
        self.lines.append(f"{result.name} = {text.replace('RESULT', result.type)}")
        return result

    def text(self, *results: Tensor) -> str:
        args = ", ".join(self.args)
        types = ", ".join(result.type for result in results)
        lines = [*self.lines, f"return {', '.join(result.name for result in results)} : {types}"]
        body = "".join(f"  {line}\n" for line in lines)
        return f"func.func @{self.name}({args}) -> ({types}) {{\n{body}}}\n"

    @abstractmethod
    def map(self, op: str, *inputs: Tensor, in_place: bool = False) -> Tensor:
        """An elementwise op, by its `nn` name. A later input may be a row or a column."""

    @abstractmethod
    def reduce_rows(self, op: str, x: Tensor) -> Tensor:
        """The "sum" or the "max" of each row, as a column."""

    @abstractmethod
    def transpose(self, x: Tensor) -> Tensor: ...

    @abstractmethod
    def times(self, a: Tensor, b: Tensor) -> Tensor: ...


class GraphFunction(Function):
    """One `nn` op for each step."""

    def map(self, op: str, *inputs: Tensor, in_place: bool = False) -> Tensor:
        names = ", ".join(x.name for x in inputs)
        return self.emit(inputs[0].shape, f"nn.{op}{'_' * in_place} {names} : RESULT")

    def reduce_rows(self, op: str, x: Tensor) -> Tensor:
        return self.emit((x.shape[0], 1), f"nn.reduce_{op} {x.name}, axes = [1], keepdim : RESULT")

    def transpose(self, x: Tensor) -> Tensor:
        return self.emit(x.shape[::-1], f"nn.transpose {x.name}, perm = [1, 0] : RESULT")

    def times(self, a: Tensor, b: Tensor) -> Tensor:
        return self.emit((a.shape[0], b.shape[1]), f"nn.matmul {a.name}, {b.name} : RESULT")


class LinalgFunction(Function):
    """One linalg op for each step, the way that torch-mlir writes them."""

    def __init__(self, name: str = "main") -> None:
        super().__init__(name)
        self.lines.append("%zero = arith.constant 0.0 : f32")

    def map(self, op: str, *inputs: Tensor, in_place: bool = False) -> Tensor:
        scalars = ", ".join(f"%in{i}" for i in range(len(inputs)))
        name = f"math.{op}" if len(inputs) == 1 else f"arith.{op}f"
        init = inputs[0] if in_place else self._empty(*inputs[0].shape)
        return self._generic(f"{name} {scalars}", inputs, init, "parallel")

    def reduce_rows(self, op: str, x: Tensor) -> Tensor:
        name = {"sum": "arith.addf", "max": "arith.maximumf"}[op]
        return self._generic(f"{name} %in0, %out", [x], self._zeros(x.shape[0], 1), "reduction")

    def transpose(self, x: Tensor) -> Tensor:
        init = self._empty(*x.shape[::-1])
        operands = f"{_operands('ins', [x])} {_operands('outs', [init])}"
        return self.emit(init.shape, f"linalg.transpose {operands} permutation = [1, 0]")

    def times(self, a: Tensor, b: Tensor) -> Tensor:
        init = self._zeros(a.shape[0], b.shape[1])
        operands = f"{_operands('ins', [a, b])} {_operands('outs', [init])}"
        return self.emit(init.shape, f"linalg.matmul {operands} -> RESULT")

    def _empty(self, *shape: int) -> Tensor:
        return self.emit(shape, "tensor.empty() : RESULT")

    def _zeros(self, *shape: int) -> Tensor:
        outs = _operands("outs", [self._empty(*shape)])
        return self.emit(shape, f"linalg.fill ins(%zero : f32) {outs} -> RESULT")

    def _generic(self, body: str, inputs: Sequence[Tensor], init: Tensor, inner: str) -> Tensor:
        maps = ", ".join(_map_for(tensor) for tensor in (*inputs, init))
        args = "".join(f"%in{i}: f32, " for i in range(len(inputs)))
        return self.emit(
            init.shape,
            f'linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel", "{inner}"]}}'
            f" {_operands('ins', inputs)} {_operands('outs', [init])} {{\n"
            f"  ^bb0({args}%out: f32):\n    %r = {body} : f32\n    linalg.yield %r : f32\n"
            "  } -> RESULT",
        )


LEVELS = {"linalg": LinalgFunction, "nn": GraphFunction}

MAPS = """#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (j)>
#column = affine_map<(i, j) -> (i, 0)>
"""


def _map_for(tensor: Tensor) -> str:
    return "#row" if len(tensor.shape) == 1 else "#column" if tensor.shape[1] == 1 else "#all"


def _operands(keyword: str, tensors: Sequence[Tensor]) -> str:
    names, types = (", ".join(t.name for t in tensors), ", ".join(t.type for t in tensors))
    return f"{keyword}({names} : {types})"
