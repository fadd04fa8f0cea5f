import math
from collections.abc import Mapping, MutableMapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from unseam.ir import ABSENT, Builder, Graph, Model, Op, Quantization, Tensor, opset
from unseam.ir.copying import Copier
from unseam.ir.custom_options import flexbuffer_map
from unseam.ir.floats import HALF
from unseam.ir.patterns import is_real
from unseam.ir.ranges import Extent
from unseam.ir.values import real_value, stored_source
from unseam.rewrites.editor import Editor, name_after
from unseam.rewrites.float16.exponents import (
    Streams,
    agree_on_shared_weights,
    is_additive,
    is_fused_norm,
    powers,
)
from unseam.rewrites.fusion import layers
from unseam.rewrites.rewrite import Context, Exactness, Example, NotApplicable, model_rewrite

_NAME = "scale-activations"
_LARGE_LAYER = """
h = RELU(FULLY_CONNECTED(f32[1, 1, 4, 8], MUL(const(f32[16, 8]), 3e4), None, keep_num_dims=True))
FULLY_CONNECTED(h, MUL(const(f32[8, 16]), 0.001), const(f32[8]), keep_num_dims=True)
"""


@model_rewrite(
    _NAME, Exactness.EXACT, on="SUM", clears="HAZ190", examples=[Example("gpu", _LARGE_LAYER)]
)
def scale_activations(model: Model, context: Context) -> list[str]:
    """Hold tensors that are too large for float16 at a smaller scale, a power of two.

        norm(x + FULLY_CONNECTED(h, w))  ->  norm(x / 64 + FULLY_CONNECTED(h, w / 64))

    This is for the residual streams of models such as T5 and Gemma. The scale passes through sums,
    products, moves and RELU. It is folded into weights, cancels in a norm, whose epsilon follows
    it, and is undone ahead of any other op.

    Sizes are measured, by running the model on your samples and on drawn inputs. A tensor gets room
    for 16 times its greatest value. Without samples, a stream that norms read gets up to 256 times.
    """
    found = {g: Streams(g, context.extents) for g in model.entry_graphs if context.extents}
    agree_on_shared_weights(found)
    changes = []
    for graph, streams in found.items():
        if exponents := sorted(streams.exponents.values()):
            _Scaler(model, graph, streams, context, context.extents).run()
            scales = ", ".join(f"{2**each:,}" for each in dict.fromkeys(exponents))
            changes.append(f"Divided the large tensors of {graph.name or 'a graph'} by {scales}.")
    return changes


