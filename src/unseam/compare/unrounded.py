"""A fixed model without the rounding that only a CPU adds to its weight-only layers.

Given integer weights directly, a GPU widens them and a CPU rounds the input. So the CPU tests such
a model with each DEQUANTIZE put back, and that rounding is measured apart.
"""

from unseam.compare.in_float import is_hybrid
from unseam.ir import Builder, Model, Op, opset
from unseam.ir.copying import copy_model
from unseam.ir.values import stored_source


def newly_rounding(model: Model, original: Model) -> list[Op]:
    """The layers that round their input on a CPU, where the original's did not."""
    if model is original or not any(map(_is_weight_only, original.ops())):
        return []
    already = {origin for op in original.ops() if is_hybrid(op) for origin in op.origins}
    layers = (op for op in model.ops() if op.type == "FULLY_CONNECTED" and is_hybrid(op))
    return [op for op in layers if already.isdisjoint(op.origins) and _can_widen(op)]


def unrounded(model: Model, original: Model) -> Model:
    if not newly_rounding(model, original):
        return model
    copy = copy_model(model)
    for op in newly_rounding(copy, original):
        assert op.graph
        b = Builder()
        widened = b.dequantize(op.weights)
        op.graph.insert(b.ops[0], op)
        op.graph.rewire(op, op.inputs_with(weights=widened), op.outputs)
    return copy


def _can_widen(layer: Op) -> bool:
    scales = layer.weights.quantization
    return layer.weights.is_constant and scales is not None and not scales.scheme


def _is_weight_only(op: Op) -> bool:
    if op.type not in opset.PRODUCTS or not op.weights.producer:
        return False
    stored = stored_source(op.weights)
    return bool(stored and stored.quantization)
