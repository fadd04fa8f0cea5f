"""The judge can fail, and does not cry wolf."""

import numpy as np
import pytest

from tests.rewrites.test_recurrent import integer_lstm
from unseam.compare.comparison import Comparison
from unseam.compare.in_float import InFloat
from unseam.compare.judge import Judge, Tolerance
from unseam.compare.noise import CPU, FLOAT16
from unseam.compare.pairing import pairs
from unseam.compare.probes import draw_probes
from unseam.execute.runner import stock
from unseam.ir.text import parse

DENSE = "FULLY_CONNECTED(f32[4, 16], const(f32[8, 16]), None)"
MASK = [0.0] * 2 + [-1e9] * 6


@pytest.fixture
def cpu(litert):
    return stock("xnnpack", litert)


@pytest.fixture
def compare(litert, cpu):
    def verdict(first, second=None, engine="xnnpack", tolerance=None):
        first = parse(first) if isinstance(first, str) else first
        second = parse(second) if isinstance(second, str) else second or first
        (pair,), runner = pairs(first, second, is_any_two=True), stock(engine, litert)
        samples = [probe.sample for probe in draw_probes(first.graphs[0], 64)]
        judge = Judge(first.graphs[0], samples, cpu.evaluate(first, samples), cpu.evaluate)
        actual = runner.evaluate(second, list(map(pair.for_tested, samples)))
        found = Comparison(judge, pair, runner.evaluate, runner.precision, Tolerance(tolerance))
        result = found.verdict(actual)
        assert result.passed == (result.error <= result.limit)
        return result

    return verdict


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        (f"ADD(MUL({DENSE}, {{}}), {MASK})", 1.0, 1.01),
        (f"ADD({DENSE}, MUL({MASK}, {{}}))", 1.0, 0.5),
        (f"y = LOGISTIC({DENSE}); CONCATENATION(MUL(y, 640.0), MUL(y, {{}}), axis=1)", 1.0, 0.99),
        (
            "MUL(FULLY_CONNECTED(f32[1, 8], DEQUANTIZE(const(i8[8, 8](0.01))), None), {})",
            1.0,
            1.002,
        ),
        ("LOG(ADD(LOGISTIC(f32[1, 64]), {}))", 1e-6, 0.0),
        ("LOG(ADD(SUB(1.0, DIV(MINIMUM(f32[1, 64], 4.0), 4.0)), {}))", 1e-8, 1e-7),
        ("x = f32[1, 64]; DIV(x, ADD(ABS(x), {}))", 1e-11, 0.0),
        ("FLOOR(MUL(f32[1, 512], {}))", 0.25, 0.24999999),
        ("MINIMUM(f32[1, 64], {})", 200.0, 300.0),
        ("MINIMUM(i32[1, 64], {})", 2049, 2048),
        ("GATHER({}, i32[1])", list(range(40)), [*range(27), 0, *range(28, 40)]),
        ("MEAN(STRIDED_SLICE(f32[1, -1], [0, 0], [1, {}], [1, 1], out=f32[1, -1]), [1])", 128, 999),
        ("m = f32[1, 12]; MUL(MUL(SUB(1.0, m), -1e9), {})", [1.0] * 12, [0.0] + [1.0] * 11),
    ],
)
def test_a_small_change_is_caught_whatever_lies_beside_it(compare, text, right, wrong):
    assert compare(text.format(right), text.format(right), "builtin").passed
    assert not compare(text.format(right), text.format(wrong)).passed


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("MUL(SUB(f32[8, 512], 0.3), 1.7)", "SUB(MUL(f32[8, 512], 1.7), 0.51)"),
        ("SIN(MUL(MUL(f32[1, 512], 0.3), 70.0))", "SIN(MUL(f32[1, 512], 21.0))"),
        ("LOGISTIC(f32[1, 512])", "DIV(1.0, ADD(EXP(NEG(f32[1, 512])), 1.0))"),
    ],
)
def test_other_rounding_passes(compare, first, second):
    assert compare(first, second).passed


def test_a_tolerance_is_a_share_of_the_largest_output(compare):
    first, second = (f"MUL(f32[1, 64], {scale})" for scale in (1.0, 1.01))
    assert compare(first, second, tolerance=0.02).passed
    assert compare(first, second, tolerance=0.005).error == pytest.approx(0.01, rel=1e-3)
    assert not compare(first, second, tolerance=0.005).passed


