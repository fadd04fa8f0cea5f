"""Well-known custom ops against NumPy, and against the GPU accelerator where it has a kernel."""

import math
import struct
from itertools import product

import numpy as np
import pytest

from tests.corpus import CORPUS
from tests.rewrites.flex.case import noise
from tests.rewrites.flex.cases import windows
from tests.rewrites.flex.support import assert_same, lowered, outputs
from tests.rewrites.harness import fixed, op_types
from unseam.compare.inputs import draw_inputs
from unseam.ir.text import parse
from unseam.rewrites.rewrite import NotApplicable
from unseam.tflite import read_model


def declared(array):
    return f"f32{list(array.shape)}"


def custom(name, operands, results, options=None, version=1):
    inputs = ", ".join(x if isinstance(x, str) else declared(x) for x in operands)
    out = ", ".join(map(declared, results))
    return parse(
        f"CUSTOM({inputs}, code={name!r}, out=[{out}], options={options!r}, op_version={version})"
    )


def check(litert, name, sample, results, options=None, version=1):
    results = [np.asarray(result, np.float32) for result in results]
    model = lowered(litert, custom(name, sample, results, options, version))
    assert_same(outputs(litert.run(model, [sample], "builtin")), results)


def fields(*values):
    return struct.pack(f"<{len(values)}i", *values)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_argmax_pool_names_the_first_maximum(litert, padding):
    x = noise(2, 7, 6, 3).round() - 3
    patches = windows(x, (3, 2), (2, 1), padding, fill=-np.inf)
    places = patches.reshape(*patches.shape[:3], 6, 3)
    options = fields(1 if padding == "SAME" else 2, 1, 2, 2, 3, 0)
    check(litert, "MaxPoolingWithArgmax2D", [x], [places.max(3), places.argmax(3) + 0.1], options)


@pytest.mark.gpu
def test_lowered_argmax_pool_is_right_on_the_gpu(litert):
    x, y = noise(1, 8, 8, 3) - 3, noise(1, 4, 4, 3)
    model = lowered(litert, custom("MaxPoolingWithArgmax2D", [x], [y, y], fields(1, 2, 2, 3, 3, 0)))
    run = litert.run(model, [[x]], "gpu")
    assert run.observation.outcome == "whole"
    assert_same(outputs(run), outputs(litert.run(model, [[x]], "builtin")))


