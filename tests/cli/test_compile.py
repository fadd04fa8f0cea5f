import json
import zipfile

import numpy as np
import pytest

import unseam as api
from tests.graphs import saved
from tests.runtime.plans import CHAIN, assert_close, stock, stored
from unseam.compare.inputs import draw_inputs
from unseam.ir import Model, Signature
from unseam.ir.text import parse
from unseam.plan import planning
from unseam.tflite import read_model, write_model

SLOW_AS_GIVEN = """
    x = i8[1, 32, 32, 16](0.05)
    y: i8[1, 32, 32, 16](0.05) = HARD_SWISH(x)
"""
TWO = "xnnpack,openvino"


def assert_runs_as_stock(source, model, **loading):
    inputs = draw_inputs(read_model(model).graphs[0], 5)
    with api.load(source, strict=True, **loading) as session:
        assert_close(session.run(inputs), stock(model.read_bytes(), inputs))
        return [partition.backend for partition in session.partitions]


def test_compile_then_run(unseam, unseam_json, tmp_path):
    model = saved(tmp_path, CHAIN)
    before = model.read_bytes()
    (plan,) = unseam_json("compile", model, "-b", TWO, "--threads", 2)["plans"]
    timed = [each for each in plan["candidates"] if each["measured"]]
    assert {name for each in timed for name in each["backends"]} == {"xnnpack", "openvino"}
    (winner,) = (each for each in timed if each["chosen"])
    assert winner["ms"] * 0.98 <= min(each["ms"] for each in timed)
    assert "(measured)" in plan["explanation"][0]
    bundle = tmp_path / "model.unseam"
    assert json.loads(zipfile.ZipFile(bundle).read("manifest.json"))["threads"] == 2
    assert model.read_bytes() == before

    samples = np.random.default_rng(0).random((3, 1, 6, 6, 4), np.float32)
    np.save("in.npy", samples)
    model.unlink()
    assert "ran on" in unseam("run", bundle, "-i", "in.npy", "-o", "out.npz").stdout
    expected = [stock(before, [sample])[0] for sample in samples]
    np.testing.assert_allclose(np.load("out.npz")["out0"], expected, atol=1e-5)


def test_pins_are_honoured_and_compiled_code_is_kept(unseam, tmp_path):
    model = saved(tmp_path, CHAIN)
    pins = ["--pin", "0=openvino", "--pin", "tanh=xnnpack", "--pin", "2-3=openvino"]
    text = unseam("compile", model, "-o", "b", *pins).stdout
    assert "precompiled" in text
    assert "shared with no copy" in text
    assert "arena for the cpu" in text
    assert assert_runs_as_stock(tmp_path / "b", model) == ["openvino", "xnnpack", "openvino"]
    assert "partition" in unseam("compile", model, *pins, "--max-partitions", 2, status=2).stderr


def test_the_fixed_model_is_a_candidate(unseam_json, tmp_path):
    model = saved(tmp_path, SLOW_AS_GIVEN)
    (plan,) = unseam_json("compile", model, "-b", "xnnpack")["plans"]
    assert [each["rewritten"] for each in plan["candidates"] if each["measured"]] == [False, True]
    (plan,) = unseam_json("compile", model, "-b", "xnnpack", "--no-rewrite")["plans"]
    assert [each["rewritten"] for each in plan["candidates"]] == [False]


def test_a_quantised_fix_that_drifts_is_not_taken_unasked(tmp_path):
    swish = "HARD_SWISH(i8[1, 64, 64, 8](0.01), out=i8[1, 64, 64, 8](0.05))"
    path = saved(tmp_path, f"x = {swish}; ADD(x, x, out=i8[1, 64, 64, 8](0.02))")
    (drift,) = api.fix(path, "xnnpack", tmp_path / "fixed.tflite").verification.measurements
    assert drift.error > 0.025
    candidates = api.compile(path, tmp_path / "m.unseam").plans[0].candidates
    rewritten = [each for each in candidates if each.rewritten]
    assert rewritten and all("rounds differently" in each.rejected for each in rewritten)


@pytest.mark.gpu
def test_a_known_hazard_is_never_placed(tmp_path):
    model = saved(tmp_path, "TANH(PAD(f32[4, 6, 8], [[0, 0], [0, 2], [0, 0]]))")
    assert assert_runs_as_stock(model, model, backends="gpu", rewrite=False) == ["xnnpack", "gpu"]


@pytest.mark.gpu
def test_a_software_gpu_is_never_picked_on_an_estimate(unseam_json, litert, tmp_path):
    heavy = "CONV_2D(f32[1, 64, 64, 64], const(f32[64, 3, 3, 64]), const(f32[64]))"
    flags = ["-b", "gpu,xnnpack", "--device", "pixel-4"]
    (plan,) = unseam_json("compile", saved(tmp_path, heavy), *flags)["plans"]
    assert plan["partitions"][0]["backend"] == ("gpu" if litert.gpu_is_real else "xnnpack")
    assert not any(each["measured"] for each in plan["candidates"])


