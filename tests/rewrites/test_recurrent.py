"""Fused recurrent ops and resource variables, against LiteRT's own kernels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conformance.cases import generate
from tests.rewrites.harness import assert_whole_and_right, fixed, forced, op_types
from unseam.compare.error import steps_apart, worst_error
from unseam.compare.inputs import draw_inputs
from unseam.cost.work import RECURRENT
from unseam.ir import Signature
from unseam.ir.text import parse
from unseam.ir.values import is_quantised
from unseam.rewrites.recurrent.layers import kernel_fault
from unseam.rewrites.recurrent.stateless import FLOAT_LSTM, lstm_example, unroll_recurrent
from unseam.rewrites.rewrite import NotApplicable


def constants(count, sizes):
    return f"const(f32[{sizes}]), " * count


def in_one_call(litert, model, *inputs):
    run = litert.run(model, [list(inputs)], "builtin")
    assert not run.failure
    return run.outputs[0]


def integer_lstm(steps, zero_point=0, weights=0.02):
    return lstm_example(
        f"i8[{{}}](0.0078125, {zero_point})",
        f"i8[{{}}]({weights})",
        f"i32[{{}}]({0.0078125 * weights})",
        "i16[{}](0.00048828125)",
        f"intermediates=[f32[0], f32[0], f32[0], f32[0], i8[0](0.0078125, {zero_point})]",
    ).replace("1, 3, 4", f"1, {steps}, 4")


@pytest.mark.parametrize("allow", ["stateless", "explicit-state"])
@given(op_type=st.sampled_from(sorted(RECURRENT)), seed=st.integers(0, 10_000))
def test_generated_layers_lose_their_variables(litert, allow, op_type, seed):
    original = generate(op_type, seed).model()
    graph = original.graphs[0]
    sample = draw_inputs(graph, seed)
    expected = litert.run(original, [sample], "builtin")
    stateful = any(tensor.is_variable for tensor in graph.tensors())
    if expected.failure or not stateful or kernel_fault(graph.ops[0]):
        return
    model = fixed(litert, original, "gpu", [allow, "static-shapes"]).model
    assert not any(tensor.is_variable for tensor in model.graphs[0].tensors())
    zeros = [np.zeros(t.shape, np.float32) for t in model.graphs[0].inputs[len(sample) :]]
    actual = in_one_call(litert, model, *sample, *zeros)[: len(graph.outputs)]
    limit = 0.05 if is_quantised(original) else 1e-4
    assert worst_error(expected.outputs, [actual], graph.outputs) <= limit


@pytest.mark.parametrize("weighted", [True, False])
def test_second_input_of_a_bidirectional_lstm(litert, weighted):
    cell = constants(8, "4, 4") + "None, " * 3 + constants(4, 4) + "None, None, "
    second = constants(8, "4, 4") if weighted else "None, " * 8
    text = f"""BIDIRECTIONAL_SEQUENCE_LSTM(
        f32[3, 2, 4], {cell * 2}{"var(f32[2, 4]), " * 4}f32[3, 2, 4], {second}
        fused_activation_function="TANH", out=[f32[3, 2, 4], f32[3, 2, 4]])"""
    forced(litert, unroll_recurrent, text)


@pytest.mark.parametrize("weighted", [True, False])
def test_second_input_of_a_bidirectional_rnn(litert, weighted):
    cell = constants(2, "4, 4") + constants(1, 4) + "var(f32[2, 4]), "
    second = constants(2, "4, 4") if weighted else "None, " * 2
    text = f"""BIDIRECTIONAL_SEQUENCE_RNN(
        f32[3, 2, 4], {cell * 2}f32[3, 2, 4], {second} time_major=True,
        fused_activation_function="TANH", out=[f32[3, 2, 4], f32[3, 2, 4]])"""
    forced(litert, unroll_recurrent, text)


def test_a_form_that_litert_computes_wrongly_is_left(litert):
    cell = constants(2, "4, 4") + constants(1, 4) + "var(f32[2, 4]), "
    text = f"""BIDIRECTIONAL_SEQUENCE_RNN(
        f32[2, 3, 4], {cell * 2}f32[2, 3, 4], None, None, out=[f32[2, 3, 4], f32[2, 3, 4]])"""
    model, x = parse(text), np.ones((2, 3, 4), np.float32)
    np.testing.assert_array_equal(*(in_one_call(litert, model, x, other) for other in (x, -x)))
    with pytest.raises(NotApplicable, match="skips the second input"):
        forced(litert, unroll_recurrent, text)


def test_diagonal_recurrent_weights(litert):
    text = f"""UNIDIRECTIONAL_SEQUENCE_LSTM(
        f32[2, 3, 5], {constants(4, "4, 5")}{constants(4, 4)}None, None, None, {constants(4, 4)}
        None, None, var(f32[2, 4]), var(f32[2, 4]), None, None, None, None,
        fused_activation_function="TANH", diagonal_recurrent_tensors=True, out=f32[2, 3, 4])"""
    forced(litert, unroll_recurrent, text)


def test_float16_weights_stay_float16(litert):
    text = FLOAT_LSTM.replace("const(f32[4, 4])", "DEQUANTIZE(const(f16[4, 4]))")
    patch = forced(litert, unroll_recurrent, text)
    stored = [t for op in patch.after for t in op.inputs if t.is_constant and t.rank == 2]
    assert [(str(t.dtype), t.shape) for t in stored] == [("float16", (16, 4))] * 2


def test_the_input_is_projected_once(litert):
    model = fixed(litert, FLOAT_LSTM, "gpu", ["stateless"]).model
    assert op_types(model).count("FULLY_CONNECTED") == 3  # and two steps read the one before


@pytest.mark.parametrize(("zero_point", "weights"), [(0, 0.005), (-4, 0.005), (3, 0.1)])
def test_integer_lstm_stays_near_the_integer_kernel(litert, zero_point, weights):
    """The largest weights saturate the gates, which the float form must do too."""
    original = parse(integer_lstm(6, zero_point, weights))
    model = fixed(litert, original, "gpu", ["stateless"]).model
    assert "UNIDIRECTIONAL_SEQUENCE_LSTM" not in op_types(model)
    sample = draw_inputs(original.graphs[0], 0)
    (expected,), (actual,) = (in_one_call(litert, m, *sample) for m in (original, model))
    assert steps_apart(expected, actual) <= 2


@pytest.mark.parametrize("feature", ["peepholes", "projection", "layer norm", "coupled gates"])
def test_integer_lstm_features(litert, feature):
    def per_gate(tensor, count=4):
        return ("None, " if feature == "coupled gates" else tensor) + tensor * (count - 1)

    state, weights = "(0.0078125)", "const(i8[8, 8](0.005)), "
    norm = per_gate("const(i16[8](0.004)), ") if feature == "layer norm" else "None, " * 4
    bias = f"const(i32[8]({0.004 / 1024 if feature == 'layer norm' else 0.005 / 128})), "
    peepholes = per_gate("const(i16[8](0.004)), ", 3) if feature == "peepholes" else "None, " * 3
    projection = weights + bias if feature == "projection" else "None, None, "
    original = parse(f"""UNIDIRECTIONAL_SEQUENCE_LSTM(
        i8[2, 3, 8]{state}, {per_gate(weights) * 2}{peepholes}{per_gate(bias)}{projection}
        var(i8[2, 8]{state}), var(i16[2, 8](0.00048828125)), {norm}
        fused_activation_function="TANH", out=i8[2, 3, 8]{state},
        intermediates=[{"i16[0](0.00048828125), " * 4}i8[0]{state}])""")
    model = fixed(litert, original, "gpu", ["stateless"]).model
    assert "UNIDIRECTIONAL_SEQUENCE_LSTM" not in op_types(model)
    sample = draw_inputs(original.graphs[0], 0)
    (expected,), (actual,) = (in_one_call(litert, m, *sample) for m in (original, model))
    assert np.ptp(expected.astype(int)) > 20
    assert steps_apart(expected, actual) <= 2


def test_integer_svdf(litert):
    original = parse(
        """SVDF(i8[2, 6](0.02, 3), const(i8[4, 6](0.01)), const(i16[4, 3](0.01)),
        const(i32[2](0.00001)), var(i16[2, 12](0.001)), rank=2, fused_activation_function="RELU",
        out=i8[2, 2](0.1, -5))"""
    )
    model = fixed(litert, original, "gpu", ["stateless"]).model
    assert "SVDF" not in op_types(model)
    sample = draw_inputs(original.graphs[0], 0)
    (expected,), (actual,) = (in_one_call(litert, m, *sample) for m in (original, model))
    assert steps_apart(expected, actual) <= 1


@pytest.mark.parametrize("text", [FLOAT_LSTM, integer_lstm(3, -4)], ids=["float", "integer"])
def test_explicit_state_carries_a_stream(litert, text):
    whole = parse(text.replace("1, 3, 4", "1, 180, 4"))
    original = parse(text)
    graph = original.graphs[0]
    original.signatures = [Signature("run", graph, [("x", *graph.inputs)], [("y", *graph.outputs)])]
    model = fixed(litert, original, "gpu", ["explicit-state", "stateless"]).model
    (signature,) = model.signatures
    assert [name for name, _ in signature.inputs] == ["x", "state_0_in", "state_1_in"]
    assert [name for name, _ in signature.outputs] == ["y", "state_0_out", "state_1_out"]
    (stream,) = draw_inputs(whole.graphs[0], 0)
    state, answers = np.zeros((2, 1, 4), np.float32), []
    for piece in np.split(stream, 60, axis=1):
        answer, *state = in_one_call(litert, model, piece, *state)
        answers.append(answer)
    (expected,) = in_one_call(litert, whole, stream)
    limit = 1e-5 if expected.dtype == np.float32 else 2
    assert np.abs(np.hstack(answers).astype(float) - expected).max() <= limit


def test_explicit_svdf_remembers_its_features(litert):
    original = parse(
        "SVDF(f32[1, 3], const(f32[2, 3]), const(f32[2, 2]), None, var(f32[1, 4]), rank=1,"
        " out=f32[1, 2])"
    )
    _, features, times, *_ = original.graphs[0].ops[0].inputs
    model = fixed(litert, original, "gpu", ["explicit-state"]).model
    xs = np.random.default_rng(0).random((2, 1, 3), np.float32)
    _, state = in_one_call(litert, model, xs[0], np.zeros((1, 4), np.float32))
    y, _ = in_one_call(litert, model, xs[1], state)
    np.testing.assert_allclose(y[0], (features.value @ xs[:, 0].T * times.value).sum(1), atol=1e-5)


def test_state_inside_a_loop_is_not_reset(litert):
    text = """
    def cond(i=i32[()], x=f32[1, 4]):
        return LESS(i, 3)
    def body(i=i32[()], x=f32[1, 4]):
        weights = const(f32[4, 4])
        return ADD(i, 1), RNN(x, weights, weights, const(f32[4]), var(f32[1, 4]), out=f32[1, 4])
    WHILE(0, f32[1, 4], cond_subgraph_index=cond, body_subgraph_index=body,
          out=[i32[()], f32[1, 4]])
    """
    model = fixed(litert, text, "gpu", ["stateless"]).model
    assert {"RNN", "WHILE"} <= {op.type for op in model.ops()}


def wide_lstm(steps, units):
    return FLOAT_LSTM.replace("4", str(units)).replace("1, 3,", f"1, {steps},")


@pytest.mark.parametrize(("steps", "units", "unrolled"), [(16, 96, True), (32, 256, False)])
def test_the_cpu_keeps_the_fused_op_where_copies_outgrow_the_cache(litert, steps, units, unrolled):
    model = fixed(litert, wide_lstm(steps, units), "xnnpack", ["stateless"]).model
    assert ("FULLY_CONNECTED" in op_types(model)) == unrolled


def test_copies_of_the_weights_are_bounded(litert):
    with pytest.raises(NotApplicable, match="599 MiB"):
        forced(litert, unroll_recurrent, wide_lstm(601, 256))


def test_state_needs_an_opt_in(litert):
    assert op_types(fixed(litert, FLOAT_LSTM, "gpu").model) == ["UNIDIRECTIONAL_SEQUENCE_LSTM"]


@pytest.mark.gpu
def test_dynamic_batch_of_a_fused_lstm(litert):
    original = parse(FLOAT_LSTM.replace("f32[1, ", "f32[-1, "))
    shapes = {original.graphs[0].inputs[0].name: (2, 3, 4)}
    model = fixed(litert, original, "gpu", ["static-shapes", "stateless"], shapes=shapes).model
    assert_whole_and_right(litert, parse(FLOAT_LSTM.replace("f32[1, ", "f32[2, ")), model, "gpu")


SETUP = """
def setup():
    ASSIGN_VARIABLE(VAR_HANDLE(shared_name="sum", out=resource[()]), const(f32[1, 4], {}), out=[])
