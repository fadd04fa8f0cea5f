"""The bytes that TFLite Micro's reference kernels ask of its arena."""

import math
from contextlib import suppress

from unseam.ir import DType, Op, Tensor
from unseam.ir.custom_options import named_options
from unseam.ir.shapes import output_shapes
from unseam.ir.validate import OPERAND_ERRORS

_WORD = 4
_POINTER = 8  # the larger of a host's and a microcontroller's
_ACCUMULATORS = {DType.INT8: 4, DType.INT16: 8}
_RESIZING = (
    *("BATCH_MATMUL", "DEPTH_TO_SPACE", "EMBEDDING_LOOKUP", "GATHER", "GATHER_ND"),
    *("L2_POOL_2D", "SPACE_TO_DEPTH"),
)


def tensor_bytes(tensor: Tensor) -> int:
    """0 for strings and variants, which have no fixed size. Narrow integers are not packed."""
    width = _WORD if tensor.dtype is DType.RESOURCE else -(-tensor.dtype.bits // 8)
    return _element_count(tensor) * width


def _element_count(tensor: Tensor) -> int:
    """A few kernels replace the shape that the file gives their output before memory is planned."""
    if tensor.producer and tensor.producer.type in _RESIZING:
        with suppress(*OPERAND_ERRORS):
            return max(tensor.size, math.prod(output_shapes(tensor.producer)[0]))
    return tensor.size


def scratch_bytes(op: Op) -> list[int]:
    """The buffers that the op needs while it runs, in the order in which it asks for them."""
    try:
        return [size for size in _scratch(op) if size > 0]
    except OPERAND_ERRORS:  # Micro refuses such an op too
        return []


def _scratch(op: Op) -> list[int]:
    match op.label:
        case "ADD_N":
            return [_POINTER * len(op.inputs)]
        case "CONV_2D" | "DEPTHWISE_CONV_2D" | "FULLY_CONNECTED":
            return [op.weights.size] if op.weights.dtype is DType.INT4 else []
        case "MIRROR_PAD":
            return [_WORD * op.inputs[0].rank] * 2
        case "MEAN" | "SUM" | "REDUCE_MAX" | "REDUCE_MIN" | "REDUCE_ALL":
            return _reduction(op)
        case "SVDF":
            x, filters = op.data, op.weights.shape[0]
            outputs = [_WORD * op.output.size] if x.dtype is DType.INT8 else []
            return [_WORD * x.shape[0] * filters, *outputs]
        case "TRANSPOSE_CONV":
            return _transposed_convolution(op)
        case "UNIDIRECTIONAL_SEQUENCE_LSTM":
            return [op["cell_state"].nbytes] * 4  # the cell state, for each gate
        case "TFLite_Detection_PostProcess":
            return _detection(op)
        case "SignalRfft":
            return [int(named_options(op)["fft_length"]) * op.output.dtype.bits // 8]
    return []


def _reduction(op: Op) -> list[int]:
    x, axes = op.inputs[:2]
    accumulates = op.type in ("MEAN", "SUM") and x.dtype in _ACCUMULATORS
    return [_WORD * op.output.size if accumulates else 0, _WORD * x.rank, _WORD * axes.size]


def _transposed_convolution(op: Op) -> list[int]:
    dtype, bias = op.data.dtype, op.bias
    width = _ACCUMULATORS.get(dtype, 0)
    widened_bias = bias.size if bias and bias.dtype is dtype is DType.INT16 else 0
    return [width * widened_bias, width * op.output.size]


def _detection(op: Op) -> list[int]:
    options = named_options(op)
    most, classes = int(options["max_detections"]), int(options["num_classes"])
    encodings, predictions = op.inputs[:2]
    boxes, scores = encodings.shape[1], math.prod(predictions.shape[1:3])
    words_per_box = [1, 1, most, most, 1, most, max(classes, most), min(boxes, most)]
    return [boxes, _WORD * 4 * boxes, _WORD * scores, *(_WORD * n * boxes for n in words_per_box)]
