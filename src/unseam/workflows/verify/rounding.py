"""How far rounding alone can move a result: the measure that tells it from a fault."""

from functools import partial

import numpy as np

from unseam.backends import Sample
from unseam.compare.error import relative_error
from unseam.ir import Array, Builder, DType, Graph, Tensor
from unseam.workflows.verify.instrument import disturbed
from unseam.workflows.verify.runner import Runner

MARGIN = 3.0
"""An error is a fault when it is this many times what rounding can cause."""

_FLOAT_JITTER = 2.0**-19  # 16 steps of float32, as a long sum or a GPU's `exp` can be off by
_STEP_JITTER = 0.9  # of a quantisation step, so that nearly half of the elements move by one


def gap(expected: Array, actual: Array, tensor: Tensor) -> float:
    """`relative_error`, but where the reference has no number, any answer will do."""
    if expected.dtype.kind == "f" and expected.size == actual.size:
        actual = np.where(np.isfinite(expected), actual.reshape(expected.shape), expected)
    return relative_error(expected, actual, tensor)


def gaps(expected: list[Sample], actual: list[Sample], tensors: list[Tensor]) -> list[float]:
    """For each tensor, the worst over samples."""
    return [
        max(gap(a[position], b[position], tensor) for a, b in zip(expected, actual, strict=True))
        for position, tensor in enumerate(tensors)
    ]


def sensitivity(
    cpu: Runner, graph: Graph, tensors: list[Tensor], samples: list[Sample], expected: list[Sample]
) -> list[float]:
    """How far each tensor moves on the CPU when every op rounds a little differently."""
    model = disturbed(graph, tensors, partial(_jitter, np.random.default_rng(0)))
    run = cpu.run(model, samples)
    return [0.0] * len(tensors) if run.failure else gaps(expected, run.outputs, tensors)


def _jitter(rng: np.random.Generator, builder: Builder, tensor: Tensor) -> Tensor:
    if not tensor.size or tensor.rank > 6:
        return tensor
    noise = rng.uniform(-1, 1, () if tensor.is_dynamic else tensor.shape)
    if tensor.dtype is DType.FLOAT32:
        factor = (1 + _FLOAT_JITTER * noise).astype(np.float32)
        return builder.op("MUL", tensor, np.asarray(factor), out=tensor.like())
    if not (
        tensor.quantization and tensor.quantization.per_tensor and 8 <= tensor.dtype.bits <= 16
    ):
        return tensor
    real = Tensor("", DType.FLOAT32, tensor.shape, signature=tensor.signature)
    offset = (_STEP_JITTER * tensor.quantization.scale[0] * noise).astype(np.float32)
    builder.op("DEQUANTIZE", tensor, out=real)
    moved = builder.op("ADD", real, np.asarray(offset), out=real.like())
    return builder.op("QUANTIZE", moved, out=tensor.like())
