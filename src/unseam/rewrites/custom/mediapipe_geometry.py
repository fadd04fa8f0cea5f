"""MediaPipe's ops that warp images and landmarks."""

import numpy as np

from unseam.ir import Builder, Op, Tensor
from unseam.lowering.terms import Term
from unseam.rewrites.custom.declare import count, custom_rewrite, number, option
from unseam.rewrites.flex.sampling import Sampler
from unseam.rewrites.rewrite import Context, Exactness, Example, require

_VERSION = 2  # of the transforms; the first had other conventions
_MATRIX_SIZE = 16
_AFFINE_ENTRIES = (0, 1, 3, 4, 5, 7)  # where a 4 by 4 matrix holds a transform of the plane


def _sampler(b: Builder, image: Tensor, batch: Tensor, context: Context) -> Sampler:
    sampler = Sampler(b, image, batch)
    if context.may_use_float16:
        sampler.require_fits_float16()
    return sampler


@custom_rewrite(
    "custom-resampler",
    Exactness.ROUNDING,
    on="Resampler",
    examples=[
        Example(
            "xnnpack",
            """
            CUSTOM(f32[1, 1, 2, 3], [[[[0.5, 0.0], [1.5, 0.0]]]], code='Resampler',
                out=f32[1, 1, 2, 3])
            """,
        )
    ],
)
def custom_resampler(op: Op, b: Builder, context: Context) -> Tensor:
    """Warp an image by gathering the pixels around each position and blending them.

        Resampler(image, positions)  ->  four GATHERs, weighted and added

    Pixels outside the image count as zero.
    """
    image, warp = op.inputs
    require(warp.rank == 4 and warp.shape[::3] == (image.shape[0], 2), "its positions are no grid")
    x, y = (Term(b, b.narrow(warp, 3, i, 1)) for i in range(2))
    batch = b.constant(np.arange(image.shape[0], dtype=np.int32).reshape(-1, 1, 1, 1))
    return _sampler(b, image, batch, context).bilinear(y, x, fade=True).tensor


@custom_rewrite(
    "custom-affine-transform",
    Exactness.ROUNDING,
    on="TransformLandmarks TransformTensorBilinear",
    examples=[
        Example(
            "gpu",
            """
            CUSTOM(f32[1, 6, 6, 4], f32[1, 4, 4], code='TransformTensorBilinear', op_version=2,
                out=f32[1, 3, 3, 4])
            """,
        ),
        Example(
            "gpu",
            """
            CUSTOM(f32[1, 5, 3], f32[1, 4, 4], code='TransformLandmarks', op_version=2,
                out=f32[1, 5, 3])
            """,
        ),
    ],
)
def custom_affine_transform(op: Op, b: Builder, context: Context) -> Tensor:
    """Apply MediaPipe's 4 by 4 matrix to landmarks, or to the pixel grid of a crop.

    TransformLandmarks(points, m)  ->  x * m[:, 0] + y * m[:, 1] + m[:, 3]
    TransformTensorBilinear(image, m)  ->  four GATHERs at the transformed grid, blended
    """
    require(op.version == _VERSION, f"only version {_VERSION} of it has a builtin form")
    source, matrix = op.inputs
    require(source.shape[0] == 1 and matrix.size == _MATRIX_SIZE, "it works on a batch")
    flat = b.reshape(matrix, [1, 1, 1, _MATRIX_SIZE])
    entries = [Term(b, b.narrow(flat, 3, at, 1)) for at in _AFFINE_ENTRIES]
    matrix_rows = entries[:3], entries[3:]
    if op.label == "TransformLandmarks":
        require(source.rank == 3 and source.shape[2] in (2, 3), "its landmarks are not points")
        points = b.reshape(source, [1, *source.shape])
        x, y, *depth = (b.narrow(points, 3, i, 1) for i in range(source.shape[2]))
        moved = [(Term(b, x) * p + Term(b, y) * q + shift).tensor for p, q, shift in matrix_rows]
        return b.reshape(b.concat(moved + depth, 3), source.shape)
    _, height, width, _ = op.output.shape
    rows, columns = np.indices((height, width)).reshape(2, 1, height, width, 1)
    # The matrix maps the centres of pixels, which lie half a step from their numbers.
    u, v = (p * columns + q * rows + (shift + ((p + q) * 0.5 - 0.5)) for p, q, shift in matrix_rows)
    sampler = _sampler(b, source, b.constant(0), context)
    return sampler.bilinear(v, u).where(sampler.within(v, u), 0).tensor


@custom_rewrite(
    "custom-landmarks-to-matrix",
    Exactness.ROUNDING,
    on="Landmarks2TransformMatrix",
    examples=[
        Example(
            "gpu",
            """
            CUSTOM(f32[1, 8, 3], code='Landmarks2TransformMatrix', op_version=2, out=f32[1, 4, 4],
                options={'subset_idxs': [1, 3, 4, 6], 'left_rotation_idx': 1,
                    'right_rotation_idx': 6, 'output_height': 4, 'output_width': 4,
                    'scale_x': 1.5, 'scale_y': 1.5})
            """,
        )
    ],
)
def custom_landmarks_to_matrix(op: Op, b: Builder, context: Context) -> Tensor:
    """Compute with builtins the matrix that maps a crop onto the turned box around some landmarks.

    Landmarks2TransformMatrix(points)  ->  ATAN2 for the angle, REDUCE_MIN and MAX for the box
    """
    require(op.version == _VERSION, f"only version {_VERSION} of it has a builtin form")
    require(number(op, "multiplier", 1) == 1, "MediaPipe's engines differ on its multiplier")
    (landmarks,), subset = op.inputs, option(op, "subset_idxs")
    points = b.reshape(landmarks, [1, 1, -1, 3])

    def coordinates(numbers: list[int]) -> list[Term]:
        known = isinstance(numbers, list) and all(n in range(points.shape[2]) for n in numbers)
        require(known and numbers, "it names a landmark that does not exist")
        chosen = b.op("GATHER", points, list(map(int, numbers)), axis=2)
        return [Term(b, b.narrow(chosen, 3, i, 1)) for i in range(2)]

    left, right = (coordinates([option(op, f"{end}_rotation_idx")]) for end in ("left", "right"))
    slope = (right[1] - left[1]).op("ATAN2", right[0] - left[0])
    angle = number(op, "target_rotation_radians", 0) - slope
    cos, sin = angle.op("COS"), angle.op("SIN")
    x, y = coordinates(subset)
    step_x, start_x = _extent(op, x * cos - y * sin, "x", "width")
    step_y, start_y = _extent(op, x * sin + y * cos, "y", "height")
    first = [cos * step_x, sin * step_y, cos * start_x + sin * start_y]
    second = [-(sin * step_x), cos * step_y, cos * start_y - sin * start_x]
    entries = b.concat([term.tensor for term in first + second], 3)
    placement = np.eye(_MATRIX_SIZE, dtype=np.float32)[:, _AFFINE_ENTRIES]
    rest = np.diag(np.array([0, 0, 1, 1], np.float32)).ravel()
    matrix = b.op("FULLY_CONNECTED", entries, placement, rest, keep_num_dims=True)
    return b.reshape(matrix, [1, 4, 4])


def _extent(op: Op, turned: Term, axis: str, side: str) -> tuple[Term, Term]:
    """Along one side of the box: the size of a pixel of the crop, and where the crop starts."""
    low, high = turned.reduced("REDUCE_MIN", [2]), turned.reduced("REDUCE_MAX", [2])
    length = (high - low) * number(op, f"scale_{axis}")
    return length / count(op, f"output_{side}"), (low + high - length) * 0.5
