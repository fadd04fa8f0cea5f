import numpy as np

from unseam.ir import Builder, Op, Tensor, same_quantization
from unseam.ir.floats import SINGLE
from unseam.ir.ranges import value_range
from unseam.ir.shapes import same_padding, window_count
from unseam.ir.values import real_value
from unseam.rewrites.any_batch import DYNAMIC
from unseam.rewrites.fusion.affine import is_static
from unseam.rewrites.fusion.layers import window
from unseam.rewrites.rewrite import (
    Context,
    Exactness,
    Example,
    constant_ints,
    need,
    produced_by,
    require,
    rewrite,
)
from unseam.rewrites.shapes.fixed_size import has_fixed_size

_OTHER_PADDING = "the padding is not that of SAME"
_CONVOLUTION = """
x = PAD(f32[1, 6, 6, 4], [[0, 0], [1, 1], [1, 1], [0, 0]])
CONV_2D(x, const(f32[8, 3, 3, 4]), const(f32[8]), padding="VALID")
"""
_POOL = """
x = PADV2(f32[1, 6, 6, 4], [[0, 0], [1, 1], [1, 1], [0, 0]], -1e999)
MAX_POOL_2D(x, filter_height=3, filter_width=3, padding="VALID")
"""


@rewrite(
    "fold-padding",
    Exactness.ROUNDING,
    on="CONV_2D CONV_3D DEPTHWISE_CONV_2D MAX_POOL_2D",
    order=40,
    early=True,
    exact_if=lambda op: op.type == "MAX_POOL_2D" or bool(op.output.quantization),
    examples=[
        Example(target, graph) for graph in (_CONVOLUTION, _POOL) for target in ("xnnpack", "gpu")
    ],
)
def fold_padding(op: Op, b: Builder, context: Context) -> Tensor:
    """Replace a PAD before a convolution or max pool with SAME padding, where it is just that.

        CONV_2D(PAD(x, 1), w[3x3], VALID)  ->  CONV_2D(x, w, SAME)

    A max pool ignores its own padding, so the padded value must be no greater than any element:
    minus infinity, or zero after a RELU.

    At a stride over 1, what SAME adds depends on the image's size, and apps resize inputs. So the
    two must agree at every size, unless the size cannot change or a target refuses the PAD.
    """
    pad = produced_by(op.data, "PAD", "PADV2")
    x = pad.inputs[0]
    require(is_static(pad), DYNAMIC)
    require(same_quantization(x.quantization, pad.output.quantization), "the PAD requantises")
    require(op.options["padding"] == "VALID", "it pads its input itself")
    pads = np.reshape(constant_ints(pad["paddings"], "padding"), (-1, 2))
    require(not pads[[0, -1]].any(), _OTHER_PADDING)
    for size, (before, after), span in zip(x.shape[1:-1], pads[1:-1], window(op), strict=True):
        require(_is_same(size, before, after, *span), _OTHER_PADDING)
        # Both forms repeat with the stride, so these sizes stand for all.
        holds = all(_is_same(size + more, before, after, *span) for more in range(1, span[1]))
        is_safe = holds or context.findings(pad) or has_fixed_size(x)
        require(is_safe, "the padding is that of SAME only at some sizes")
    filler = _filler(pad)
    if op.type == "MAX_POOL_2D":
        least = max(value_range(x)[0], -SINGLE.largest)
        require(filler <= least, "the padded value could be the greatest in a window")
    else:
        require(filler == 0, "it is not padded with zeros")
    return b.again(op, x, *op.inputs[1:], padding="SAME")


def _is_same(size: int, before: int, after: int, extent: int, stride: int, dilation: int) -> bool:
    """Rows at the end that no window reaches make no difference."""
    count = window_count(before + size + after, extent, stride, "VALID", dilation)
    starts_alike = before == same_padding(size, extent, stride, dilation)[0]
    return starts_alike and after >= 0 and count == window_count(size, extent, stride, "SAME")


def _filler(pad: Op) -> float:
    if (given := pad.get("value")) is None:
        return 0.0
    return float(need(real_value(given), "the padded value is computed at run time").item())
