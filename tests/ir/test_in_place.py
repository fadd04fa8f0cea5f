"""The real kernels are the judge: XNNPACK has its own memory, and gives the right answers."""

import random

import numpy as np
import pytest

import unseam
from tests.graphs import saved
from unseam import webnn
from unseam.ir.in_place import is_overwritten, prevent_overwriting
from unseam.ir.text import parse
from unseam.tflite import read_model

RESIDUAL = """
    x = f32[1, 8]
    y = ADD(x, TANH(x))
    h = TANH(MUL(RESHAPE(y, [8]), 0.5))
    return h, SUB(x, y)
"""
SAMPLE = [np.linspace(-1, 1, 8, dtype=np.float32).reshape(1, 8)]


def is_right(litert, model):
    own, right = (litert.run(model, [SAMPLE], on).outputs[0] for on in ("builtin", "xnnpack"))
    return all(np.allclose(a, b, atol=1e-4) for a, b in zip(own, right, strict=True))


def drawn(seed):
    """Views, kernels that write in place and ones that do not, each on a recent tensor."""
    rng, lines = random.Random(seed), ["t0 = f32[1, 8]", "t1 = TANH(t0)"]
    forms = ["RESHAPE({a}, [1, 8])"] * 3 + ["MUL({a}, 0.5)", "SUB({a}, {b})", "SOFTMAX({a})"]
    for n in range(2, 9):
        a, b = (f"t{rng.randrange(max(1, n - 2), n)}" for _ in "ab")
        lines.append(f"t{n} = " + rng.choice(forms).format(a=a, b=b))
    read = rng.sample(range(1, 8), 1)
    return parse("\n".join([*lines, "return " + ", ".join(f"TANH(t{n})" for n in [8, *read])]))


def test_a_residual_is_destroyed_and_one_more_op_saves_it(litert):
    model = parse(RESIDUAL)
    assert is_overwritten(model.graphs[0])
    assert not is_right(litert, model)
    cured = parse(RESIDUAL)
    assert prevent_overwriting(cured.graphs[0]) == 1
    assert is_right(litert, cured)


@pytest.mark.parametrize(
    "safe",
    [
        RESIDUAL.replace("ADD(x, TANH(x))", "TANH(x)"),
        RESIDUAL.replace("SUB(x, y)", "ABS(x)"),
        RESIDUAL.replace("MUL(", "MAXIMUM("),
        RESIDUAL.replace("TANH(MUL(RESHAPE(y, [8]), 0.5))", "MUL(RESHAPE(y, [8]), 0.5)"),
    ],
)
def test_a_graph_that_is_safe_gains_nothing(litert, safe):
    assert is_right(litert, parse(safe))
    assert prevent_overwriting(parse(safe).graphs[0]) == 0


def test_every_drawn_graph_that_goes_wrong_is_foreseen_and_cured(litert):
    wrong = [seed for seed in range(300) if not is_right(litert, drawn(seed))]
    assert len(wrong) > 10
    for model in map(drawn, wrong):
        assert prevent_overwriting(model.graphs[0])
        assert not is_overwritten(model.graphs[0])
        assert is_right(litert, model)


def test_a_fixed_file_is_right_without_xnnpack(litert, tmp_path):
    path = saved(tmp_path, RESIDUAL.replace("h = TANH(", "h = LOG_SOFTMAX("))
    result = unseam.fix(path, "gpu", verify="cpu", output=tmp_path / "fixed.tflite")
    assert result.targets["gpu"].after.outcome == "whole"
    assert is_right(litert, read_model(tmp_path / "fixed.tflite"))


def test_webnn_is_right_in_integers_which_xnnpack_leaves():
    context = webnn.ML().create_context(device_type="cpu")
    b, values = context.create_graph_builder(), np.arange(8, dtype=np.int32).reshape(2, 4)
    x = b.input("x", [2, 4], "int32")
    y = b.add(x, b.abs(x))
    h = b.abs(b.mul(b.reshape(y, [8]), b.constant(values.ravel())))
    graph = b.build({"z": b.sub(y, b.reshape(h, [2, 4]))})
    assert (
        context.compute(graph, {"x": values})["z"].tolist() == (2 * values * (1 - values)).tolist()
    )


def test_fix_cures_an_original_that_is_wrong_with_xnnpack_too(litert, tmp_path):
    text = "x = i32[1, 8]; y = ADD(x, ABS(x)); SUB(y, ABS(MUL(RESHAPE(y, [8]), 3)))"
    path, x = saved(tmp_path, text), np.arange(8, dtype=np.int32).reshape(1, 8)
    result = unseam.fix(path, "xnnpack", output=tmp_path / "fixed.tflite")
    assert result.changed and "computed twice" in " ".join(result.notes)
    before, after = (
        litert.run(read_model(each), [[x]], "xnnpack").outputs[0][0].tolist()
        for each in (path, tmp_path / "fixed.tflite")
    )
    assert after == (-4 * x).tolist() != before


def test_fix_leaves_alone_a_model_that_xnnpack_takes_whole(tmp_path):
    assert not unseam.fix(saved(tmp_path, RESIDUAL), "gpu", verify="cpu").changed
