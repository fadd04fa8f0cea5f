"""Models with an open batch are fixed with no opt-in, and still take any batch."""

import numpy as np
import pytest

from tests.rewrites.harness import assert_answers_kept, assert_whole_and_right, fixed, op_types
from unseam.compare.inputs import draw_inputs
from unseam.ir.open_size import SizeIsOpen, broadcast_size, open_size
from unseam.ir.text import parse

GRAPHS = {
    "strided int8 convolution": """
        y: i8[-1, 4, 4, 8](0.03, -5) = CONV_2D(
            x, const(i8[8, 1, 1, 8](0.004)), const(i32[8](0.00008)), stride_h=2, stride_w=2
        )
    """,
    "channel shuffle": """
        a: i8[-1, 7, 8, 2, 4](0.02) = RESHAPE(x, [-1, 7, 8, 2, 4])
        b: i8[-1, 7, 8, 4, 2](0.02) = TRANSPOSE(a, [0, 1, 2, 4, 3])
        y: i8[-1, 7, 8, 8](0.02) = RESHAPE(b, [-1, 7, 8, 8])
    """,
    "slice that drops an axis": """
        y: i8[-1, 8, 8](0.02) = STRIDED_SLICE(
            x, [0, 3], [0, 4], [1, 1], begin_mask=1, end_mask=1, shrink_axis_mask=2
        )
    """,
}


@pytest.mark.gpu
@pytest.mark.parametrize("body", GRAPHS.values(), ids=GRAPHS)
def test_whole_on_the_gpu_and_the_same_at_another_batch(litert, body):
    original = parse(f"\n        x = i8[-1, 7, 8, 8](0.02){body}")
    model = fixed(litert, original, "gpu").model
    assert model.graphs[0].inputs[0].signature == (-1, 7, 8, 8)
    assert_whole_and_right(litert, original, model, "gpu")
    sample = draw_inputs(original.graphs[0], 0, shapes={"x": (5, 7, 8, 8)})
    ((expected,),), ((actual,),) = (
        litert.run(m, [sample], "builtin").outputs for m in (original, model)
    )
    assert len(expected) == 5
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    "text",
    [
        "y: f32[-1, 6, 8] = PAD(f32[-1, 6, 8], [[1, 2], [0, 0], [0, 0]])",
        "y: f32[-1, -1, 2, 2, 2] = TANH(f32[-1, -1, 2, 2, 2])",
        "SHAPE(f32[-1, 6, 8], out_type=i32)",
    ],
)
def test_what_depends_on_the_size_is_left_alone(litert, text):
    assert op_types(fixed(litert, text, "gpu").model) == op_types(parse(text))


@pytest.mark.parametrize(
    ("begin", "end", "stride", "masks", "taken"),
    [
        (0, 128, 1, (3, 1), np.s_[:128]),
        (-16, 0, 1, (1, 3), np.s_[-16:]),
        (-500, 500, 1, (1, 1), np.s_[-500:500]),
        (0, 0, 77, (3, 3), np.s_[::77]),
        (0, 0, -1, (3, 3), np.s_[::-1]),
        (0, 2**31 - 1, 1, (1, 1), np.s_[:]),
    ],
)
@pytest.mark.parametrize("size", [1, 7, 600])
def test_a_slice_of_the_open_axis_holds_at_any_size(litert, begin, end, stride, masks, taken, size):
    text = f"""STRIDED_SLICE(f32[1, -1], [0, {begin}], [0, {end}], [1, {stride}],
        begin_mask={masks[0]}, end_mask={masks[1]}, out=f32[1, -1])"""
    x = np.arange(size)[None]
    (answer,) = assert_answers_kept(litert, text, [x])
    assert answer.tolist() == x[:, taken].tolist()


SHUFFLED = "[-1, 3, 2, 2, 4]"


@pytest.mark.parametrize("sizes", [(1, 5), (5, 1), (5, 5)])
def test_two_open_dimensions_may_broadcast(litert, sizes):
    text = f"y: f32{SHUFFLED} = SUB(f32{SHUFFLED}, f32{SHUFFLED})"
    inputs = [np.random.default_rng(n).normal(size=(n, 3, 2, 2, 4)) for n in sizes]
    assert_answers_kept(litert, text, inputs)


def test_open_dimensions_from_one_source_are_one(litert):
    text = f"""
        x: f32{SHUFFLED} = RESHAPE(f32[-1, 3, 4, 4], {SHUFFLED})
        y: f32{SHUFFLED} = SUB(TANH(x, out=f32{SHUFFLED}), x)
        z: f32[-1, 3, 4, 4] = RESHAPE(y, [-1, 3, 4, 4])"""
    assert max(op.output.rank for op in fixed(litert, text, "gpu").model.ops()) == 4
    assert_answers_kept(litert, text, [np.random.default_rng(0).normal(size=(5, 3, 4, 4))])


def test_an_open_size_answers_only_what_holds_at_every_size():
    n, m = open_size(1), open_size(1)
    assert (n * 12 // 4, n * 12 // (n * 3), (n - 3) // 1 + 3, n * 8 % 4) == (3 * n, 4, n, 0)
    assert n != 1 and 2 * n > n > 0
    assert broadcast_size(n, broadcast_size(n, m)) == broadcast_size(m, n)
    questions = [
        *(lambda: n == 7, lambda: n < 128, lambda: n == m, lambda: n * m, lambda: n // 2),
        *(lambda: range(n), lambda: n in {7}, lambda: np.array([n], np.int32), lambda: n - 1 > 1),
    ]
    for question in questions:
        with pytest.raises(SizeIsOpen):
            question()


@pytest.mark.parametrize(("begin", "length"), [(-3, 3), (-3, 2), (2, 3), (-20, 4)])
def test_an_offset_counts_from_the_start_of_the_slice(litert, begin, length):
    text = f"STRIDED_SLICE(f32[8], [{begin}], [{length}], [1], offset=True)"
    assert parse(text).graphs[0].outputs[0].shape == (length,)
    (answer,) = assert_answers_kept(litert, text, [np.arange(8)])
    assert answer.tolist() == list(range(8))[begin:][:length]
