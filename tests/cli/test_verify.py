import json

import numpy as np
import pytest
from PIL import Image

import unseam as api
from tests import graphs
from tests.diagnose import unsound
from tests.graphs import saved
from unseam.ir import Signature
from unseam.ir.text import parse
from unseam.tflite import to_bytes, write_model

SCORES = "SOFTMAX(ADD(f32[1, 3], {}), beta=1.0)"


def only(data):
    (signature,) = data["signatures"]
    return signature


def values(signature):
    return {metric["name"]: metric["value"] for metric in signature["metrics"]}


@pytest.mark.gpu
def test_a_detector_whose_results_have_no_declared_shape(tmp_path):
    options = {"max_detections": 3, "max_classes_per_detection": 1, "num_classes": 5}
    options |= {"nms_score_threshold": 0.0, "nms_iou_threshold": 0.5}
    options |= dict.fromkeys(["y_scale", "x_scale", "h_scale", "w_scale"], 5.0)
    text = f"""
        CUSTOM(TANH(f32[1, 20, 4]), ABS(f32[1, 20, 6]), const(f32[20, 4], {[[0.5] * 4] * 20}),
            code='TFLite_Detection_PostProcess', options={options}, out=[{"f32[()], " * 4}])
    """
    result = api.verify(saved(tmp_path, text), on="gpu", require={"map": 1.0})
    assert result.passed, result.failures
    assert result.signatures[0].placed.outcome == "partial"


@pytest.mark.gpu
def test_a_fault_on_the_gpu_and_its_reproducer(unseam, unseam_json, tmp_path):
    model = saved(tmp_path, f"TANH(NEG({graphs.WRONG_ON_GPU}))")
    text = unseam("verify", model, "--on", "gpu", status=1).stdout
    assert "The first op to go wrong is #0 PAD" in text
    assert "HAZ104" in text
    again = text.partition("    unseam ")[2].splitlines()[0].split()
    assert again[1:] == ["model.repro.tflite", "--on", "gpu", "--samples", "model.repro.npz"]
    found = only(unseam_json(*again, "--no-reproducer", status=1))
    assert (found["verdict"], found["placed"]["total_ops"]) == ("fault", 1)
    assert found["fault"]["reproducer"]["path"] is None
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.gpu
def test_each_signature_says_how_much_ran_on_the_gpu(unseam_json, tmp_path):
    model = parse(graphs.SHUFFLE)
    model.graphs += parse("LOG_SOFTMAX(f32[1, 8])").graphs
    model.signatures = [
        Signature(key, graph, [("x", graph.inputs[0])], [("y", graph.outputs[0])])
        for key, graph in zip("ab", model.graphs, strict=True)
    ]
    write_model(model, tmp_path / "two.tflite")
    data = unseam_json("verify", "two.tflite", "--on", "gpu", status=1)
    split, left = data["signatures"]
    assert (split["verdict"], split["placed"]["delegated_ops"]) == ("close", 2)
    assert (left["verdict"], left["placed"]["outcome"], left["error"]) == ("not_run", "none", None)
    assert data["failures"] == [
        "b: Not verified on gpu: it took no op, so everything ran on the CPU."
    ]


@pytest.mark.gpu
def test_rounding_that_grows_is_not_called_a_fault(unseam_json, tmp_path):
    model = saved(tmp_path, "SIN(MUL(SIN(MUL(TANH(f32[1, 64]), 900.0)), 900.0))")
    found = only(unseam_json("verify", model, "--on", "gpu"))
    assert (found["verdict"], found["fault"]) == ("rounding", None)
    assert found["grows_at"]["type"] == "SIN"


def test_a_fault_of_a_plugin(unseam_json, tmp_path, monkeypatch):
    unsound.install(tmp_path, monkeypatch)
    model = saved(tmp_path, "TANH(SIN(NEG(f32[1, 8])))")
    fault = only(unseam_json("verify", model, "--on", "cos-for-sin", status=1))["fault"]
    assert (fault["op"]["index"], fault["rules"], fault["reproducer"]["op_count"]) == (1, [], 1)


def test_bits_that_change_from_run_to_run(unseam_json, tmp_path, monkeypatch):
    unsound.install(tmp_path, monkeypatch)
    command = "verify", saved(tmp_path, graphs.WHOLE), "--on", "unsteady", "--outputs-only"
    data = unseam_json(*command, "--require-repeatable", status=1)
    assert (only(data)["verdict"], only(data)["repeatable"]) == ("close", False)
    assert "from run to run" in data["failures"][0]


