"""Ops on images: pools, resizing, and moves between space, depth and batch."""

import math

from conformance.cases.sketch import Sketch, Value, generates


def _image(s: Sketch, kinds: str, height: int, width: int, depth: int | None = None) -> Value:
    return s.operand(s.element(kinds), (s.batch(), height, width, depth or s.size()))


@generates("AVERAGE_POOL_2D MAX_POOL_2D", weight=6)
@generates("L2_POOL_2D")
def pool(s: Sketch) -> None:
    kinds = "f32" if s.op_type == "L2_POOL_2D" else "f32 qi8 qu8 qi16"
    x = _image(s, kinds, s.between(3, 9), s.between(3, 9))
    extent, stride = s.pick(1, 2, 2, 3, 3), s.pick(1, 2, 2, 3)
    height, width = s.pick(*[(extent, extent)] * 4, (extent, s.between(1, 3)), x.shape[1:3])
    s.op(
        x,
        padding=s.pick("SAME", "VALID"),
        filter_height=height,
        filter_width=width,
        stride_h=stride,
        stride_w=stride if s.chance(0.8) else s.between(1, 3),
        fused_activation_function=s.activation(),
    )


@generates("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", weight=5)
def resize(s: Sketch) -> None:
    x = _image(s, "f32 qi8 qu8 qi16", s.size(), s.size())
    size = [n * 2 for n in x.shape[1:3]] if s.chance(0.5) else [s.between(1, 10), s.between(1, 10)]
    corners, centres = s.pick((False, False), (True, False), (False, True))
    s.op(x, s.setting(size), align_corners=corners, half_pixel_centers=centres)


@generates("DEPTH_TO_SPACE SPACE_TO_DEPTH", weight=3)
def depth_blocks(s: Sketch) -> None:
    block = s.pick(1, 2, 2, 2, 3, 4)
    side, deep = (1, block**2) if s.op_type == "DEPTH_TO_SPACE" else (block, 1)
    height, width, depth = (s.between(1, 4) * factor for factor in (side, side, deep))
    s.op(_image(s, "f32 qi8 qu8 i32 i64", height, width, depth), block_size=block)


@generates("BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND", weight=2)
def batch_blocks(s: Sketch) -> None:
    blocks = [s.pick(1, 2, 2, 3) for _ in range(s.pick(1, 2, 2, 2))]
    counts, batch = [s.between(3, 4) for _ in blocks], s.batch()
    edges = [[s.pick(0, 0, 1), s.pick(0, 0, 1)] for _ in blocks]
    if s.op_type == "BATCH_TO_SPACE_ND":
        shape = batch * math.prod(blocks), *counts, s.size()
    else:
        sizes = [n * block - sum(e) for n, block, e in zip(counts, blocks, edges, strict=True)]
        shape = batch, *sizes, s.size()
    x = s.operand(s.element("f32 qi8 qu8 qi16 i32 i64"), shape)
    s.op(x, s.setting(blocks), s.setting(edges))


@generates("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(s: Sketch) -> None:
    x = _image(s, "f32", s.size(), s.size())
    s.op(x, radius=s.between(0, 4), bias=s.pick(1.0, 2.0), alpha=0.25, beta=s.pick(0.5, 0.75, 1.0))
