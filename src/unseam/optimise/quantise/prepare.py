"""Making a float model ready for the quantiser."""

from dataclasses import replace

import numpy as np

from unseam.ir import DType, Model, Op, Tensor, opset
from unseam.ir.copying import copy_model
from unseam.ir.values import real_value, stored_source
from unseam.ir.versions import required_version
from unseam.optimise.request import Request
from unseam.partition.quantisation_need import CURED_BY_QUANTISING
from unseam.rewrites import all_rewrites
from unseam.rewrites.integers.islands import int8_slopes
from unseam.targets import Target

_WEIGHTED = opset.LAYERS | opset.names("BATCH_MATMUL EMBEDDING_LOOKUP")
_MASKING = opset.names("ADD MUL SELECT SELECT_V2")
_MASKED = -1e4  # exporters write this or less for "minus infinity"
_GENTLE_MASK = -32.0
_MASK_REACH = 6  # ops from a mask to its softmax


def float_request(request: Request) -> Request:
    """Fixing for the targets as if they took floats, so that what they lack is lowered in float.

    Rewrites for speed stay out: they are made for a CPU, and some magnify rounding.
    """
    for_speed = {r.name for r in all_rewrites() if ".speed." in r.function.__module__}
    targets = [_taking_floats(target) for target in request.targets]
    return replace(request, targets=targets, skip=request.skip | for_speed)


def _taking_floats(target: Target) -> Target:
    checks = [c for c in target.checks if not c.rule.code.startswith(CURED_BY_QUANTISING)]
    return replace(target, checks=checks, integers=()) if target.integers else target


def with_float_weights(original: Model) -> Model:
    """The quantiser starts from float32 weights, so compressed ones are widened."""
    model = copy_model(original)
    for graph in model.live_graphs():
        for op in graph.ops:
            if op.type != "DEQUANTIZE" and (inputs := _widened_inputs(op)) != op.inputs:
                graph.rewire(op, inputs, op.outputs)
                op.version = required_version(op)
        for op in graph.ops:
            if op.type == "DEQUANTIZE" and not (op.output.consumers or op.output in graph.outputs):
                graph.remove(op)
    return model if any(graph.edited for graph in model.graphs) else original


def _widened_inputs(op: Op) -> tuple[Tensor, ...]:
    def widened(tensor: Tensor) -> Tensor:
        hybrid = op.type in _WEIGHTED and tensor.quantization and op.output.dtype is DType.FLOAT32
        compressed = stored_source(tensor) and (hybrid or tensor.producer)
        values = real_value(tensor) if compressed else None
        return tensor if values is None else Tensor.constant(values, name=tensor.name)

    return tuple(map(widened, op.inputs))


def with_rounded_slopes(original: Model) -> Model:
    """The quantiser leaves PRELU in float. With slopes that int8 holds, a rewrite finishes it."""
    model = copy_model(original)
    for op in model.graphs[0].ops:
        slopes = op.weights.value if op.type == "PRELU" else None
        if (
            slopes is not None
            and slopes.size
            and (held := real_value(int8_slopes(slopes))) is not None
        ):
            rounded = Tensor.constant(held, name=f"{op.output.name}/unseam:slopes")
            model.graphs[0].rewire(op, [op.inputs[0], rounded], op.outputs)
    return model


def with_gentle_masks(original: Model) -> Model:
    """No scale holds both attention scores and minus infinity; a small mask hides them as well."""
    model = copy_model(original)
    graph = model.graphs[0]
    for op in (op for op in graph.ops if op.type in _MASKING):
        inputs = tuple(_gentle(tensor, op) for tensor in op.inputs)
        if inputs != op.inputs and _leads_to_softmax(op):
            graph.rewire(op, inputs, op.outputs)
    return model


def _gentle(tensor: Tensor, reader: Op) -> Tensor:
    values = tensor.value if tensor.dtype is DType.FLOAT32 else None
    if values is None or not (values <= _MASKED).any():
        return tensor
    gentle = np.where(values <= _MASKED, np.float32(_GENTLE_MASK), values)
    return Tensor.constant(gentle, name=f"{reader.output.name}/unseam:mask")


def _leads_to_softmax(op: Op) -> bool:
    reached = {op}
    for _ in range(_MASK_REACH):
        passing = (each for each in reached if each.type not in _WEIGHTED)
        reached = {reader for each in passing for y in each.outputs for reader in y.consumers}
        if any(reader.type == "SOFTMAX" for reader in reached):
            return True
    return False


def with_unique_names(original: Model) -> Model:
    """The quantiser, and the report of its error, find tensors by name."""
    model, seen = copy_model(original), {""}
    tensors = [t for graph in model.graphs for t in graph.inputs + graph.outputs + graph.tensors()]
    for number, tensor in enumerate(dict.fromkeys(tensors)):
        if tensor.name in seen:
            tensor.name += f"/unseam:q{number}"
        seen.add(tensor.name)
    for graph in model.graphs:
        graph.declared, graph.edited = [], True
    return model