def test_a_float16_overflow_fails_with_no_driver(unseam, tmp_path):
    norm = "x = f32[1, 2, 8]; MUL(x, RSQRT(ADD(MEAN(SQUARE(x), [2], keep_dims=True), 1e-3)))"
    model, samples = saved(tmp_path, norm), ("--samples", "large.npy")
    np.save("large.npy", np.random.default_rng(0).normal(size=(3, 2, 8)) * 300)
    failed = unseam("verify", model, *samples, status=1).stdout
    assert "#0 SQUARE overflows" in failed and "measured on XNNPACK" in failed
    in_float32 = "--precision", "float32"
    assert (
        "Warning: float16 would overflow" in unseam("verify", model, *samples, *in_float32).stdout
    )
    unseam("verify", model, *samples, *in_float32, "--require-float16", status=1)
    unseam("fix", model, "-o", "cured.tflite", "--verify", "cpu")
    assert "overflow at" not in unseam("verify", model, "cured.tflite", *samples).stdout
    unseam("verify", "cured.tflite", model, *samples, status=1)
    unseam("verify", model, saved(tmp_path, norm, "copy.tflite"), *samples)  # it is no worse


def test_a_layer_norm_that_the_gpu_does_in_float32_raises_no_alarm(unseam, tmp_path):
    norm = """x = f32[1, 2, 8]; d = SUB(x, MEAN(x, [2], keep_dims=True))
MUL(d, RSQRT(ADD(MEAN(SQUARE(d), [2], keep_dims=True), 1e-5)))"""
    np.save("large.npy", np.random.default_rng(0).normal(size=(3, 2, 8)) * 3000)
    said = unseam("verify", saved(tmp_path, norm), "--samples", "large.npy").stdout
    assert "measured on XNNPACK" in said and "no overflow" in said


def test_where_two_models_part(unseam_json, tmp_path):
    text = "NEG(LEAKY_RELU(TANH(f32[1, 8]), alpha={}))"
    first, second = (saved(tmp_path, text.format(a), f"{a}.tflite") for a in (0.1, 0.3))
    fault = only(unseam_json("verify", first, second, "--reproducer", "b.tflite", status=1))[
        "fault"
    ]
    made = fault["reproducer"]
    assert (fault["op"]["type"], made["op_count"], made["path"]) == ("LEAKY_RELU", 1, "b.tflite")
    pair = made["reference_path"], made["path"], "--samples", made["input_path"]
    assert only(unseam_json("verify", *pair, status=1))["error"] == pytest.approx(fault["error"])


def test_a_reproducer_never_replaces_an_input(unseam_json, tmp_path):
    first, second = (
        saved(tmp_path, "SIN(f32[4])", "m.repro.tflite"),
        saved(tmp_path, "COS(f32[4])", "m.tflite"),
    )
    before = first.read_bytes()
    fault = only(unseam_json("verify", first, second, status=1))["fault"]
    assert (fault["reproducer"]["path"], first.read_bytes()) == ("m.repro.2.tflite", before)


@pytest.mark.parametrize(
    ("text", "opt_in"),
    [(graphs.WIDE_OUTPUT, ["io"]), (graphs.DYNAMIC, ["static-shapes", "--shape", "1,5,8"])],
)
def test_an_interface_that_fix_changed(unseam, unseam_json, tmp_path, text, opt_in):
    model = saved(tmp_path, text)
    assert unseam_json("fix", model, "--verify", "none", "--allow", *opt_in)["changed"]
    found = only(unseam_json("verify", model, "model.fixed.tflite"))
    assert (found["error"], found["repeatable"]) == (0, True)


def test_accuracy_on_labels_and_its_gates(unseam_json, tmp_path):
    first = saved(tmp_path, SCORES.format("[0.0, 0.0, 0.0]"), "a.tflite")
    second = saved(tmp_path, SCORES.format("[0.0, 0.0, 0.02]"), "b.tflite")
    rows = [[1, 0, 0], [0, 1, 0.99], [0, 0, 1], [1, 0.5, 0]]
    np.savez("data.npz", x=np.array(rows), labels=[1, 2, 3, 2])
    data = unseam_json(
        *("verify", first, second, "--samples", "data.npz", "--labels", "data.npz", "-v"),
        *("--label-offset", -1, "--tolerance", 0.1, "--require", "top2>=100%", "--max-drop", 0.2),
        status=1,
    )
    found = {m["name"]: (m["value"], m["reference"], m["passed"]) for m in only(data)["metrics"]}
    assert (found["top1"], found["top2"]) == ((0.5, 0.75, False), (1, 1, True))
    assert data["failures"] == ["top1 of out0 is 0.5; it must be at least 0.55."]


