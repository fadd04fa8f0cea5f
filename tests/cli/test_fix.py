import os

import numpy as np
import pytest

from tests import graphs
from tests.graphs import saved
from unseam.tflite import read_model

CPU_ONLY = ("--verify", "cpu")


def interface(path):
    model = read_model(path)
    graph, (signature,) = model.graphs[0], model.signatures
    tensors = [(t.name, t.dtype, t.shape, t.signature) for t in graph.inputs + graph.outputs]
    return tensors, signature.key, [name for name, _ in signature.inputs + signature.outputs]


@pytest.mark.gpu
@pytest.mark.parametrize("graph", [graphs.SHUFFLE, graphs.WRONG_ON_GPU], ids=["split", "wrong"])
def test_the_real_gpu_takes_the_fixed_model_whole(unseam_json, litert, tmp_path, graph):
    path, out = saved(tmp_path, graph), tmp_path / "out.tflite"
    content = path.read_bytes()
    result = unseam_json("fix", path, "-t", "gpu", "-o", out, "--require-whole")
    assert litert.observe(read_model(out), "gpu").outcome == "whole"
    on_cpu, on_gpu, in_float16 = result["verification"]["measurements"]
    assert (on_cpu["engine"], on_cpu["error"]) == ("xnnpack", 0)
    assert (on_gpu["engine"], on_gpu["outcome"]) == ("gpu", "whole")
    assert on_gpu["error"] < 1e-5
    assert (in_float16["precision"], in_float16["outcome"]) == ("float16", "whole")
    assert 1e-5 < in_float16["error"] < 1e-2
    assert interface(out) == interface(path)
    assert path.read_bytes() == content


def test_fix_is_deterministic_and_settles(unseam, tmp_path):
    path = saved(tmp_path, graphs.SHUFFLE)
    for source, out in ((path, "a"), (path, "b"), ("a", "c")):
        unseam("fix", source, "-t", "gpu", "-t", "xnnpack", "-o", out, *CPU_ONLY)
    first, second, again = ((tmp_path / name).read_bytes() for name in "abc")
    assert first == second == again != path.read_bytes()


def test_nothing_to_fix_writes_a_copy(unseam, tmp_path):
    path = saved(tmp_path, graphs.WHOLE)
    assert "Nothing was changed" in unseam("fix", path, "-t", "xnnpack").stdout
    assert (tmp_path / "model.fixed.tflite").read_bytes() == path.read_bytes()


def test_the_summary_says_what_was_not_checked(unseam, tmp_path):
    text = unseam("fix", saved(tmp_path, graphs.SHUFFLE), *CPU_ONLY).stdout
    assert "before  1 partition, 2 of 6 ops" in text
    assert "after   whole" in text
    assert "Not checked:\n  Placement and answers on the real GPU delegate" in text


def test_an_opt_in_is_suggested_and_never_assumed(unseam, unseam_json, tmp_path):
    path, out = saved(tmp_path, graphs.WIDE_OUTPUT), tmp_path / "model.fixed.tflite"
    assert "With --allow io it would reach gpu: whole" in unseam("fix", path, *CPU_ONLY).stdout
    assert interface(out) == interface(path)
    unseam("fix", path, "--require-whole", *CPU_ONLY, status=1)
    unseam("fix", path, "--require-whole", "--allow", "io", *CPU_ONLY)
    assert str(read_model(out).graphs[0].outputs[0].dtype) == "int32"


def test_a_skipped_rewrite_is_named_as_the_reason(unseam_json, tmp_path):
    path = saved(tmp_path, "LOG_SOFTMAX(f32[1, 8])")
    result = unseam_json("fix", path, "--skip", "log-softmax-as-arithmetic", *CPU_ONLY)
    (left,) = result["targets"]["gpu"]["left"]
    assert left["rewrites"]["log-softmax-as-arithmetic"] == "you left it out"
    result = unseam_json("fix", path, "--only", "log-softmax-as-arithmetic", *CPU_ONLY)
    assert [change["rewrite"] for change in result["changes"]] == ["log-softmax-as-arithmetic"]


@pytest.mark.parametrize("shape", ["1,5,8", "in0=1x5x8", "x=[1, 5, 8]"])
def test_shapes_are_pinned(unseam, tmp_path, shape):
    path = saved(tmp_path, graphs.DYNAMIC)
    unseam("fix", path, "--allow", "static-shapes", "--shape", shape, "--require-whole", *CPU_ONLY)
    graph = read_model(tmp_path / "model.fixed.tflite").graphs[0]
    assert [(t.shape, t.is_dynamic) for t in graph.inputs + graph.outputs] == [
        ((1, 5, 8), False),
        ((5, 2, 4), False),
    ]


