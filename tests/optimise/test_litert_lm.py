"""What only one build of LiteRT cannot run is not held against the target."""

import pytest

import unseam
from unseam.execute import jobs
from unseam.execute.litert import _stock_load
from unseam.ir import Signature
from unseam.ir.text import parse
from unseam.tflite import read_model, write_model

NORMED = """
def body(x=f32[1, 4, 64], scale=f32[64]):
    return MUL(MUL(x, RSQRT(ADD(MEAN(SQUARE(x), [2], keep_dims=True), 1e-5))), scale)
rows = EMBEDDING_LOOKUP(i32[4], const(i4[16, 64](900.0, block=32)), out=f32[4, 64])
STABLEHLO_COMPOSITE(
    RESHAPE(rows, [1, 4, 64]), const(f32[64]), name="{}", decomposition_subgraph_index=body,
    composite_attributes={{"epsilon": 1e-5}}, out=f32[1, 4, 64],
)
"""


def written(tmp_path, keys, name="odml.rms_norm"):
    model = parse(NORMED.format(name))
    graph = model.graphs[0]
    ends = [("tokens", graph.inputs[0])], [("logits", graph.outputs[0])]
    model.signatures = [Signature(key, graph, *ends) for key in keys]
    write_model(model, tmp_path / "model.tflite")
    return tmp_path / "model.tflite"


@pytest.mark.gpu
def test_a_language_model_keeps_its_fused_norms_and_its_table(tmp_path):
    path = written(tmp_path, ["prefill_4", "decode"])
    report = unseam.check(path, "gpu", live=True).models[0].targets["gpu"]
    assert (report.outcome, report.live.outcome, report.reasons) == ("whole", "whole", [])
    on_cpu = unseam.check(path, "xnnpack").models[0].targets["xnnpack"]
    assert "OP201" not in {reason.code for reason in on_cpu.reasons}
    result = unseam.fix(path, ["gpu", "xnnpack"])
    assert result.verification.passed
    assert {m.outcome for m in result.verification.measurements if m.engine == "gpu"} == {"whole"}
    main, body = read_model(tmp_path / "model.fixed.tflite").graphs
    assert [op.type for op in main.ops] == ["EMBEDDING_LOOKUP", "RESHAPE", "STABLEHLO_COMPOSITE"]
    assert "REDUCE_MAX" not in {op.type for op in body.ops}  # the CPU needs no guard for float16


@pytest.mark.gpu
def test_another_model_comes_to_load_in_every_build_and_is_right_in_float16(tmp_path):
    result = unseam.fix(written(tmp_path, ["serving_default"]), "gpu")
    assert {"inline-composites", "rescale-norm"} <= {each.rewrite for each in result.changes}
    (half,) = (each for each in result.verification.measurements if each.precision == "float16")
    assert half.outcome == "whole" and half.error < 0.01


@pytest.mark.gpu
def test_a_kernel_with_no_stand_in_is_kept_and_said_to_be_untested(tmp_path):
    result = unseam.fix(written(tmp_path, ["prefill_4", "decode"], "odml.swiglu"), "gpu")
    assert result.verification.passed and not result.changed
    assert "kernel for odml.swiglu" in result.verification.not_checked[0]


@pytest.mark.gpu
def test_the_python_package_still_needs_a_stand_in(litert):
    model = parse(NORMED.format("odml.rms_norm").replace(", block=32", ""))
    with litert.as_file(model) as path:
        reply = litert._child.call(jobs.run, _stock_load(path, model, model.graphs[0], "gpu"), [])
    assert "crashed" in reply.failure