def test_masks_from_pictures(unseam, tmp_path):
    text = "LOGISTIC(SUB(f32[1, 2, 2, 1], {}))"
    first, second = (saved(tmp_path, text.format(v), f"{v}.tflite") for v in (0.3, 0.5))
    for folder, pixels in (("photos", [[0, 102], [255, 255]]), ("masks", [[0, 255], [255, 255]])):
        (tmp_path / folder).mkdir()
        Image.fromarray(np.array(pixels, np.uint8)).save(f"{folder}/a.png")
    unseam(
        *("verify", first, second, "--samples", "photos", "--labels", "masks", "--tolerance", 1),
        *("--require", "flips=0.1,iou=0.5", "--format", "json", "-o", "report.json"),
        status=1,
    )
    data = json.loads((tmp_path / "report.json").read_text())
    assert values(only(data))["iou"] == pytest.approx((1 / 2 + 2 / 3) / 2)
    assert data["failures"] == ["flips of out0 is 0.25; it must be at most 0.1."]
    assert data["warnings"] == ["Pictures were scaled to 0 to 1; if that is wrong, give --range."]


def test_detections_against_the_reference_and_models_as_bytes(tmp_path):
    text = "ADD(f32[1, 1, 6], [0.0, 0.0, {}, 0.0, 0.0, 0.0])"
    first, second = (to_bytes(parse(text.format(shift))) for shift in (0.0, -0.28))
    np.save(tmp_path / "box.npy", [[[0, 0, 1, 1, 0.9, 3]]])
    result = api.verify(
        first,
        second,
        samples=tmp_path / "box.npy",
        require={"mAP": 0.6},
        tolerance=1,
        reproducer=False,
    )
    assert result.signatures[0].metrics[0].value == 0.5  # an overlap of 0.72 meets five of the ten
    assert not result.passed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--on", "gup"], "Did you mean gpu?"),
        (["--require", "top1<=0.5"], "is not a gate"),
        (["--require", "top1=99"], "a fraction from 0 to 1"),
        (["--require", "map=0.5"], "map cannot be measured"),
        (["--metric", "bleu"], "there is no metric 'bleu'"),
        (["--metric-output", "y"], "there is no output 'y'"),
        (["--signature", "train"], "the model has serving_default"),
        (["--labels", "y.txt"], "give --samples"),
        (["--samples", "missing.npy"], "cannot read missing.npy"),
        (["--range", "1,0"], "is not a range"),
        (["--tolerance", "nan"], "a number of 0 or more"),
        (["--reproducer", "model.tflite"], "never overwritten"),
        (["-o", "model.tflite"], "never overwritten"),
        (["other.tflite"], "cannot be compared"),
    ],
)
def test_bad_usage(unseam, tmp_path, arguments, message):
    saved(tmp_path, "TANH(f32[1, 8])", "other.tflite")
    assert message in unseam("verify", saved(tmp_path, graphs.WHOLE), *arguments, status=2).stderr


def test_a_near_tie_is_judged_ahead_of_the_op_that_picks(unseam_json, tmp_path):
    text = "{}(ADD(f32[1, 2], [0.0, {}]), [1], output_type=i32)"
    first = saved(tmp_path, text.format("ARG_MAX", 0.0), "a.tflite")
    nudged = saved(tmp_path, text.format("ARG_MAX", 1e-6), "b.tflite")
    broken = saved(tmp_path, text.format("ARG_MIN", 0.0), "c.tflite")
    np.save("tie.npy", np.ones((1, 2)))
    found = only(unseam_json("verify", first, nudged, "--samples", "tie.npy"))
    assert (found["judged_before"], found["outputs"][0]["error"]) == ("ARG_MAX", 1)
    assert only(unseam_json("verify", first, broken, status=1))["fault"]["op"]["type"] == "ARG_MIN"


@pytest.mark.gpu
def test_a_difference_that_no_op_shows_is_not_called_rounding():
    """The accelerator fills only one of two outputs that are the same tensor."""
    result = api.verify(to_bytes(parse("y = ABS(f32[4]); return y, y")), on="gpu", reproducer=False)
    assert (result.signatures[0].verdict, result.passed) == ("differs", False)


@pytest.mark.gpu
def test_a_nan_in_real_float16_fails_unless_the_app_forces_float32(tmp_path):
    masked = "SOFTMAX(ADD(f32[1, 8], MUL(CAST(bool[1, 8], out=f32[1, 8]), -1e9)), beta=1.0)"
    path = saved(tmp_path, masked)
    result = api.verify(path, on="gpu", reproducer=False)
    assert result.signatures[0].measured_float16.ruined_on
    assert not result.passed and "In float16" in result.failures[0]
    assert api.verify(path, on="gpu", precision="float32", reproducer=False).passed
    cured = api.verify(path, api.fix(path).outputs[0], on="gpu", reproducer=False)
    assert cured.passed and 0 < cured.signatures[0].measured_float16.error < 0.01
