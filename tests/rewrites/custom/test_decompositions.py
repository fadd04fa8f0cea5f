import numpy as np
import pytest

from tests.packages import declare
from tests.rewrites.flex.case import noise
from tests.rewrites.flex.support import assert_same, outputs
from tests.rewrites.harness import context, fixed, op_types
from unseam import decomposition
from unseam.ir.text import parse
from unseam.optimise.driver import apply_rewrites
from unseam.rewrites import all_rewrites
from unseam.rewrites.custom import registry

MINE = "CUSTOM(f32[2, 4], code='Mine', options={'scale': 3}, out=f32[2, 4])"


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_REGISTERED", {})
    registry._plug_ins.cache_clear()
    yield
    registry._plug_ins.cache_clear()


def run_fixed(litert, text, *sample):
    return outputs(litert.run(fixed(litert, text, "xnnpack").model, [list(sample)], "builtin"))


def why_it_stays(litert, text=MINE):
    result = fixed(litert, text, "xnnpack")
    assert op_types(result.model) == ["Mine"]
    (reasons,) = result.declined.values()
    return reasons["decomposition"]


def test_registered_function_replaces_the_op(litert):
    @decomposition("Mine")
    def scaled_tanh(b, inputs, options):
        return b.op("MUL", b.op("TANH", inputs[0]), options["scale"])

    x = noise(2, 4)
    assert_same(run_fixed(litert, MINE, x), [np.tanh(x) * 3])


def test_operands_options_and_several_outputs(litert):
    @decomposition("Mine")
    def halves(b, inputs, options):
        x, weights = inputs
        assert (x.shape, x.dtype, x.constant, options) == ((2, 4), np.float32, None, b"\x07raw")
        shifted = b.op("ADD", x, weights.constant * np.ones(4))
        left, right = b.op("SPLIT", 1, shifted, num_splits=2)
        return left, b.op("CAST", right, out_data_type=np.int32)

    text = "CUSTOM(f32[2, 4], [0.5], code='Mine', options=b'\\x07raw', out=[f32[2, 2], i32[2, 2]])"
    x = noise(2, 4) * 9
    assert_same(run_fixed(litert, text, x), [x[:, :2] + 0.5, (x[:, 2:] + 0.5).astype(np.int32)])


def test_quantised_operands_are_seen_as_real_numbers(litert):
    decomposition("Mine")(lambda b, inputs, options: b.op("SQUARE", inputs[0]))
    text = "CUSTOM(i8[4](0.5, 1), code='Mine', out=i8[4](0.25, -8))"
    assert_same(run_fixed(litert, text, np.int8([-3, 1, 2, 7])), [np.int8([8, -8, -7, 28])])


def test_it_outranks_our_own_lowering_and_sees_tensorflow_attributes(litert):
    decomposition("FlexErf")(lambda b, inputs, options: b.op("ADD", inputs[0], options["by"]))
    x, text = noise(4), "CUSTOM(f32[4], code='FlexErf', options={'by': 2.0}, out=f32[4])"
    model = apply_rewrites(parse(text), all_rewrites(), context(litert, "xnnpack")).model
    assert_same(outputs(litert.run(model, [[x]], "builtin")), [x + 2])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda b, x, options: options["size"], "raised KeyError at test_decompositions.py:"),
        (lambda b, x, options: b.op("Tanh", x[0]), "'Tanh' is not a builtin op"),
        (lambda b, x, options: b.op("TANH", x[0], fast=True), "TANH has no option fast"),
        (lambda b, x: x, "raised TypeError"),
        (lambda b, x, options: None, "must return one Value for each"),
        (lambda b, x, options: [x[0], x[0]], "must return one Value for each"),
        (
            lambda b, x, options: b.op("SUM", x[0], [1]),
            "gives float32[2], but the model declares float32[2, 4]",
        ),
        (lambda b, x, options: b.op("LESS", x[0], 0), "gives bool[2, 4]"),
        (lambda b, x, options: b.op("ADD", x[0], np.int32(1)), "kernels do not run"),
        (
            lambda b, x, options: b.op("ADD", x[0], 1, fused_activation_function="relu"),
            "fused_activation_function",
        ),
        (lambda b, x, options: b.op("SOFTMAX", x[0], beta="high"), "beta"),
    ],
)
def test_a_faulty_decomposition_gives_a_reason(litert, function, message):
    decomposition("Mine")(function)
    assert message in why_it_stays(litert)


def test_the_decorator_needs_a_name():
    with pytest.raises(TypeError, match="name of a custom op"):
        decomposition(lambda b, inputs, options: inputs)


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(package, source):
        (tmp_path / f"{package}.py").write_text(source)
        declare(tmp_path, package, f"[unseam.decompositions]\nMine = {package}:mine\n")
        monkeypatch.syspath_prepend(tmp_path)

    return install


def test_plug_in_is_found_by_its_entry_point(litert, install):
    install("good_plug_in", "def mine(b, inputs, options): return b.op('NEG', inputs[0])")
    x = noise(2, 4)
    assert_same(run_fixed(litert, MINE, x), [-x])


def test_broken_plug_in_affects_only_its_own_op(litert, install):
    install("broken_plug_in", "import no_such_module")
    assert "broken_plug_in:mine does not load (ModuleNotFoundError" in why_it_stays(litert)
    softsign = "CUSTOM(f32[4], code='FlexSoftsign', out=f32[4])"
    assert "FlexSoftsign" not in op_types(fixed(litert, softsign, "xnnpack").model)


def test_rival_plug_ins_are_named(litert, install):
    install("first_rival", "")
    install("second_rival", "")
    assert "first_rival:mine and second_rival:mine" in why_it_stays(litert)