def quantised_network(bias=0, depth=6):
    lines = ["x = i8[16, 32](0.02)"]
    for layer in range(depth):
        biases = f"const(i32[32](0.00004), {[bias * (layer == 0)] * 32})"
        weights = "const(i8[32, 32](0.002))"
        lines.append(f"x = FULLY_CONNECTED(x, {weights}, {biases}, out=i8[16, 32](0.02))")
    return "\n".join(lines)


def test_a_quantised_graph_in_float_keeps_its_clamps_and_loses_its_rounding(cpu):
    graph = parse("x = i8[4](0.5); MUL(x, x, out=i8[4](1.0, -128))").graphs[0]
    ((answer,),) = cpu.evaluate(InFloat(graph).model(), [[np.array([1, -3, 7, 100], np.int8)]])
    assert answer.tolist() == [0.25, 2.25, 12.25, 255.0]


def test_a_quantised_model_may_stray_from_float_as_far_as_the_original(compare, cpu):
    model = parse(quantised_network())
    graph, samples = model.graphs[0], [p.sample for p in draw_probes(model.graphs[0], 9)]
    expected = cpu.evaluate(model, samples)
    exact = cpu.evaluate(InFloat(graph).model(), samples)
    judge, real = Judge(graph, samples, expected, cpu.evaluate), parse("ABS(f32[16, 32])")

    def strayed(times):
        answers = [[y - times * (q * 0.02 - y)] for (q,), (y,) in zip(expected, exact, strict=True)]
        return judge.verdict(answers, stored_as=real.graphs[0].outputs)

    assert strayed(0).passed and strayed(1).passed
    assert not strayed(5).passed
    assert compare(model, engine="builtin").passed


def test_quantised_twins_must_be_the_same_function(compare):
    verdict = compare(quantised_network(), quantised_network(bias=100))
    assert (verdict.passed, verdict.judged_before) == (False, "rounding")


def test_a_quantised_form_of_a_float_model_passes_unless_it_is_ruined(compare):
    text = "DEQUANTIZE(QUANTIZE(MUL(TANH(f32[1, 256]), 1.0), out=i8[1, 256]({})))"
    first = "DEQUANTIZE(QUANTIZE(TANH(f32[1, 256]), out=i8[1, 256](0.008)))"
    assert compare(first, text.format(0.0081)).passed
    assert not compare(first, text.format(0.004)).passed


def test_an_output_that_never_varies_is_judged_by_what_it_is_made_from(compare):
    text = "GREATER(TANH(MUL(f32[1, 8], {})), 2.0)"
    same = compare(text.format(1.0), text.format(1.0))
    assert (same.passed, same.still, same.judged_before) == (True, [0], "GREATER")
    assert not compare(text.format(1.0), text.format(0.5)).passed


def test_state_is_carried_from_call_to_call(compare):
    weights = "const(f32[4, 4]), MUL(const(f32[4, 4]), {}), const(f32[4])"
    options = "fused_activation_function='TANH', out=f32[1, 4]"
    text = f"RNN(f32[1, 4], {weights}, var(f32[1, 4]), {options})"
    assert compare(text.format(1.0), text.format(1.0)).passed
    assert not compare(text.format(1.0), text.format(0.0)).passed


def test_float16_may_drift_but_not_overflow(cpu):
    model = parse(DENSE)
    samples = [probe.sample for probe in draw_probes(model.graphs[0], 0)[:4]]
    expected = cpu.evaluate(model, samples)
    judge = Judge(model.graphs[0], samples, expected, cpu.evaluate)
    drifted = [[y.astype(np.float16).astype(np.float32)] for (y,) in expected]
    assert judge.verdict(drifted, FLOAT16).passed
    assert not judge.verdict(drifted, CPU).passed
    drifted[1][0][0, 0] = np.nan
    assert not judge.verdict(drifted, FLOAT16).passed


def test_a_fused_integer_layer_excuses_no_change_after_it(compare):
    def network(bias):
        operands = f"const(i8[4, 4](0.01), 50), const(i32[4](7.8125e-05), {bias})"
        return f"FULLY_CONNECTED({integer_lstm(8)}, {operands}, out=i8[8, 4](0.0078125))"

    assert compare(network(2000), network(2000)).passed
    assert not compare(network(2000), network(2400)).passed
