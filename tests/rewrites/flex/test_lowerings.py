"""Each lowering against NumPy, and against TensorFlow's own op where that is installed."""

import numpy as np
import pytest

import unseam
from tests.rewrites.flex.case import Case, noise
from tests.rewrites.flex.cases import CASES
from tests.rewrites.flex.support import assert_same, lowered, outputs
from tests.rewrites.harness import assert_holds, fixed, op_types
from unseam.compare.judge import Tolerance
from unseam.execute import tensorflow
from unseam.ir import Buffer
from unseam.ir.randomness import is_random
from unseam.ir.text import parse
from unseam.optimise.patch_check import check_patch
from unseam.rewrites import all_rewrites
from unseam.rewrites.rewrite import NotApplicable
from unseam.tflite import read_model, write_model


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


@each(CASES)
def test_matches_the_definition(litert, case):
    model = lowered(litert, case.model())
    assert_same(outputs(litert.run(model, [case.sample], "builtin")), case.answers)


@each(CASES)
def test_is_right_at_any_size_or_asks_for_static_shapes(litert, case):
    result = fixed(litert, case.model(dynamic=True), "xnnpack")
    if any(op.is_flex for op in result.model.ops()):
        (reasons,) = result.declined.values()
        assert any("static-shapes" in reason for reason in reasons.values()), reasons
    else:
        assert_same(outputs(litert.run(result.model, [case.sample], "builtin")), case.answers)


@pytest.mark.tensorflow
@each([case for case in CASES if case.on_tensorflow])
def test_matches_tensorflow(litert, case):
    expected = outputs(litert.run_reference(case.model(), [case.sample]))
    actual = outputs(litert.run(lowered(litert, case.model()), [case.sample], "builtin"))
    assert_same(actual[: case.defined], expected[: case.defined])


def test_dynamic_batch_needs_no_opt_in_where_no_size_matters(litert):
    for name in ("AddV2", "BiasAdd", "Conv2D", "MaxPool", "Sum", "FusedBatchNormV3"):
        case = next(case for case in CASES if case.name == name)
        assert not any(op.is_flex for op in lowered(litert, case.model(dynamic=True)).ops())


def test_stored_weights_stay_compressed(litert):
    text = """
        w = DEQUANTIZE(const(f16[3, 3, 64, 64]))
        CUSTOM(f32[1, 4, 4, 64], w, code='FlexConv2D', out=f32[1, 4, 4, 64],
            options={'padding': 'SAME'})
    """
    assert op_types(fixed(litert, text, "xnnpack").model) == ["DEQUANTIZE", "CONV_2D"]


def test_an_output_of_unknown_rank_keeps_its_declaration(litert):
    x = noise(3, 4)
    case = Case("Roll", [x, 1, 1], np.roll(x, 1, 1))
    model = case.model()
    (output,) = model.graphs[0].outputs
    output.shape, output.residue = (), {"has_rank": False}
    result = fixed(litert, model, "xnnpack").model
    assert result.graphs[0].outputs[0].shape == ()
    assert_same(outputs(litert.run(result, [[x]], "builtin")), case.answers)


@pytest.mark.parametrize(
    ("name", "operands", "attributes", "reason"),
    [
        ("Softsign", "f64[2, 2]", {}, "kernels do not run"),
        ("Erf", "f64[2, 2]", {}, "float32 only"),
        ("Tan", "f32[2, 2], f32[2, 2]", {}, "operand"),
        ("Einsum", "f32[2, 2]", {"equation": "ab"}, "malformed"),
        ("Einsum", "f32[2, 2]", {"equation": "abc->a"}, "does not fit"),
        ("Einsum", "f32[2, 2]", {"equation": 3}, "malformed"),
        ("MaxPool", "f32[1, 2, 2, 2]", {"padding": "SAME", "ksize": [1, 1, 1, 2]}, "channels"),
        ("MaxPool", "f32[1, 2, 2, 2]", {"padding": "SAME", "strides": [1, 0, 1, 1]}, "malformed"),
        ("MaxPool", "f32[1, 2, 2, 2]", {"padding": "SAME", "ksize": [1, 2**40, 1, 1]}, "malformed"),
        ("Cast", "f32[2, 2]", {"Truncate": True}, "truncates"),
        ("Roll", "f32[2, 2], 1, i32[()]", {}, "computed at run time"),
    ],
)
def test_declines_with_a_reason(litert, name, operands, attributes, reason):
    out = f"{operands[:3]}[2, 2]"
    model = parse(f"CUSTOM({operands}, code='Flex{name}', out={out}, options={attributes})")
    with pytest.raises(NotApplicable, match=reason):
        lowered(litert, model)


