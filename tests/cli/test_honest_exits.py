"""What passes must have been tested, on the data that fits, and nothing is overwritten unasked."""

import numpy as np
import pytest

from tests import graphs
from tests.graphs import saved
from unseam.ir import Model, Signature
from unseam.ir.text import parse
from unseam.optimise.quantise.loss import lost_output
from unseam.tflite import read_model, write_model

WEIGHTS = "const(f32[4, 4]), const(f32[4, 4]), const(f32[4])"
RNN = f"RNN(f32[1, 4], {WEIGHTS}, var(f32[1, 4]), fused_activation_function='TANH', out=f32[1, 4])"


def test_each_signature_gets_the_files_that_fit_it(unseam, unseam_json, tmp_path):
    parts = {key: parse(f"LOG_SOFTMAX(f32[1, {n}])").graphs[0] for n, key in enumerate("abc", 4)}
    signatures = [
        Signature(key, graph, [("x", graph.inputs[0])], [("y", graph.outputs[0])])
        for key, graph in parts.items()
    ]
    write_model(Model(list(parts.values()), signatures), path := tmp_path / "model.tflite")
    (folder := tmp_path / "data").mkdir()
    np.save(folder / "b.npy", np.random.default_rng(0).random((2, 1, 5)))
    np.save(folder / "c.npy", np.random.default_rng(0).random((3, 1, 6)))
    flags = "--samples", folder, "--verify", "cpu"
    measured = unseam_json("fix", path, *flags)["verification"]["measurements"]
    assert [(each["inputs"], each["samples"]) for each in measured[1:]] == [
        ("yours", 2),
        ("yours", 3),
    ]
    assert "signature a on drawn inputs" in unseam("fix", path, *flags).output
    found = unseam_json("verify", path, "--samples", folder)["signatures"]
    assert [each["inputs"] for each in found] == ["drawn", "yours", "yours"]


def test_a_shape_alone_is_tested_and_the_model_stays_dynamic(unseam_json, tmp_path):
    path = saved(tmp_path, "x = f32[-1, 8]; LOG_SOFTMAX(x, out=f32[-1, 8])")
    counts = [
        unseam_json("fix", path, "--verify", "cpu", *flags)["verification"]["measurements"][0]
        for flags in ((), ("--shape", "1000,8"))
    ]
    assert counts[1]["samples"] > counts[0]["samples"]
    assert read_model(tmp_path / "model.fixed.tflite").graphs[0].inputs[0].signature == (-1, 8)


def test_dropped_state_differs_unless_the_app_resets_it(unseam, tmp_path):
    path, stateless, explicit = saved(tmp_path, RNN), tmp_path / "s.tflite", tmp_path / "e.tflite"
    unseam("fix", path, "-o", stateless, "--allow", "stateless", "--verify", "cpu")
    unseam("fix", path, "-o", explicit, "--allow", "explicit-state", "--verify", "cpu")
    assert "give --reset-state" in unseam("verify", path, stateless, status=1).output
    unseam("verify", path, stateless, "--reset-state")
    unseam("verify", path, explicit)


def test_an_output_that_never_varies_is_not_passed(unseam_json, tmp_path):
    first, second = (saved(tmp_path, f"GREATER(f32[1, 8], {n}e9)", f"{n}.tflite") for n in (1, 2))
    (found,) = unseam_json("verify", first, second, status=1)["signatures"]
    assert (found["verdict"], found["outputs"][0]["varies"]) == ("not_tested", False)


def test_an_earlier_reproducer_is_kept(unseam_json, tmp_path):
    first, second = (saved(tmp_path, f"MUL(f32[1, 8], {n}.0)", f"m{n}.tflite") for n in (2, 3))
    paths = [
        unseam_json("verify", first, second, status=1)["signatures"][0]["fault"]["reproducer"][
            "path"
        ]
        for _ in range(2)
    ]
    assert paths == ["m3.repro.tflite", "m3.repro.2.tflite"]


@pytest.mark.gpu
def test_a_gate_believes_the_delegate_before_the_rules(unseam, tmp_path, monkeypatch):
    path = saved(tmp_path, graphs.SHUFFLE)
    monkeypatch.setattr("unseam.targets.target.Target.checks_for", lambda target, op_type: [])
    unseam("fix", path, "--require-whole", "--verify", "cpu")
    assert "though no rule says so" in unseam("fix", path, "--require-whole", status=1).output


@pytest.mark.parametrize(
    ("quantised", "why"),
    [
        (lambda y: np.round(y / 0.004) * 0.004, None),
        (lambda y: 0 * y, "of the spread of its values"),
        (lambda y: np.round(y / 2.5) * 2.5, "1 of its 2 channels no longer vary"),
    ],
)
def test_quantising_may_cost_an_output_but_not_ruin_it(quantised, why):
    box_and_score = np.random.default_rng(0).random((4, 50, 2)) * [640, 1]
    expected = [[y] for y in box_and_score]
    found = lost_output(["y"], expected, [[quantised(y)] for y in box_and_score], None)
    assert why in found if why else found is None
