"""Seeded graphs of 2 to 15 ops: motifs alone, or after one op's case or an example."""

import math
from contextlib import suppress
from itertools import count

from conformance.cases import GENERATORS, Case
from conformance.cases.sketch import F32, Value
from conformance.differential.motifs import MOTIFS, curve, pole, scaled
from conformance.differential.net import Net
from conformance.differential.variants import variant
from unseam.ir import Shape, opset
from unseam.ir.copying import ancestors

_OPS = range(2, 16)
_MOST_ELEMENTS = 100_000
_OP_TYPES = [
    op_type
    for op_type, generator in GENERATORS.items()
    if op_type not in opset.RANDOM
    for _ in range(min(generator.weight, 6))
]


def generate(seed: int) -> Case:
    """Always the same graph. Stock LiteRT does not run all of them."""
    for attempt in count():
        n = Net(f"{seed} {attempt}")
        with suppress(ValueError, IndexError, ZeroDivisionError):
            x = n.pick(_input, _input, _input, _op_case, _op_case, variant, variant, variant)(n)
            for _ in range(n.pick(0, 1, 1, 2) if n.made else n.between(1, 4)):
                x = n.pick(*MOTIFS)(n, _as_float(n, x))
            inner = [y for y in n.made[-6:] if y is not x and y.element == F32]
            n.returns(*dict.fromkeys([x, *n.kept, *(y for y in inner if n.chance(0.08))]))
            case = Case("several ops", seed, "\n".join(n.lines), n.domains)
            if _suits(case):
                return case
    raise AssertionError("the attempts never end")


def _suits(case: Case) -> bool:
    try:
        model = case.model()
    except KeyError:  # a motif read a result of another subgraph
        return False
    graph = model.graphs[0]
    needed = ancestors(graph, graph.outputs)
    if any(tensor.size > _MOST_ELEMENTS for tensor in graph.tensors()):
        return False
    if any(op.type == "DIV" and op.output.quantization for op in needed):
        return False  # LiteRT's own kernel is wrong there, so it is no oracle
    return len(needed) in _OPS and bool(graph.inputs) and all(x.consumers for x in graph.inputs)


def _input(n: Net) -> Value:
    shape: Shape = n.shape(1)
    if n.chance(0.3):
        shape = (n.batch(), n.between(3, 12), n.between(3, 12), n.pick(1, 2, 3, 4, 5, 8, 16))
    elif n.chance(0.2) and math.prod(shape[:-1]) < 20:
        shape = (*shape[:-1], n.pick(17, 64, 130, 300, 1024, 2500))
    if len(shape) > 1 and n.chance(0.15):
        axis = n.between(0, min(len(shape) - 2, 1))
        shape = (*shape[:axis], -1, *shape[axis + 1 :])
    return n.input(F32, shape)


def _op_case(n: Net) -> Value:
    def ahead(x: Value) -> Value:
        y = n.pick(curve, scaled, pole)(n, x) if n.chance(0.5) else x
        return y if y.shape == x.shape else x

    n.op_type, n.on_input = n.pick(*_OP_TYPES), ahead
    GENERATORS[n.op_type].write(n)
    n.op_type, n.on_input = "", None
    if n.lines[-1].startswith("return"):
        n.lines.pop()
    return n.made[-1]


def _as_float(n: Net, x: Value) -> Value:
    if x.element == F32:
        return x
    return n("DEQUANTIZE", x) if x.element.scales else n.cast(x, F32)
