"""How large an op's running sums grow, which its output need not show."""

import math

import numpy as np

from unseam.compare.error import real
from unseam.compare.instrument import assembled
from unseam.diagnose.pieces import with_weights
from unseam.diagnose.trace import Values
from unseam.execute.runner import Runner
from unseam.ir import Array, DType, Op, Tensor, opset
from unseam.ir.copying import free_tensors
from unseam.ir.floats import HALF
from unseam.ir.values import real_value

_PRODUCTS = opset.PRODUCTS - {"CONV_3D_TRANSPOSE"}
_PREFIXES = 8  # points along the channels at which a sum of products is read


def accumulator_peak(op: Op, values: Values, cpu: Runner) -> float:
    """Summing in the order of storage. 0 for an op that sums nothing, or that cannot overflow."""
    source = op.get("data")
    if source not in values or op.output not in values:
        return 0.0
    if not (source.dtype.is_float or source.quantization):
        return 0.0
    x = real(values[source], source)
    match op.type:
        case "MEAN" | "SUM" if (axes := op["axis"].ints()) and x.ndim:
            reduced = sorted({axis % x.ndim for axis in axes})
            rows = np.moveaxis(x, reduced, range(len(reduced)))
            terms = rows.reshape(math.prod(x.shape[axis] for axis in reduced), -1)
            return peak(np.cumsum(terms, axis=0, dtype=np.float64))
        case "AVERAGE_POOL_2D":
            height = min(op.options["filter_height"], x.shape[1])
            width = min(op.options["filter_width"], x.shape[2])
            return float(peak(real(values[op.output], op.output)) * height * width)
        case "L2_NORMALIZATION":
            return peak(np.square(x, dtype=np.float64).sum(axis=-1))
        case "SOFTMAX" | "LOG_SOFTMAX" if x.shape[-1:] > (HALF.largest,):
            shifted = (x - x.max(axis=-1, keepdims=True)) * op.options.get("beta", 1.0)
            return peak(np.exp(shifted).sum(axis=-1))
    if op.type in _PRODUCTS and source.dtype is op.output.dtype is DType.FLOAT32:
        return _products_peak(op, source, values, cpu)
    return 0.0


def peak(values: Array) -> float:
    """The largest finite magnitude."""
    magnitudes = np.abs(values)
    return float(magnitudes.max(initial=0, where=np.isfinite(magnitudes)))


def _products_peak(op: Op, source: Tensor, values: Values, cpu: Runner) -> float:
    """LiteRT's own kernel, with no activation, on ever more of the input's channels."""
    x = values[source]
    weights = values[op.weights] if op.weights in values else real_value(op.weights)
    axis = -2 if op.options.get("adj_x") else -1
    if weights is not None:
        terms = x.shape[axis] if op.type == "BATCH_MATMUL" else weights.size
        if op.type in ("CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"):
            terms //= len(weights)
        if peak(x) * peak(weights) * terms <= HALF.largest:
            return 0.0
    bare = op.copy(op.inputs, op.outputs)
    if op.activation != "NONE":
        bare.options["fused_activation_function"] = "NONE"
    ops = [*with_weights([op])[:-1], bare]
    inputs = free_tensors(ops)
    if not all(tensor in values for tensor in inputs):
        return 0.0
    channels = np.arange(x.shape[axis]).reshape(-1, *[1] * (-1 - axis))
    ends = np.unique(np.linspace(0, len(channels), _PREFIXES + 1).round())[1:]
    samples = [[x * (channels < end) if t is source else values[t] for t in inputs] for end in ends]
    run = cpu.run(assembled(ops, op.outputs, inputs), samples)
    return max((peak(outputs[0]) for outputs in run.outputs), default=0.0)
