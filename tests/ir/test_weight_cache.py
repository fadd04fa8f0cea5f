import numpy as np
import pytest
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.options import CpuOptions, Options

import unseam
from tests.graphs import saved
from unseam.cost.footprint import weight_bytes
from unseam.ir.text import parse
from unseam.ir.weight_cache import separate_unlike_weights


def sharing(first, second, after="{}"):
    layers = [f"FULLY_CONNECTED(x, {each}, None)" for each in (first, second)]
    model = parse(f"x = f32[1, 32]; return {after.format(layers[0])}, {layers[1]}")
    a, b = (t for t in model.graphs[0].tensors() if t.shape == (8, 32) and t.is_constant)
    b.buffer = a.buffer
    return model


def is_right_when_cached(path):
    answers = []
    for cache in ({}, {"xnnpack_weight_cache_path": f"{path}.cache"}):
        options = Options(cpu_options=CpuOptions(**cache))
        model = CompiledModel.from_file(str(path), options=options)
        inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
        inputs[0].write(np.ones(32, np.float32))
        model.run_by_index(0, inputs, outputs)
        answers.append([each.read(8, np.float32) for each in outputs])
    return np.array_equal(*answers)


@pytest.mark.parametrize(
    "form",
    [
        "const(i8[8, 32]({}))",
        "const(i4[8, 32]({}, block=32))",
        "DEQUANTIZE(const(i8[8, 32]({})))",
    ],
)
def test_a_second_layer_gets_the_first_ones_scales_unless_it_has_a_copy(tmp_path, form):
    model = sharing(form.format(0.125), form.format(0.5))
    assert not is_right_when_cached(saved(tmp_path, model, "shared.tflite"))
    separate_unlike_weights(model)
    assert is_right_when_cached(saved(tmp_path, model, "separate.tflite"))


def test_weights_that_are_read_alike_stay_shared():
    model = sharing(*["const(i8[8, 32](0.5))"] * 2)
    separate_unlike_weights(model)
    assert weight_bytes(model) == 8 * 32


def test_a_fixed_file_is_right_when_cached(tmp_path):
    model = sharing("const(i8[8, 32](0.125))", "const(i8[8, 32](0.5))", "LOG_SOFTMAX({})")
    assert is_right_when_cached(unseam.fix(saved(tmp_path, model), verify="cpu").outputs[0])
