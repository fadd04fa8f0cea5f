"""Whether a model must be quantised before a target takes any of it."""

from unseam.ir import Model
from unseam.ir.values import is_weight_unpacking
from unseam.targets import Target

CURED_BY_QUANTISING = ("TYPE", "QUANT", "VER")
"""The kinds of finding that say nothing about a float op, since quantising changes them all."""


def is_float_model(model: Model) -> bool:
    """Whether it computes in float throughout. Its weights may be stored in any type."""
    ops = (op for graph in model.live_graphs() for op in graph.ops if not is_weight_unpacking(op))
    results = [tensor for op in ops for tensor in op.outputs]
    scaled = any(tensor.quantization and tensor.dtype.is_integer for tensor in results)
    return not scaled and any(tensor.dtype.is_float for tensor in results)


def integers_needed(model: Model, target: Target) -> tuple[str, ...]:
    """The types that the target takes, if it takes no floats and the model has nothing else."""
    needed = target.integers and is_float_model(model)
    return tuple(map(str, target.integers)) if needed else ()
