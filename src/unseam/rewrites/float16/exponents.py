"""Choosing by which power of two each large tensor of a graph is to be divided.

Tensors that are added together, or only moved, must share their exponent. Such a group is a
*stream*: a transformer's residual stream is one.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping

from unseam.compare.error import MASK
from unseam.ir import ABSENT, Buffer, Graph, Op, Tensor, opset
from unseam.ir.declaration import DECLARED
from unseam.ir.floats import HALF
from unseam.ir.patterns import is_real, scalar
from unseam.ir.ranges import Extent
from unseam.ir.values import stored_source
from unseam.targets.float16.masks import mask_in
from unseam.targets.float16.norms import root_power, squares_under

MARGIN = 16
"""By which a tensor may outgrow what was measured."""

# Some tokens make a language model's stream a hundred times what drawn ones do.
_MARGIN_FOR_DRAWN_STREAM = 256
_MOST_EXPONENT = 14  # past it, the other values would vanish
_ADDITIVE = (opset.SELECTIONS - opset.names("RELU6 RELU_0_TO_1 RELU_N1_TO_1")) | opset.names(
    "ADD ADD_N AVERAGE_POOL_2D CUMSUM LEAKY_RELU MEAN RESIZE_BILINEAR SUB SUM"
)


def computed_reals(op: Op) -> list[Tensor]:
    return [x for x in op.inputs if x is not ABSENT and is_real(x) and not stored_source(x)]


def is_additive(op: Op) -> bool:
    """Whether to scale all its float operands is to scale its results."""
    return op.type in _ADDITIVE and _commutes(op)


def powers(op: Op) -> dict[int, float] | None:
    """To which power each operand's scale reaches the result, if the op only multiplies."""
    if not _commutes(op):
        return None
    if op.type in opset.PRODUCTS:
        places = DECLARED[op.type].positions
        return {places["data"]: 1, places["weights"]: 1}
    if op.type == "SQUARE" or (op.type == "POW" and scalar(op["right"]) == 2):
        return {0: 2}
    if power := root_power(op):
        return {0: power}
    return {0: 1, 1: 1 if op.type == "MUL" else -1} if op.type in ("DIV", "MUL") else None


def is_fused_norm(op: Op) -> bool:
    """A composite whose result does not depend on its input's scale, but for an epsilon."""
    is_norm = op.type == "STABLEHLO_COMPOSITE" and op.options["name"] == "odml.rms_norm"
    return is_norm and computed_reals(op) == [op.inputs[0]]


def _grows(op: Op) -> bool:
    """Whether its result can outgrow its operands, and scaling them would prevent that."""
    if is_additive(op):
        return op.type not in opset.SELECTIONS
    return max((powers(op) or {0: 0}).values()) >= 1


def _commutes(op: Op) -> bool:
    floats = bool(op.outputs) and is_real(op.output) and bool(computed_reals(op))
    return floats and op.activation in ("NONE", "RELU")


class Streams:
    """`exponents` has the streams that need one, each under the tensor that `of` gives for it."""

    def __init__(self, graph: Graph, extents: Mapping[Tensor, Extent]) -> None:
        self._leaders: dict[Tensor, Tensor] = {}
        self._extents, ops = extents, graph.ops
        for op in filter(is_additive, ops):
            for tensor in [*computed_reals(op), *filter(is_real, op.outputs)]:
                self._leaders[self.of(tensor)] = self.of(op.output)
        norms = {op: squares for op in ops if (squares := squares_under(op))}
        # The guard of a norm sees to these.
        self._squares = {self.of(op.inputs[0]) for op in norms}
        self._squares |= {self.of(each.reduction.inputs[0]) for each in norms.values()}
        self._normalised = {self.of(each.x) for each in norms.values()}
        self._normalised |= {self.of(op.inputs[0]) for op in ops if is_fused_norm(op)}
        self.exponents = self._choose(ops, set(graph.outputs))

    def of(self, tensor: Tensor) -> Tensor:
        while (leader := self._leaders.get(tensor, tensor)) is not tensor:
            self._leaders[tensor], tensor = self._leaders.get(leader, leader), leader
        return tensor

    def _choose(self, ops: list[Op], outputs: set[Tensor]) -> dict[Tensor, int]:
        members, helped = defaultdict[Tensor, list[Tensor]](list), set[Tensor]()
        for op in reversed(ops):
            for tensor in filter(self._extents.__contains__, op.outputs):
                members[self.of(tensor)].append(tensor)
                # Nothing is gained for a large tensor that something needs at its true size.
                is_free = tensor not in outputs and self._is_large(tensor)
                if is_free and all(self._takes_it_scaled(r, helped) for r in tensor.consumers):
                    helped.add(tensor)
        helped = {tensor for tensor in helped if tensor.producer and _grows(tensor.producer)}
        found = {
            stream: self._exponent(tensors, [each for each in tensors if each in helped])
            for stream, tensors in members.items()
            if not helped.isdisjoint(tensors)
        }
        return {stream: each for stream, each in found.items() if 0 < each <= _MOST_EXPONENT}

    def _takes_it_scaled(self, reader: Op, helped: set[Tensor]) -> bool:
        if is_fused_norm(reader):
            return True
        scales = is_additive(reader) or powers(reader) or reader.type == "SQUARED_DIFFERENCE"
        return bool(scales) and all(y in helped or not self._is_large(y) for y in reader.outputs)

    def _is_large(self, tensor: Tensor) -> bool:
        if tensor not in self._extents or self.of(tensor) in self._squares:
            return False
        return self._extents[tensor].peak * self._margin(tensor) > HALF.largest

    def _margin(self, tensor: Tensor) -> int:
        is_wide = self.of(tensor) in self._normalised and not self._extents[tensor].is_sampled
        return _MARGIN_FOR_DRAWN_STREAM if is_wide else MARGIN

    def _exponent(self, tensors: list[Tensor], large: list[Tensor]) -> int:
        """The wider margin is given up where it would cost the stream's small tensors digits."""
        extents = [self._extents[each] for each in tensors]
        is_mask = not all(MASK < each.low <= each.high < math.inf for each in extents)
        if is_mask or any(map(mask_in, large)):
            return 0
        peak = max(self._extents[each].peak for each in large)
        least, wanted = (
            math.ceil(math.log2(peak * margin / HALF.largest))
            for margin in (MARGIN, self._margin(large[0]))
        )
        affordable = math.floor(math.log2(min(each.peak for each in extents if each.peak)))
        return max(least, min(wanted, affordable))


def agree_on_shared_weights(found: Mapping[Graph, Streams]) -> None:
    """A layer gets one exponent in all signatures, so that they can still share its weights."""
    twins = defaultdict[Hashable, list[tuple[Streams, Tensor]]](list)
    for graph, streams in found.items():
        uses = Counter[Buffer]()
        for op in graph.ops:
            stored = stored_source(op.weights) if op.type in opset.PRODUCTS else None
            if stored and stored.buffer:
                uses[stored.buffer] += 1
                twins[stored.buffer, uses[stored.buffer]].append((streams, streams.of(op.output)))
    for alike in twins.values():
        if greatest := max(streams.exponents.get(stream, 0) for streams, stream in alike):
            for streams, stream in alike:
                streams.exponents[stream] = greatest