def test_unpooling_puts_each_value_in_its_place(litert):
    x, places = noise(2, 3, 4, 2), noise(2, 3, 4, 2, low=0, high=6, dtype=int)
    y = np.zeros((2, 6, 12, 2))
    for (n, i, j, c), place in np.ndenumerate(places):
        y[n, 2 * i + place // 3, 3 * j + place % 3, c] = x[n, i, j, c]
    check(litert, "MaxUnpooling2D", [x, np.float32(places + 0.1)], [y], fields(1, 3, 2, 3, 2, 0))


def test_a_pool_and_its_unpooling_are_lowered_together(litert):
    text = f"""
        y, indexes = CUSTOM(f32[1, 5, 5, 4], code='MaxPoolingWithArgmax2D',
            options={fields(2, 1, 1, 2, 2, 0)!r}, out=[f32[1, 4, 4, 4], f32[1, 4, 4, 4]])
        CUSTOM(y, indexes, code='MaxUnpooling2D', options={fields(2, 2, 2, 2, 2, 0)!r},
            out=f32[1, 8, 8, 4])
    """
    assert not any(op.type == "CUSTOM" for op in fixed(litert, text, "xnnpack").model.ops())


@pytest.mark.parametrize(("padding", "size"), [(1, (8, 9)), (2, (9, 10))])
def test_transposed_convolution_matches_xnnpack(litert, padding, size):
    x, operands = noise(1, 4, 3, 2), ["const(f32[5, 3, 4, 2])", "const(f32[5])"]
    y = np.zeros((1, *size, 5))
    model = custom("Convolution2DTransposeBias", [x, *operands], [y], fields(padding, 3, 2))
    actual = outputs(litert.run(lowered(litert, model), [[x]], "builtin"))
    assert_same(actual, outputs(litert.run(model, [[x]], "xnnpack")))


def blended(image, x, y):
    """Bilinear, with zeros around the image."""
    total = np.zeros(image.shape[2])
    for i, j in product(range(image.shape[0]), range(image.shape[1])):
        total += image[i, j] * max(1 - abs(y - i), 0) * max(1 - abs(x - j), 0)
    return total


def test_resampler(litert):
    images, warp = noise(2, 4, 5, 3), noise(2, 4, 5, 2, low=-2, high=6)
    warp[0, 0, :2] = [[1e30, 0], [4, 3]]
    y = [blended(images[at[0]], *warp[at]) for at in np.ndindex(2, 4, 5)]
    check(litert, "Resampler", [images, warp], [np.reshape(y, images.shape)])


def test_resampler_survives_nan(litert):
    image, warp = noise(1, 2, 2, 1), np.full((1, 2, 2, 2), np.nan, np.float32)
    model = lowered(litert, custom("Resampler", [image, warp], [image]))
    assert not litert.run(model, [[image, warp]], "builtin").failure


def test_tensor_transform(litert):
    image, matrix, y = noise(1, 6, 5, 2), noise(1, 4, 4), np.zeros((1, 3, 4, 2))
    matrix[0, :2] = [[1.1, 0.4, 9, 0.3], [-0.5, 1.7, 9, 1.1]]
    for i, j in np.ndindex(3, 4):
        u, v = matrix[0, :2] @ [j + 0.5, i + 0.5, 0, 1] - 0.5
        y[0, i, j] = blended(image[0], u, v) * (0 <= u <= 4 and 0 <= v <= 5)
    assert 0 < np.count_nonzero(y) < y.size
    check(litert, "TransformTensorBilinear", [image, matrix], [y], version=2)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_landmark_transform(litert, dimensions):
    points, matrix = noise(1, 7, dimensions), noise(1, 4, 4)
    y = points.copy()
    y[0, :, :2] = points[0, :, :2] @ matrix[0, :2, :2].T + matrix[0, :2, 3]
    check(litert, "TransformLandmarks", [points, matrix], [y], version=2)


BOX = {
    "subset_idxs": [0, 2, 3, 5, 8], "left_rotation_idx": 4, "right_rotation_idx": 1,
    "target_rotation_radians": 0.5, "output_width": 6, "output_height": 4,
    "scale_x": 1.5, "scale_y": 2.0,
}  # fmt: skip


def test_landmarks_to_matrix(litert):
    points = noise(1, 9, 3)
    plane = points[0, :, 0] + 1j * points[0, :, 1]
    turn = np.exp(1j * (0.5 - np.angle(plane[1] - plane[4])))
    turned = plane[BOX["subset_idxs"]] * turn
    low, high = (complex(end(turned.real), end(turned.imag)) for end in (min, max))
    across, down = (high - low).real * 1.5 / 6 / turn, 1j * (high - low).imag * 2 / 4 / turn
    columns = np.array([across, down, 0, (low + high) / 2 / turn - 3 * across - 2 * down])
    matrix = [[columns.real, columns.imag, [0, 0, 1, 0], [0, 0, 0, 1]]]
    check(litert, "Landmarks2TransformMatrix", [points], [matrix], BOX, version=2)


@pytest.mark.parametrize(
    ("options", "version", "reason"),
    [
        (BOX, 1, "only version 2"),
        (BOX | {"subset_idxs": [9]}, 2, "landmark that does not exist"),
        (BOX | {"subset_idxs": "all"}, 2, "landmark that does not exist"),
        (BOX | {"output_width": 0}, 2, "output_width is malformed"),
        ({}, 2, "lacks the option"),
        (b"\xff\x01", 2, "not a FlexBuffer map"),
    ],
)
def test_bad_options_are_declined(litert, options, version, reason):
    model = custom(
        "Landmarks2TransformMatrix", [noise(1, 9, 3)], [noise(1, 4, 4)], options, version
    )
    with pytest.raises(NotApplicable, match=reason):
        lowered(litert, model)


NORMS = pytest.mark.parametrize("kind", ["GroupNorm", "LayerNorm", "RmsNorm"])
NORM_OPTIONS = {"epsilon": 0.25, "num_groups": 2}


@NORMS
def test_norms(litert, kind):
    x, (scale, shift) = noise(2, 3, 5, 8), noise(2, 8)
    rows, axes = (x.reshape(2, 15, 2, 4), (1, 3)) if kind == "GroupNorm" else (x, 3)
    rows = rows if kind == "RmsNorm" else rows - rows.mean(axes, keepdims=True)
    y = (rows / np.sqrt((rows**2).mean(axes, keepdims=True) + 0.25)).reshape(x.shape) * scale
    sample, y = ([x, scale], y) if kind == "RmsNorm" else ([x, scale, shift], y + shift)
    check(litert, f"custom_call.{kind}", sample, [y], NORM_OPTIONS)


@pytest.mark.gpu
@NORMS
@pytest.mark.parametrize("shape", [(2, 3, 5, 8), (2, 5, 8)])
def test_norms_match_the_gpu(litert, kind, shape):
    x, weights = noise(*shape), ["const(f32[8])"] * (1 if kind == "RmsNorm" else 2)
    assert_matches_gpu(litert, custom(f"custom_call.{kind}", [x, *weights], [x], NORM_OPTIONS), [x])


@pytest.mark.gpu
def test_pixel_shuffle_and_resampler_match_the_gpu(litert):
    x, warp = noise(1, 3, 3, 8), noise(1, 3, 3, 2, low=-2, high=4)
    shuffle = custom("custom_call.PixelShuffle", [x], [noise(1, 6, 6, 2)], {"block_size": 2})
    assert_matches_gpu(litert, shuffle, [x])
    assert_matches_gpu(litert, custom("Resampler", [x, warp], [x]), [x, warp])


def assert_matches_gpu(litert, model, sample):
    run = litert.run(model, [sample], "gpu")
    assert run.observation.outcome == "whole"
    actual = outputs(litert.run(lowered(litert, model), [sample], "builtin"))
    assert_same(actual, outputs(run), tolerance=1e-4)


@pytest.mark.corpus
def test_attention_mesh_runs_on_stock_litert(litert):
    original = read_model(CORPUS / "models/mp_face_landmark_with_attention.tflite")
    model = fixed(litert, original, "gpu").model
    assert not set(op_types(model)) & {op.label for op in original.ops() if op.type == "CUSTOM"}
    run = litert.run(model, [draw_inputs(model.graphs[0], 2)], "xnnpack")
    assert all(math.isfinite(y.sum()) for y in outputs(run))
