"""What earlier releases refuse. Measured on tflite-runtime 2.14, and on LiteRT 1.0 and 1.4."""

from collections.abc import Iterator

from unseam.ir import Op
from unseam.targets import forms
from unseam.targets.rule import Example, rule
from unseam.targets.xnnpack.kernels import BYTES, COMPUTING, SIGNED_WEIGHTS
from unseam.targets.xnnpack.weights import unpacks_weights

_OLD = "xnnpack@2.14"


@rule(
    "VER201",
    "built without quantised kernels",
    on=COMPUTING,
    until="2.18",
    example=Example(_OLD, "ADD(f32[4], f32[4])", "ADD(i8[4](0.1), i8[4](0.1))"),
)
def no_integers(op: Op) -> Iterator[str]:
    """In the tflite-runtime wheel, XNNPACK has no quantised kernels, and LiteRT's own run instead.

    That is a choice of this build. Another of the same release, as for Android, may have them.
    """
    is_quantised = any(tensor.dtype in BYTES | SIGNED_WEIGHTS for tensor in op.tensors)
    if is_quantised and not unpacks_weights(op):
        yield "this build has no quantised kernels"


@rule(
    "OP202",
    "op not taken before 2.18",
    on="ASSIGN_VARIABLE BATCH_MATMUL GELU MEAN READ_VARIABLE RSQRT VAR_HANDLE",
    until="2.18",
    example=Example(_OLD, "MEAN(f32[1, 2, 3, 4], [1, 2])", "MEAN(f32[1, 2, 3, 4], [3])"),
)
def before_attention(op: Op) -> Iterator[str]:
    """XNNPACK had no kernels for attention and its norms, and left variables alone.

    It averaged an image only over its width, or its height and width.
    """
    if op.type != "MEAN":
        yield "this release has no kernel for the op"
    elif op.data.rank != 4 or forms.axes_of(op) not in ({2}, {1, 2}):
        yield "this release averages only the width, or the height and width, of an image"


@rule(
    "OP203",
    "op not taken before 2.20",
    on="COS EXP LOG REDUCE_MAX REDUCE_MIN SIN SUM",
    until="2.20",
    example=Example(_OLD, "SQRT(ABS(f32[4]))", "EXP(f32[4])"),
)
def before_reductions(op: Op) -> Iterator[str]:
    """XNNPACK had no kernels for these functions and reductions."""
    yield "this release has no kernel for the op"
