"""`fix --quantize`, and what `check` says of a float model on a chip that takes only integers."""

import json
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from click.testing import CliRunner

import unseam
from tests.corpus import CORPUS
from tests.tools import PYTHONS
from unseam.cli import main
from unseam.errors import UnseamError
from unseam.execute.vendors import ask_tool
from unseam.ir import DType, Signature
from unseam.ir.text import parse
from unseam.ir.values import real_value
from unseam.optimise.quantise.prepare import with_float_weights, with_gentle_masks
from unseam.tflite import read_model, write_model

NETWORK = """
    x = CONV_2D(f32[1, 8, 8, 3], DEQUANTIZE(const(f16[8, 3, 3, 3])), const(f32[8]))
    x = PRELU(x, const(f32[8]))
    x = CONV_2D(x, const(f32[4, 1, 1, 8]), const(f32[4]))
    FULLY_CONNECTED(RESHAPE(RELU(x), [1, 256]), const(f32[5, 256]), const(f32[5]))
"""


@pytest.fixture
def files(tmp_path):
    def write(text=NETWORK):
        model = parse(text)
        graph = model.graphs[0]
        model.signatures = [
            Signature("run", graph, [("in", graph.inputs[0])], [("out", graph.outputs[0])])
        ]
        write_model(model, tmp_path / "model.tflite")
        data = np.random.default_rng(0).uniform(-1, 1, (6, *graph.inputs[0].shape))
        np.save(tmp_path / "data.npy", data)
        return tmp_path / "model.tflite", tmp_path / "data.npy"

    return write


def command(*words):
    return CliRunner().invoke(main, list(map(str, words)))


def quantised(path, data, **more):
    arguments = {"quantize": True, "calibration": data, "tool_python": PYTHONS["quantizer"]} | more
    result = unseam.fix(path, "ethos-u55", **arguments)
    assert result.verification.passed
    return result, read_model(path.with_name("model.fixed.tflite"))


@pytest.mark.parametrize("target", ["ethos-u55", "edgetpu", "hexagon"])
def test_check_says_once_that_the_model_is_float(files, target):
    path, _ = files("LOG_SOFTMAX(RELU(ADD(f32[1, 8], DEQUANTIZE(const(f16[8])))))")
    text = command("check", path, "-t", target).stdout
    assert text.count("takes only int8") == text.count("--quantize") == 1
    assert "LOG_SOFTMAX" in text
    assert not any(word in text for word in ("RELU", "ADD", "DEQUANTIZE"))
    report = json.loads(command("check", path, "-t", target, "--format", "json").stdout)
    report = report["models"][0]["targets"][target]
    assert report["quantize_to"][0] == "int8"
    assert all(op["findings"] for op in report["ops"])


def test_an_integer_model_is_not_quantised_again(files):
    path, _ = files("DEQUANTIZE(RELU(i8[1, 8](0.1)))")
    assert "--quantize" not in command("check", path, "-t", "ethos-u55").stdout
    result = unseam.fix(path, "ethos-u55", quantize=True)
    assert result.quantization is None
    assert any("Not quantised" in note for note in result.notes)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-t ethos-u55 --quantize", "--calibration PATH"),
        ("-t ethos-u55 --calibration random", "need --quantize"),
        ("-t ethos-u55 --quantize --calibration absent.npy", "absent.npy"),
        ("-t edgetpu --quantize --calibration random --activations int16", "does not take int16"),
        ("-t ethos-u55 --quantize --calibration random --tool-python absent", "--tool-python"),
    ],
)
def test_bad_usage_names_the_cause_and_writes_nothing(files, flags, message):
    path, _ = files("RELU(f32[1, 8])")
    result = command("fix", path, *flags.split())
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert not path.with_name("model.fixed.tflite").exists()


@pytest.mark.skipif(bool(find_spec("ai_edge_quantizer")), reason="this interpreter has it")
def test_without_the_quantiser_the_error_says_how_to_get_it(files):
    with pytest.raises(UnseamError, match="an environment of its own"):
        quantised(*files("RELU(f32[1, 8])"), tool_python=sys.executable)


@pytest.mark.parametrize("weights", ["DEQUANTIZE(const(f16[2, 8]))", "const(i8[2, 8](0.01))"])
def test_compressed_weights_are_widened_for_the_quantiser(weights):
    model = parse(f"FULLY_CONNECTED(f32[1, 8], {weights}, out=f32[1, 2])")
    (layer,) = with_float_weights(model).graphs[0].ops
    assert layer.inputs[1].dtype is DType.FLOAT32
    assert np.array_equal(layer.inputs[1].value, real_value(model.graphs[0].ops[-1].inputs[1]))


@pytest.mark.parametrize(("reader", "least"), [("SOFTMAX", -32), ("TANH", -1e9)])
def test_only_a_mask_before_a_softmax_is_made_gentle(reader, least):
    model = with_gentle_masks(parse(f"{reader}(ADD(f32[2, 3], [0.0, -5.0, -1e9]))"))
    assert model.graphs[0].ops[0].inputs[1].value.tolist() == [0, -5, least]


@pytest.mark.quantizer
@pytest.mark.corpus
def test_a_hybrid_model_from_an_old_converter_is_quantised(tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes((CORPUS / "models/kws_hybrid.tflite").read_bytes())
    result, _ = quantised(path, "random", allow="io")
    assert result.targets["ethos-u55"].after.outcome == "whole"


@pytest.mark.quantizer
def test_the_interface_stays_float_at_the_cost_of_two_conversions(files):
    path, data = files()
    result, model = quantised(path, None, samples=data)
    old, new = read_model(path).graphs[0], model.graphs[0]
    assert repr(new.inputs + new.outputs) == repr(old.inputs + old.outputs)
    (signature,) = model.signatures
    assert (signature.key, signature.inputs, signature.outputs) == (
        "run", [("in", new.inputs[0])], [("out", new.outputs[0])]
    )  # fmt: skip
    left = [op.type for reason in result.targets["ethos-u55"].left for op in reason.ops]
    assert sorted(left) == ["DEQUANTIZE", "QUANTIZE"]
    assert 0 < result.quantization.error < 0.1
    assert result.warnings == []


@pytest.mark.quantizer
@pytest.mark.vela
def test_with_an_integer_interface_vela_takes_everything(files):
    path, data = files()
    _, model = quantised(path, data, allow="io")
    verdict = ask_tool("vela", model.path, "ethos-u55", PYTHONS["vela"])
    assert (verdict.failure, verdict.left, verdict.partitions) == (None, set(), 1)


@pytest.mark.quantizer
def test_the_layer_that_loses_most_is_named_and_int16_loses_less(files):
    # One huge channel makes the step too coarse for the others, which alone are kept.
    path, data = files(
        """
        x = ADD(MUL(f32[1, 64, 4], [1.0, 1.0, 1.0, 100.0]), [0.1, 0.1, 0.1, 0.1])
        TANH(MUL(x, [1.0, 1.0, 1.0, 0.0]))
        """
    )
    skip = "merge-scales"
    narrow = quantised(path, data, skip=skip)[0].quantization
    wide = quantised(path, data, skip=skip, activations="int16")[0].quantization
    assert narrow.layers[0].ops == ["MUL"]
    assert narrow.layers[0].share > 0.5
    assert wide.error < narrow.error / 2


@pytest.mark.quantizer
def test_calibrating_on_noise_is_loud(files):
    result, _ = quantised(files("TANH(f32[1, 8])")[0], "random")
    assert result.quantization.calibration == "random"
    assert "do not ship" in result.warnings[0]
