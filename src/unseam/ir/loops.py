"""How often a loop runs, where constants and shapes decide that."""

from collections.abc import Sequence

from unseam.ir import opset
from unseam.ir.copying import ancestors
from unseam.ir.folding import fold, short_circuit, small_value
from unseam.ir.graph import Graph, Op
from unseam.ir.tensor import Tensor

LOOPS = opset.names("STABLEHLO_WHILE WHILE")
BRANCHES = opset.names("IF STABLEHLO_CASE")
MAX_TRIPS = 4096


def trip_count(loop: Op) -> int | None:
    """None if data decide it, or if it is over `MAX_TRIPS`."""
    return _trips(loop, may_leave_early=False)


def trip_bound(loop: Op) -> int | None:
    """The count after which the loop ends whatever the data, if that is within `MAX_TRIPS`."""
    return _trips(loop, may_leave_early=True)


def _trips(loop: Op, may_leave_early: bool) -> int | None:
    """Only the ops that the condition depends on are evaluated, as far as constants allow."""
    cond, body = loop.options["cond_subgraph_index"], loop.options["body_subgraph_index"]
    counts = {len(each) for each in (loop.inputs, cond.inputs, body.inputs, body.outputs)}
    if len(counts) > 1 or len(cond.outputs) != 1:
        return None
    test = ancestors(cond, cond.outputs)
    watched, step = _positions_read(cond, test, cond.outputs), list[Op]()
    for _ in loop.inputs:
        results = [body.outputs[position] for position in watched]
        step = ancestors(body, results)
        if (read := _positions_read(body, step, results)) <= watched:
            break
        watched |= read
    variables = list(loop.inputs)
    for count in range(MAX_TRIPS + 1):
        again = small_value(_evaluate(loop, cond, test, variables)[0])
        if again is None:
            if not (may_leave_early and any(variables[at].is_constant for at in watched)):
                return None
        elif again.size != 1:
            return None
        elif not again.item():
            return count
        variables = _evaluate(loop, body, step, variables)
    return None


def indexed_by_counter(loop: Op) -> list[Op]:
    """The ops of a loop that read values computed from its counters alone.

    StableHLO ops are left out, as they can be evaluated only in their builtin form.
    """
    found = []
    for graph in loop.subgraphs if loop.type in LOOPS else ():
        counters = {t for t in graph.inputs if t.dtype.is_integer and t.size == 1}
        for op in graph.ops:
            if not counters.isdisjoint(op.inputs):
                found.append(op)
                if all(tensor in counters or tensor.is_constant for tensor in op.inputs):
                    counters.update(op.outputs)
    return [op for op in found if not op.type.startswith("STABLEHLO_")]


def _positions_read(graph: Graph, ops: list[Op], results: list[Tensor]) -> set[int]:
    read = {tensor for op in ops for tensor in op.inputs}.union(results)
    return {position for position, tensor in enumerate(graph.inputs) if tensor in read}


def _evaluate(loop: Op, graph: Graph, ops: list[Op], arguments: Sequence[Tensor]) -> list[Tensor]:
    """The graph's outputs, as constants where they are known."""
    values = dict(zip(graph.inputs, arguments, strict=True))
    for op in ops:
        bound = op.copy((values.get(t, t) for t in op.inputs), op.outputs)
        if (
            op.type == "SHAPE"
            and (maker := bound.inputs[0].producer)
            and maker.graph in loop.subgraphs
        ):
            continue  # a variable may grow, whatever an old converter declared
        if known := fold(bound) or short_circuit(bound):
            values[op.output] = known
    return [values.get(tensor, tensor) for tensor in graph.outputs]