@pytest.mark.parametrize("buckets", ["4,2", "1x2x8,1x4x8"])
def test_each_bucket_is_verified(unseam_json, tmp_path, buckets):
    path = saved(tmp_path, graphs.DYNAMIC)
    result = unseam_json("fix", path, "--allow", "static-shapes", "--buckets", buckets, *CPU_ONLY)
    keys = ["serving_default_1x2x8", "serving_default_1x4x8"]
    assert [s.key for s in read_model(tmp_path / "model.fixed.tflite").signatures] == keys
    assert [each["signature"] for each in result["verification"]["measurements"]] == keys
    assert "25% at worst" in result["notes"][-1]  # 3 rows in the bucket of 4


def test_cut_writes_a_head_and_a_tail(unseam_json, tmp_path):
    result = unseam_json(
        "fix", saved(tmp_path, graphs.WITH_TAIL), "-o", "m.tflite", "--cut", *CPU_ONLY
    )
    assert result["outputs"] == ["m.tflite", "m.head.tflite", "m.tail.tflite"]
    assert [op.type for op in read_model(tmp_path / "m.tail.tflite").ops()] == ["UNIQUE"]
    result = unseam_json("fix", saved(tmp_path, graphs.WHOLE), "--cut", *CPU_ONLY)
    assert "nothing to cut" in result["notes"][0]


def test_verification_uses_the_user_s_samples(unseam_json, tmp_path):
    np.save(tmp_path / "batch.npy", np.random.default_rng(0).normal(size=(5, 4, 4, 8)))
    result = unseam_json(
        "fix", saved(tmp_path, graphs.SHUFFLE), "--samples", "batch.npy", *CPU_ONLY
    )
    assert result["verification"]["inputs"] == "yours"
    assert result["verification"]["measurements"][0]["samples"] == 5


def test_the_samples_are_never_overwritten(unseam, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((1, 4, 4, 8)))
    path = saved(tmp_path, graphs.WHOLE)
    result = unseam("fix", path, "--samples", "x.npy", "-o", "x.npy", status=2)
    assert "never overwritten" in result.stderr


def test_tune_times_the_cpu_and_never_a_software_gpu(unseam_json, litert, tmp_path):
    path = saved(tmp_path, graphs.SHUFFLE)
    notes = unseam_json("fix", path, "-t", "xnnpack,gpu", "--tune", *CPU_ONLY)["notes"]
    assert any(note.startswith("Tuned on xnnpack") for note in notes)
    assert any(note.startswith("Not tuned for gpu") for note in notes) != litert.gpu_is_real


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
def test_the_input_is_never_overwritten(unseam, tmp_path, link):
    path, out = saved(tmp_path, graphs.SHUFFLE), tmp_path / "other.tflite"
    content = path.read_bytes()
    if link:
        link(path, out)
    result = unseam("fix", path, "-o", out if link else "./model.tflite", status=2)
    assert "never overwritten" in result.stderr
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-t gpi", "Did you mean gpu?"),
        ("--allow static", "no opt-in 'static'"),
        ("--allow stateless,explicit-state", "exclude each other"),
        ("--skip fold-constant", "Did you mean fold-constants?"),
        ("--allow static-shapes --shape 1,five,8", "is not a shape"),
        ("--allow static-shapes --shape 1,5,9", "does not fit the input 'x' [1, -1, 8]"),
        ("--allow static-shapes --shape 1,0,8", "does not fit"),
        ("--allow static-shapes --shape y=1,5,8", "no input 'y'"),
        ("--allow static-shapes --shape 1,5,8 --shape 1,6,8", "same input"),
        ("--buckets 2,4", "add --allow static-shapes"),
        ("--samples missing.npy", "cannot read missing.npy"),
        ("--samples model.tflite", "does not hold arrays"),
        ("--tolerance nan", "--tolerance is nan"),
        ("--max-growth 0.5", "--max-growth is 0.5"),
        ("-o nowhere/out.tflite", "folder nowhere does not exist"),
        ("-o .", "it is a folder"),
    ],
)
def test_bad_usage_gets_one_message_and_no_file(unseam, tmp_path, flags, message):
    path = saved(tmp_path, graphs.DYNAMIC)
    result = unseam("fix", path, *flags.split(), status=2)
    assert message in result.stderr
    assert (result.stdout, len(result.stderr.splitlines())) == ("", 1)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("command", ["check", "fix"])
@pytest.mark.parametrize("content", [None, b"", b"version https://git-lfs.github.com/spec/v1\n"])
def test_a_bad_model_gets_one_message_and_no_file(unseam, tmp_path, command, content):
    if content is not None:
        (tmp_path / "bad.tflite").write_bytes(content)
    result = unseam(command, "bad.tflite", "-o", "out", status=2)
    assert result.stderr.startswith("unseam: bad.tflite ")
    assert not (tmp_path / "out").exists()
