"""How much memory a model needs, from its shapes alone."""

from unseam.cost.work import is_weight_unpacking
from unseam.ir import Graph, Model


def weight_bytes(model: Model) -> int:
    """The constants that the live graphs read, each stored buffer once."""
    stored = {t.external or t.buffer for graph in model.live_graphs() for t in graph.tensors()}
    return sum(len(buffer.data) for buffer in stored if buffer and buffer.data)


def peak_tensor_bytes(model: Model) -> int | None:
    """The most that computed tensors take at once, in the file's order. None if one is dynamic."""
    if any(tensor.is_dynamic for op in model.ops() for tensor in op.outputs):
        return None
    return max(map(_peak, model.live_graphs()))


def _peak(graph: Graph) -> int:
    ops = [op for op in graph.ops if not is_weight_unpacking(op)]
    last_use = {tensor: op for op in ops for tensor in op.outputs + op.inputs}
    alive, kept = set(graph.inputs), set(graph.outputs)
    peak = current = sum(tensor.nbytes for tensor in alive)
    for op in ops:
        alive.update(op.outputs)
        current += sum(tensor.nbytes for tensor in op.outputs)
        peak = max(peak, current)
        for tensor in op.inputs + op.outputs:
            if last_use[tensor] is op and tensor in alive and tensor not in kept:
                alive.remove(tensor)
                current -= tensor.nbytes
    return peak
