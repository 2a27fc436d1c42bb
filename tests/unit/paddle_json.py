"""Writes small programs in Paddle's JSON, for cases that Paddle cannot be made to save."""

import json
from itertools import count

_ids = count(1)


class Value:
    """Its type is written as in `2x?xf32`."""

    def __init__(self, type):
        self.id = next(_ids)
        *dims, element = type.split("x")
        shape = [-1 if dim == "?" else int(dim) for dim in dims]
        self.type = {"#": "0.t_dtensor", "D": [{"#": f"0.t_{element}"}, shape, "NCHW", [], 0]}
        if element == "list":
            self.type = {"#": "0.t_vec", "D": []}


class Block:
    def __init__(self, *args):
        self.args, self.ops = [Value(type) for type in args], []

    def op(self, tag, *operands, gives=(), regions=(), **attrs):
        """`gives` is one type, or a list of them."""
        results = [Value(type) for type in ([gives] if isinstance(gives, str) else gives)]
        self.ops.append(
            {
                "#": tag if "." in tag else f"1.{tag}",
                "A": [{"N": name, "AT": {"#": "", "D": value}} for name, value in attrs.items()],
                "I": [{"%": value.id if value else 0} for value in operands],
                "O": [{"%": value.id, "TT": value.type} for value in results],
                "regions": [block.region() for block in regions],
            }
        )
        return results[0] if isinstance(gives, str) else results

    def data(self, type, name="x"):
        return self.op("data", gives=type, name=name)

    def number(self, value):
        return self.op("full", gives="1xf32", shape=[1], value=value, dtype="float32")

    def integers(self, *values):
        return self.op("full_int_array", gives=f"{len(values)}xi64", value=values, dtype="int64")

    def yielding(self, *values):
        self.op("2.yield", *values)
        return self

    def region(self):
        args = [{"#": value.id, "TT": value.type} for value in self.args]
        return {"blocks": [{"args": args, "ops": self.ops}]}

    def program(self, *fetched):
        for column, value in enumerate(fetched):
            self.op("fetch", value, col=column)
        header = {"magic": "pir", "version": 4}
        return json.dumps({"base_code": header, "program": {"regions": [self.region()]}})
