"""Conditions that many lowerings share."""

import numpy as np

from unseam.ir import Builder, DType, Op, Quantization, Tensor
from unseam.rewrites.rewrite import Context, need, require
from unseam.targets.common import element_type

MOST_SCRATCH_ELEMENTS = 2**22
"""How large a tensor a lowering may add that the original op did not need."""


def require_one_scale(*tensors: Tensor) -> None:
    simple = all(t.quantization is None or t.quantization.per_tensor for t in tensors)
    require(simple, "it is quantised per axis")


def require_modest(elements: int) -> None:
    require(elements <= MOST_SCRATCH_ELEMENTS, f"it would need a tensor of {elements:,} elements")


def require_usable_type(op: Op, context: Context) -> None:
    """Another form of a layer is no use to targets that refuse its element type."""
    verdicts = [{finding.code for finding in target.findings(op)} for target in context.targets]
    objections = [codes for codes in verdicts if codes]
    hopeless = objections and all(element_type.code in codes for codes in objections)
    require(not hopeless, "its element type is refused in any form")


def is_float32(op: Op) -> bool:
    return all(x.dtype is DType.FLOAT32 for x in (op.inputs[0], op.output))


def zero_bias(b: Builder, x: Tensor, weights: Tensor, units: int) -> Tensor:
    """The bias that changes nothing, as a layer with these operands stores it."""
    if x.dtype is DType.FLOAT32:
        return b.constant(np.zeros(units, np.float32))
    require(x.dtype in (DType.INT8, DType.UINT8), f"it computes in {x.dtype}")
    first, second = (need(t.quantization, "it has no scale") for t in (x, weights))
    require(first.per_tensor and not second.scheme, "it is quantised in blocks or per axis")
    return b.constant([0] * units, DType.INT32, Quantization.affine(first.scale * second.scale))
