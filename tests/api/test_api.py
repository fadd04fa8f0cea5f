import pytest

import unseam
from tests import graphs
from tests.graphs import saved
from unseam.ir.source_layers import source_layer
from unseam.ir.text import parse


def test_the_public_names():
    assert {name for name in dir(unseam) if callable(getattr(unseam, name))} == {
        *("check", "fix", "explain", "list_targets", "decomposition", "profile"),
        *("compile", "load", "run", "CompileResult", "RunResult", "Session"),
        *("verify", "VerifyResult"),
        *("bench", "BenchResult"),
        *("arena", "ArenaResult"),
        *("CheckResult", "FixResult", "ProfileResult", "UnseamError", "ModelError"),
        "Gates",
    }


def test_a_model_can_be_bytes(tmp_path):
    content = saved(tmp_path, graphs.SHUFFLE).read_bytes()
    assert unseam.check(content, "gpu").models[0].targets["gpu"].outcome == "partial"
    with pytest.raises(unseam.UnseamError, match="needs an output path"):
        unseam.fix(content)
    (written,) = unseam.fix(content, "gpu", tmp_path / "out.tflite", verify="cpu").outputs
    assert unseam.check(written, "gpu").models[0].targets["gpu"].outcome == "whole"


def test_progress_is_reported(tmp_path):
    stages = {}
    path = saved(tmp_path, graphs.SHUFFLE)
    unseam.fix(
        path, verify="cpu", progress=lambda stage, done, total: stages.update({stage: total})
    )
    assert list(stages) == [
        "Measuring ranges",
        "Rewriting",
        "Checking each patch",
        "Running the whole model",
    ]


@pytest.mark.parametrize(
    ("name", "layer"),
    [
        ("pkg.models.Encoder/torch.nn.MultiheadAttention_self_attn;15", "Encoder/self_attn"),
        ("pkg.Net/pkg._Block_ffn1/torch.nn.BatchNorm2d_0;", "Net/ffn1/0"),
        ("model/dense/MatMul;model/dense/BiasAdd", "model/dense/MatMul"),
        ("model_25/tf.math.add_60/Add", "model_25/tf.math.add_60/Add"),
        ("StatefulPartitionedCall:0", "before"),
    ],
)
def test_the_source_layer_comes_from_tensor_names(name, layer):
    (op,) = parse("before = f32[4]; TANH(before)").ops()
    op.output.name = name
    assert source_layer(op) == layer
