"""Whether a model must be quantised, or quantised otherwise, before a target takes it."""

from unseam.compare.in_float import is_hybrid
from unseam.ir import Model
from unseam.ir.text import parse
from unseam.ir.values import is_weight_unpacking
from unseam.partition.plan import Placement, Plan
from unseam.targets import Target

CURED_BY_QUANTISING = ("TYPE", "QUANT", "VER")
"""The kinds of finding that say nothing about a float op, since quantising changes them all."""

_STATIC = "FULLY_CONNECTED({0}[1, 8](0.1), const(i8[8, 8](0.1)), None, out={0}[1, 8](1.0))"
_ACTIVATIONS = {"int16": "i16", "int8": "i8"}  # the more faithful first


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


def unusable_quantisation(plan: Plan) -> str | None:
    """If an accelerator refuses dynamic-range layers, a sentence that says what it would take.

    A target that takes no floats at all is left to `integers_needed`.
    """
    target = plan.target
    refused = [
        op
        for graph in plan.graphs.values()
        for op, findings in graph.findings.items()
        if is_hybrid(op) and graph.placement(op) is Placement.REFUSED
        if any(finding.code.startswith(CURED_BY_QUANTISING) for finding in findings)
    ]
    if target.on_cpu or target.integers or not refused:
        return None
    taken = [
        name
        for name, short in _ACTIVATIONS.items()
        if not any(map(target.findings, parse(_STATIC.format(short)).ops()))
    ]
    instead = f"int8 weights and {' or '.join(taken)} activations" if taken else "float16 weights"
    return (
        f"dynamic-range quantisation cannot use {target.name}, which leaves {len(refused):,} such"
        f" layer{'s' * (len(refused) > 1)} on the CPU; export the model with {instead}."
    )