def test_a_model_is_planned_once_and_again_after_damage(tmp_path, monkeypatch):
    model, cache, plans = saved(tmp_path, CHAIN), tmp_path / "cache", []
    plan = planning.make_plan
    monkeypatch.setattr(planning, "make_plan", lambda *a: plans.append(a) or plan(*a))

    def plans_after_loading(**more):
        assert_runs_as_stock(model, model, backends="xnnpack", cache=cache, **more)
        return len(plans)

    assert [plans_after_loading(), plans_after_loading()] == [1, 1]
    assert plans_after_loading(threads=2) == 2
    for entry in cache.iterdir():
        entry.write_bytes(entry.read_bytes()[:-9])
    assert [plans_after_loading(), plans_after_loading()] == [3, 3]
    saved(tmp_path, "TANH(f32[4])")
    assert plans_after_loading() == 4


def _signatures(model, folder):
    for number, graph in enumerate(model.graphs):
        inputs, outputs = ([(t.name, t) for t in side] for side in (graph.inputs, graph.outputs))
        model.signatures.append(Signature(f"entry{number}", graph, inputs, outputs))
    write_model(model, folder / "model.tflite")
    return folder / "model.tflite"


def test_each_signature_has_its_own_plan(tmp_path):
    texts = [CHAIN, "y = ABS(TANH(f32[1, 5]))"]
    path = _signatures(Model([parse(text).graphs[0] for text in texts]), tmp_path)
    api.compile(path, tmp_path / "b", backends=TWO, random_split=0)
    session = api.load(tmp_path / "b", strict=True)
    for key, text in zip(session.signatures, texts, strict=True):
        alone = stored(text)
        inputs = draw_inputs(alone.graphs[0], 0)
        assert_close(session.run(inputs, key), stock(alone.source, inputs))
        assert len(session.partitions_for(inputs, key)) > 1
    with pytest.raises(api.UnseamError, match=r"no signature 'entry'\. Did you mean"):
        session.run([], "entry")


def test_signatures_share_their_state(tmp_path):
    handle = "x = f32[2]; v = VAR_HANDLE(shared_name='kept', out=resource[()])\n"
    write = handle + "ASSIGN_VARIABLE(v, x, out=[])\ny = ABS(x)"
    read = handle + "y = ADD(READ_VARIABLE(v, out=f32[2]), x)"
    path = _signatures(Model([parse(text).graphs[0] for text in (write, read)]), tmp_path)
    session = api.load(path, backends=TWO)
    session.run([[1, 2]], "entry0")
    assert session.run([[10, 20]], "entry1")["y"].tolist() == [11, 22]


def test_a_back_end_that_is_not_there(unseam, unseam_json, tmp_path):
    model, absent = saved(tmp_path, CHAIN), f"delegate:{tmp_path / 'none'}"
    result = unseam_json("run", model, "-b", absent)
    assert [each["backend"] for each in result["partitions"]] == ["xnnpack"]
    assert absent in result["events"][0]["cause"]
    assert "strict" in unseam("run", model, "-b", absent, "--strict", status=2).stderr


def test_flex_ops_with_no_flex(unseam, tmp_path, monkeypatch):
    monkeypatch.setattr("unseam.plan.request._probed", lambda name: "not here")
    model = saved(tmp_path, "CUSTOM(f32[2], code='FlexErf', out=f32[2], options={'T': f32})")
    message = unseam("run", model, status=2).stderr
    assert all(word in message for word in ("Erf", "unseam fix", "TensorFlow"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compile", "model.tflite", "-o", "model.tflite"], "never overwritten"),
        (["compile", "model.tflite", "-b", "gup"], "Did you mean gpu"),
        (["compile", "model.tflite", "--threads", "0"], "from 1 to"),
        (["compile", "model.tflite", "--pin", "9=xnnpack"], "numbered from 0 to 3"),
        (["compile", "model.tflite", "--pin", "gpu"], "write it as"),
        (["compile", "model.tflite", "--memory", "gpu=lots"], "not a size"),
        (["compile", "model.tflite", "--buckets", "4,8"], "dynamic dimension"),
        (["compile", "model.tflite", "--pad", "-b", "xnnpack"], "needs --buckets"),
        (["compile", "cut.unseam"], "takes a .tflite"),
        (["run", "cut.unseam"], "cut.unseam is damaged"),
        (["run", "none.unseam"], "does not exist"),
        (["run", "model.tflite", "-b", "xnnpack", "-i", "wrong.npy"], "takes [1, 6, 6, 4]"),
        (["run", "custom.tflite", "-b", "xnnpack"], "no kernel for Mine"),
    ],
)
def test_bad_input(arguments, message, unseam, tmp_path):
    saved(tmp_path, CHAIN)
    saved(tmp_path, "CUSTOM(f32[2], code='Mine', out=f32[2])", "custom.tflite")
    (tmp_path / "cut.unseam").write_bytes(b"PK\x03\x04 and no more")
    np.save("wrong.npy", np.zeros(3, np.float32))
    assert message in unseam(*arguments, status=2).stderr
    assert not (tmp_path / "model.unseam").exists()
