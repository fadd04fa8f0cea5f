"""How much memory a model needs, from its shapes alone."""

from collections.abc import Container, Iterator, Sequence

from unseam.ir import Graph, Model, Op, Tensor
from unseam.ir.values import is_weight_unpacking

_TABLE_BYTES = 64  # that describe one op or tensor


def weight_bytes(model: Model) -> int:
    """The constants that the live graphs read, each stored buffer once."""
    stored = {t.external or t.buffer for graph in model.live_graphs() for t in graph.tensors()}
    return sum(len(buffer.data) for buffer in stored if buffer and buffer.data)


def file_bytes(model: Model) -> int:
    """About how large its file is, without metadata."""
    graphs = model.live_graphs()
    tensors = [tensor for graph in graphs for tensor in graph.tensors()]
    scales = (tensor.quantization for tensor in tensors if tensor.quantization)
    return (
        weight_bytes(model)
        + sum(each.scale.nbytes + each.zero_point.nbytes for each in scales)
        + sum(len(tensor.name) for tensor in tensors)
        + _TABLE_BYTES * (len(tensors) + sum(graph.op_count for graph in graphs))
    )


def peak_tensor_bytes(model: Model) -> int | None:
    """The most that computed tensors take at once, in the file's order. None if one is dynamic."""
    if any(tensor.is_dynamic for op in model.ops() for tensor in op.outputs):
        return None
    return max(map(_peak, model.live_graphs()))


def _peak(graph: Graph) -> int:
    peak = current = 0
    for born, dead in lifetimes(graph.ops, graph.inputs, set(graph.outputs)):
        current += sum(tensor.nbytes for tensor in born)
        peak = max(peak, current)
        current -= sum(tensor.nbytes for tensor in dead)
    return peak


def lifetimes(
    ops: Sequence[Op], inputs: Sequence[Tensor], kept: Container[Tensor]
) -> Iterator[tuple[Sequence[Tensor], Sequence[Tensor]]]:
    """For the start and then each op: the tensors that come to life, and those that die after."""
    ops = [op for op in ops if not is_weight_unpacking(op)]
    last_use = {tensor: op for op in ops for tensor in op.outputs + op.inputs}
    alive = dict.fromkeys(inputs)
    yield list(alive), []
    for op in ops:
        alive.update(dict.fromkeys(op.outputs))
        used = dict.fromkeys(op.inputs + op.outputs)
        yield op.outputs, [t for t in used if last_use[t] is op and t in alive and t not in kept]
