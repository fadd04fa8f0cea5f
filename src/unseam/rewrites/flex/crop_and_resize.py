import numpy as np

from unseam.ir import Array, Builder, DType, Tensor
from unseam.lowering.terms import Term
from unseam.rewrites.flex.node import Node, flex_rewrite
from unseam.rewrites.flex.sampling import Sampler
from unseam.rewrites.rewrite import Exactness, Example, constant_ints, require

_MAX_SIDE = 2**14


@flex_rewrite(
    "flex-crop-and-resize",
    Exactness.ROUNDING,
    on="CropAndResize",
    examples=[
        Example(
            "gpu",
            f"""
            CUSTOM(f32[1, 8, 8, 4], {boxes}, [0, 0], [3, 3], code='FlexCropAndResize',
                out=f32[2, 3, 3, 4])
            """,
        )
        for boxes in ("[[0.1, 0.2, 0.9, 0.7], [0.5, 0.0, 1.2, 1.0]]", "f32[2, 4]")
    ],
)
def flex_crop_and_resize(node: Node, b: Builder) -> Tensor:
    """Cut boxes out of an image by gathering the pixels around each sample and blending them.

        FlexCropAndResize(image, boxes)  ->  four GATHERs, weighted and added

    The boxes may be computed at run time. If they are stored, the indexes and weights fold.
    Computed boxes stay off an accelerator if a side of the image is longer than 1,024.
    """
    image, boxes, sources, size = node.inputs
    method, (height, width) = node.get("method", "bilinear"), constant_ints(size, "size of a crop")
    require(method in ("bilinear", "nearest"), f"its method {method} is unknown")
    require(min(height, width) > 0 and max(height, width) <= _MAX_SIDE, "its size is out of range")
    count = sources.size
    require(count and boxes.shape == (count, 4), "it has no boxes")
    batch = Term(b, sources).clipped(0, image.shape[0] - 1).reshaped(1, count, 1, 1)
    sampler = Sampler(b, b.cast(image, DType.FLOAT32), batch.tensor)
    corners = b.reshape(boxes, [1, count, 1, 4])
    top, left, bottom, right = (Term(b, b.narrow(corners, 3, i, 1)) for i in range(4))
    rows, columns = np.indices((height, width)).reshape(2, 1, 1, -1, 1)
    y = _positions(top, bottom, sampler.height, rows)
    x = _positions(left, right, sampler.width, columns)
    if node.may_use_float16 and not boxes.is_constant:
        sampler.require_fits_float16()
        y = _kept_inside(y, top, bottom, sampler.height)
        x = _kept_inside(x, left, right, sampler.width)
    crops = sampler.bilinear(y, x) if method == "bilinear" else sampler.nearest(y, x)
    filled = crops.where(sampler.within(y, x), node.get("extrapolation_value", 0.0))
    return b.reshape(filled.tensor, [count, height, width, sampler.channels])


def _positions(start: Term, end: Term, size: int, steps: Array) -> Term:
    """In TensorFlow's order of operations, since rounding decides what lies outside the image."""
    if not steps.any():
        return (start + end) * 0.5 * np.full(steps.shape, size - 1)
    return start * (size - 1) + (end - start) * (size - 1) / float(steps.max()) * steps


def _kept_inside(position: Term, start: Term, end: Term, size: int) -> Term:
    """Undo float16's rounding where it takes the last sample of a box over the image's edge.

    TensorFlow's own rounding does that too, by far less, and that must stay as it is.
    """
    low, high = start.op("MINIMUM", end), start.op("MAXIMUM", end)
    inside = low.op("GREATER_EQUAL", 0).op("LOGICAL_AND", high.op("LESS_EQUAL", 1))
    clipped = position.clipped(0, size - 1)
    # Float32 is off by less than 2**-19 of the largest position. Float16 holds that in two factors.
    far = (abs(position - clipped) * 2**10).op("GREATER", high * ((size - 1) * 2**-9))
    return clipped.where(far.op("LOGICAL_AND", inside), position)
