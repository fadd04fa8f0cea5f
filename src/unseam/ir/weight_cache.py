"""Keeping a model right under XNNPACK's weight cache, which LiteRT-LM turns on by default.

The cache (`weight_cache.cc`) packs a layer's weights together with its scales, but looks them up by
the buffers of the weights and the bias alone. Of two layers that share those, the second gets the
first one's scales.
"""

from collections.abc import Hashable

from unseam.ir import opset
from unseam.ir.graph import Model, Op
from unseam.ir.tensor import Buffer, Tensor
from unseam.ir.values import stored_source


def separate_unlike_weights(model: Model) -> None:
    """Layers that read one buffer in different ways each get a copy of it."""
    buffers: dict[Hashable, dict[Hashable, Buffer]] = {}
    for op in model.ops():
        stored = stored_source(op.weights) if op.type in opset.PRODUCTS else None
        if not (op.graph and stored and stored.buffer):
            continue
        bias = op.bias and stored_source(op.bias)
        by_reading = buffers.setdefault((op.type, stored.buffer, bias and bias.buffer), {})
        reading = stored.shape, *map(_scales, (stored, op.data, op.output))
        if reading not in by_reading:
            by_reading[reading] = Buffer(stored.buffer.data) if by_reading else stored.buffer
        if by_reading[reading] is not stored.buffer:
            _store_in(op, stored, by_reading[reading])


def _scales(tensor: Tensor) -> Hashable:
    if (scales := tensor.quantization) is None:
        return None
    in_blocks = (each.data and each.data.tobytes() for each in scales.tensors)
    return scales.scale.tobytes(), scales.zero_point.tobytes(), *in_blocks


def _store_in(op: Op, stored: Tensor, buffer: Buffer) -> None:
    reader = op if op.weights is stored else op.weights.producer
    assert reader and reader.graph
    own = stored.copy()
    own.buffer = buffer
    reader.graph.rewire(reader, [own if x is stored else x for x in reader.inputs], reader.outputs)
