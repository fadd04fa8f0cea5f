from dataclasses import replace

import numpy as np

from unseam.ir import Model, Quantization, Tensor
from unseam.rewrites.rewrite import Context, Exactness, Example, model_rewrite

_OUTPUT_CHANNEL_AXIS = {"CONV_2D": 0, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 0}
_OUTPUT_CHANNEL_AXIS |= {"TRANSPOSE_CONV": 0}


@model_rewrite(
    "repair-quantisation",
    Exactness.EXACT,
    clears="LOAD001",
    order=0,
    examples=[
        Example(
            "xnnpack",
            """
            DEPTHWISE_CONV_2D(
                i8[1, 4, 4, 2](0.1),
                const(i8[1, 3, 3, 2]([0.01, 0.02], axis=3)),
                const(i32[2]([0.001, 0.002], axis=3)),
                out=i8[1, 4, 4, 2](0.5),
            )
            """,
        )
    ],
)
def repair_quantisation(model: Model, context: Context) -> list[str]:
    """Correct a quantised axis, or a count of zero points, where only one reading makes sense.

        bias[8], 8 scales along axis 3  ->  bias[8], 8 scales along axis 0

    Some converters gave a bias the axis of its filter. TFLite Micro never looks at it, and LiteRT
    refuses the file. No stored number changes. The original does not load, so the result cannot be
    compared with it.
    """
    count = 0
    for graph in model.graphs:
        # LiteRT checks the tensors that no op uses too.
        for tensor in dict.fromkeys(graph.declared + graph.tensors()):
            if (old := tensor.quantization) and (new := _repaired(tensor, old)):
                tensor.quantization, graph.edited = new, True
                count += 1
    tensors = "1 tensor" if count == 1 else f"{count} tensors"
    return [f"Corrected the quantisation parameters of {tensors}."] if count else []


def _repaired(tensor: Tensor, old: Quantization) -> Quantization | None:
    count, zero_point = len(old.scale), old.zero_point
    if old.scheme or not count:
        return None
    if len(zero_point) not in (1, count) and len(set(zero_point.tolist())) <= 1:
        zero_point = np.full(count, zero_point[0] if len(zero_point) else 0, np.int64)
    axis = _axis(tensor, old.axis, count)
    changed = axis != old.axis or zero_point is not old.zero_point
    return replace(old, axis=axis, zero_point=zero_point) if changed else None


def _axis(tensor: Tensor, declared: int, count: int) -> int:
    possible = [axis for axis, size in enumerate(tensor.shape) if count in (1, size)]
    if declared in possible or (declared >= 0 and not tensor.rank):
        return declared
    if count == 1:
        return 0
    # A kernel applies its weights' scales by output channel, whatever the file says.
    by_kernel = {
        _OUTPUT_CHANNEL_AXIS[op.type]
        for op in tensor.consumers
        if op.type in _OUTPUT_CHANNEL_AXIS and tensor is op.weights
    }
    meant = by_kernel or ({declared + tensor.rank} if declared < 0 else set(possible))
    return meant.pop() if len(meant) == 1 and meant <= set(possible) else declared