class _Scaler:
    """Rebuilds the ops of a graph in turn. A tensor at exponent e holds its values over 2 ** e."""

    def __init__(
        self,
        model: Model,
        graph: Graph,
        streams: Streams,
        context: Context,
        extents: MutableMapping[Tensor, Extent],
    ) -> None:
        self.model, self.graph, self.streams = model, graph, streams
        self.context, self.extents = context, extents
        self.exponents = dict(streams.exponents)
        self.forms: dict[Tensor, dict[int, Tensor]] = {}  # the first is the one that its op writes
        self.b = Builder()

    def run(self, given: Mapping[Tensor, int] | None = None) -> None:
        """`given` has the inputs that the graph's caller has scaled."""
        for tensor, exponent in (given or {}).items():
            self.exponents[self.streams.of(tensor)] = exponent
            self.forms[tensor] = {exponent: tensor}
        outputs = set(self.graph.outputs)
        for op in self.graph.ops:
            self.b = Builder()
            is_scaled = any(self.exponents.get(self.streams.of(y)) for y in op.outputs)
            if not is_scaled and not any(map(self.exponent_of, op.inputs)):
                continue
            successor = op.next
            self.graph.remove(op)
            self.rebuild(op)
            for tensor in outputs.intersection(op.outputs):
                self.at(tensor, 0)
            for new in self.b.ops:
                new.origins = op.origins
                self.graph.insert(new, successor)
            name_after(op, self.b.ops, _NAME)
        Editor(self.graph).remove_unused(self.graph.ops)

    def exponent_of(self, x: Tensor) -> int:
        return next(iter(self.forms.get(x, [0])))

    def at(self, x: Tensor, exponent: int) -> Tensor:
        if x is ABSENT or not is_real(x):
            return x
        forms = self.forms.setdefault(x, {0: x})
        if exponent not in forms:
            held, source = next(iter(forms.items()))
            factor = 2.0 ** (held - exponent)
            if (value := real_value(x)) is not None:
                forms[exponent] = self.b.constant(np.asarray(value * factor, np.float32))
            else:
                forms[exponent] = self.b.op("MUL", source, factor, out=self.holder(x, exponent))
        return forms[exponent]

    def holder(self, x: Tensor, exponent: int) -> Tensor:
        if not exponent and x not in self.graph.inputs:
            return x
        held = x.like()
        if extent := self.extents.get(x):
            self.extents[held] = extent.times(2.0**-exponent)
        return held

    def rebuild(self, op: Op) -> None:
        inputs = list(op.inputs)
        if is_additive(op):
            stream = self.streams.of(op.output)
            natural = self.exponents.setdefault(stream, max(map(self.exponent_of, inputs)))
            inputs = [self.at(x, natural) for x in inputs]
        elif op.type == "SQUARED_DIFFERENCE" and is_real(op.output):
            common = max(map(self.exponent_of, inputs))
            inputs, natural = [self.at(x, common) for x in inputs], 2 * common
        elif found := powers(op):
            inputs, natural = self.product(op, found)
        elif is_fused_norm(op) and (exponent := self.exponent_of(inputs[0])):
            op, natural = self.norm_at(op, exponent), 0
            inputs[0] = self.at(inputs[0], exponent)
        else:
            inputs, natural = [self.at(x, 0) for x in inputs], 0
        outputs = [self.holder(y, natural) if is_real(y) else y for y in op.outputs]
        self.b.add(op.copy(inputs, outputs))
        for y, held in zip(op.outputs, outputs, strict=True):
            if is_real(y):
                self.forms[y] = {natural: held}
                self.exponents.setdefault(self.streams.of(y), natural)

    def product(self, op: Op, found: Mapping[int, float]) -> tuple[list[Tensor], int]:
        """Its operands, and its result's exponent. It is scaled down before it can overflow."""
        chosen = {at: self.exponent_of(op.inputs[at]) for at in found}
        chosen = {at: each + each % 2 * (found[at] % 1 != 0) for at, each in chosen.items()}
        natural = round(sum(found[at] * each for at, each in chosen.items()))
        # A scale that no stream asks for ends at the next layer.
        unasked = 0 if op.type in opset.PRODUCTS else natural
        wanted, inputs = self.exponents.get(self.streams.of(op.output), unasked), list(op.inputs)
        if weights := self.folded(op, natural - wanted):
            del chosen[op.inputs.index(op.weights)]
            inputs, natural = op.inputs_with(weights=weights), wanted
        elif wanted > natural and (factors := [at for at in found if found[at] >= 1]):
            at = min(factors, key=lambda at: _cost(op, op.inputs[at]))
            # A square stays one, for the rewrites that look for it.
            alike = [each for each in found if op.inputs[each] is op.inputs[at]]
            power = sum(found[each] for each in alike)
            more = math.ceil((wanted - natural) / power)
            chosen |= {each: chosen[each] + more for each in alike}
            natural += round(more * power)
        for at, exponent in chosen.items():
            inputs[at] = self.at(op.inputs[at], exponent)
        if op.type in opset.PRODUCTS and op.bias:
            inputs[op.inputs.index(op.bias)] = self.at(op.bias, natural)
        return inputs, natural

    def folded(self, layer: Op, power: int) -> Tensor | None:
        """A layer's weights times a power of two, where that costs neither size nor digits."""
        if not power or layer.type not in layers.FOLDABLE:
            return None
        if (scales := layer.weights.quantization) and scales.per_block:
            return self.folded_in_blocks(layer.weights, scales, power)
        with suppress(NotApplicable):
            stored = layers.stored_weights(layer)
            is_shared = (
                stored.consumers.keys() - {layer.weights.producer} or layer.weights.consumers
            )
            if stored.quantization or not (
                is_shared or stored.buffer in self.context.shared_buffers
            ):
                scaled = layers.scaled_weights(layer, stored, np.array(2.0**power), self.context)
                return layers.as_operand(self.b, layer, scaled)
        return None

    def folded_in_blocks(self, weights: Tensor, scales: Quantization, power: int) -> Tensor | None:
        old = scales.details["scales"]
        if old.value is None or not weights.is_constant:
            return None
        values = old.value.astype(np.float32) * 2.0**power
        sizes = np.abs(values[values != 0])
        if np.any((sizes < HALF.least_normal) | (sizes > HALF.largest)):
            return None
        scaled, new = weights.copy(), Tensor.constant(values, old.dtype)
        scaled.name = ""
        scaled.quantization = replace(scales, details=scales.details | {"scales": new})
        return scaled

    def norm_at(self, op: Op, exponent: int) -> Op:
        from flatbuffers import flexbuffers

        body = Copier().graph(op.options["decomposition_subgraph_index"])
        scaler = _Scaler(self.model, body, Streams(body, {}), self.context, {})
        scaler.run({body.inputs[0]: exponent})
        self.model.graphs.append(body)
        attributes = flexbuffer_map(bytes(op.options["composite_attributes"]))
        attributes["epsilon"] = attributes.get("epsilon", 0.0) * 4.0**-exponent
        changed = op.copy(op.inputs, op.outputs)
        changed.options["decomposition_subgraph_index"] = body
        changed.options["composite_attributes"] = bytes(flexbuffers.Dumps(attributes))
        return changed


def _cost(op: Op, operand: Tensor) -> tuple[bool, int]:
    """Of scaling an operand. A layer's weights have been tried, and other constants are free."""
    is_stored = stored_source(operand) is not None
    return is_stored == (op.type in opset.PRODUCTS), operand.size