def test_damaged_options_never_crash(litert):
    rng, outcomes = np.random.default_rng(0), set()
    for case in [case for case in CASES if case.attributes][::4]:
        model = case.model()
        (op,) = model.ops()
        intact = np.frombuffer(op.custom_options.data, np.uint8)
        for _ in range(20):
            damaged = intact.copy()
            damaged[rng.integers(len(intact), size=2)] = rng.integers(256, size=2)
            op.custom_options = Buffer(damaged[rng.choice([0, 0, 0, 9]) :].data)
            try:
                outcomes.add(bool(lowered(litert, model)))
            except NotApplicable:
                outcomes.add(False)
    assert outcomes == {False, True}


def test_an_op_that_feeds_nothing_goes_unless_it_acts(litert):
    text = """
        x = f32[2, 2]
        CUSTOM(x, code='FlexMatrixInverse', out=f32[2, 2])
        CUSTOM(x, code='FlexCheckNumerics', out=f32[2, 2])
        return TANH(x)
    """
    assert op_types(fixed(litert, text, "xnnpack").model) == ["FlexCheckNumerics", "TANH"]


@pytest.mark.tensorflow
@pytest.mark.parametrize(
    "rewrite", [r for r in all_rewrites() if r.name.startswith("flex-")], ids=lambda r: r.name
)
def test_examples_are_proved_against_tensorflow(litert, rewrite):
    for example in rewrite.examples:
        for patch in fixed(litert, example.graph, example.target).patches:
            is_own = patch.rewrite is rewrite and not is_random(patch.root)  # see test_random.py
            assert_holds(litert, patch, may_be_unchecked=not is_own)


SOFTSIGN = "CUSTOM(f32[2, 8], code='FlexSoftsign', out=f32[2, 8])"


def test_proof_names_the_extra_when_tensorflow_is_absent(litert, monkeypatch):
    monkeypatch.setattr(tensorflow, "find_spec", lambda name: None)
    (patch,) = (p for p in fixed(litert, SOFTSIGN, "xnnpack").patches if p.root.is_flex)
    assert "extra `tensorflow`" in check_patch(patch, litert, Tolerance()).unchecked


@pytest.mark.tensorflow
def test_proof_catches_a_wrong_lowering(litert):
    (patch,) = (p for p in fixed(litert, SOFTSIGN, "xnnpack").patches if p.root.is_flex)
    proof = check_patch(patch, litert, Tolerance())
    assert not (proof.fault or proof.unchecked)
    patch.root.custom_code = "FlexTanh"
    assert "off by" in check_patch(patch, litert, Tolerance()).fault


@pytest.mark.tensorflow
def test_litert_stays_stock_after_tensorflow_has_run(litert):
    model, sample = parse(SOFTSIGN[:-1] + ", options={'T': f32})"), [noise(2, 8)]
    assert not litert.run_reference(model, [sample]).failure
    assert litert.run(model, [sample], "builtin").failure


@pytest.mark.tensorflow
def test_tensorflow_gives_its_reason_in_one_line(litert):
    model = parse("CUSTOM(f32[2, 2], code='FlexMatrixInverse', out=f32[2, 2])")
    failure = litert.run_reference(model, [[np.zeros((2, 2), np.float32)]]).failure
    assert failure == "TensorFlow cannot run MatrixInverse: Input is not invertible."


def fix_command(tmp_path, text):
    write_model(parse(text), tmp_path / "in.tflite")
    unseam.fix(tmp_path / "in.tflite", ["xnnpack"], tmp_path / "out.tflite")
    return op_types(read_model(tmp_path / "out.tflite"))


def test_fix_keeps_a_lowering_that_the_placeholder_sizes_do_not_suit(tmp_path):
    text = """
        CUSTOM(f32[-1, -1, -1, -1], const(f32[3, 3, 3, 8]), code='FlexConv2D',
            out=f32[-1, -1, -1, 8], options={'strides': [1, 1, 1, 1], 'padding': 'SAME'})
    """
    assert fix_command(tmp_path, text) == ["CONV_2D"]


@pytest.mark.tensorflow
def test_fix_allows_for_the_rounding_of_half_precision(tmp_path):
    text = """
        CUSTOM(f16[1, 6, 6, 16], const(f16[3, 3, 16, 8]), code='FlexConv2D',
            out=f16[1, 6, 6, 8], options={'strides': [1, 1, 1, 1], 'padding': 'SAME'})
    """
    assert "CONV_2D" in fix_command(tmp_path, text)