CALL_ONCE(init_subgraph_index=setup, out=[])
v = VAR_HANDLE(shared_name="sum", out=resource[()])
"""
ACCUMULATES = """
y = ADD(f32[1, 4], READ_VARIABLE(v, out=f32[1, 4]))
ASSIGN_VARIABLE(v, y, out=[])
return TANH(READ_VARIABLE(v, out=f32[1, 4]))
"""


def test_a_variable_that_carries_state_needs_an_opt_in(litert):
    assert "ASSIGN_VARIABLE" in op_types(fixed(litert, SETUP.format(0) + ACCUMULATES, "gpu").model)


def test_a_variable_that_is_written_first_goes(litert):
    text = SETUP.format(5) + "ASSIGN_VARIABLE(v, f32[1, 4], out=[])" + ACCUMULATES
    assert op_types(fixed(litert, text, "gpu").model) == ["ADD", "TANH"]


def test_an_explicit_variable_accumulates(litert):
    model = fixed(litert, SETUP.format(0) + ACCUMULATES, "gpu", ["explicit-state"]).model
    graph = model.graphs[0]
    assert (graph.inputs[1].name, graph.outputs[1].name) == ("sum_in", "sum_out")
    x = np.full((1, 4), 0.25, np.float32)
    _, total = in_one_call(litert, model, x, np.zeros_like(x))
    y, total = in_one_call(litert, model, x, total)
    np.testing.assert_allclose([y, total], [np.tanh(2 * x), 2 * x], rtol=1e-5)


def test_initial_values_are_never_lost(litert):
    text = SETUP.format(2) + ACCUMULATES
    assert "CALL_ONCE" in op_types(fixed(litert, text, "gpu", ["explicit-state"]).model)
    model = fixed(litert, text, "gpu", ["stateless"]).model
    assert op_types(model) == ["ADD", "TANH"]
    (y,) = in_one_call(litert, model, np.zeros((1, 4), np.float32))
    np.testing.assert_allclose(y, np.tanh(2), rtol=1e-5)
