"""Looking at an op's constants and neighbours, for rules and rewrites that match patterns."""

from unseam.ir import opset
from unseam.ir.dtypes import DType
from unseam.ir.graph import Op
from unseam.ir.tensor import Tensor
from unseam.ir.values import real_value, stored_source


def is_real(tensor: Tensor) -> bool:
    return tensor.dtype is DType.FLOAT32


def scalar(tensor: Tensor) -> float | None:
    value = real_value(tensor) if tensor.size == 1 else None
    return None if value is None or value.dtype.kind not in "fiu" else float(value.item())


def beside_scalar(op: Op) -> tuple[Tensor, float] | None:
    """The computed operand of a binary op and its single number. Only second in a SUB or DIV."""
    if op.type not in opset.BINARY:
        return None
    orders = [op.inputs] if op.type in ("DIV", "POW", "SUB") else [op.inputs, op.inputs[::-1]]
    for x, other in orders:
        if not stored_source(x) and (number := scalar(other)) is not None:
            return x, number
    return None


def unshaped(x: Tensor) -> Tensor:
    """The tensor whose elements `x` holds, in the same order."""
    while x.producer and x.producer.type in opset.RESHAPES:
        x = x.producer.inputs[0]
    return x


def made_by(x: Tensor, *op_types: str) -> Op | None:
    """The op behind any reshapes, if it is of one of these types and has no activation."""
    op = unshaped(x).producer
    return op if op and op.type in op_types and op.activation == "NONE" else None


def is_output(tensor: Tensor) -> bool:
    graph = tensor.producer and tensor.producer.graph
    return graph is not None and tensor in graph.outputs


def readers(tensor: Tensor) -> list[Op]:
    """The ops that read a tensor, past any reshapes."""
    return [
        last
        for op in tensor.consumers
        for last in (readers(op.output) if op.type in opset.RESHAPES else [op])
    ]


def sole_reader(tensor: Tensor) -> Op | None:
    """The one op that needs `tensor`. If it stops reading it, the tensor is not computed."""
    alone = len(tensor.consumers) == 1 and not is_output(tensor)
    return next(iter(tensor.consumers)) if alone else None
