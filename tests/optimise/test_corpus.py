"""`fix` on real models. benchmarks/gpu_corpus.py puts all of them to the real GPU delegate."""

import numpy as np
import pytest

import unseam
from tests import corpus
from unseam.tflite import read_model

pytestmark = pytest.mark.corpus

OPT_INS = "io,static-shapes,stateless"
KEEPS_A_TAIL = {"traffic_ssd_uint8"}  # it ends in non-maximum suppression
TRAPS = [path for path in corpus.models("traps") if not path.stem.startswith("resized")]


def named(*stems):
    return [path for path in corpus.models() if path.stem in stems]


@pytest.mark.parametrize("target", ["gpu", "xnnpack"])
@pytest.mark.parametrize(
    "path", corpus.runnable() + corpus.models("cases"), ids=lambda path: path.stem
)
def test_a_fixed_model_is_a_fixed_point_and_whole_on_the_gpu(path, target, tmp_path):
    once = unseam.fix(path, target, tmp_path / "once", allow=OPT_INS, verify="none")
    twice = unseam.fix(tmp_path / "once", target, tmp_path / "twice", allow=OPT_INS, verify="none")
    assert (once.verification.backed_out, twice.changes) == ([], [])
    after = once.targets[target].after
    assert after.hazards == 0
    if target == "gpu":
        assert (after.outcome == "whole") == (path.stem not in KEEPS_A_TAIL)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "path",
    named("distilbert_torch_fp16", "dinov2_torch", "resnet8_int8", "swin_torch"),
    ids=lambda p: p.stem,
)
def test_the_real_gpu_is_whole_and_right_with_no_opt_in(path, tmp_path):
    verification = unseam.fix(path, "gpu", tmp_path / "fixed").verification
    assert verification.backed_out == []
    assert [(m.engine, m.precision, m.passed) for m in verification.measurements] == [
        ("xnnpack", "float32", True),
        ("gpu", "float32", True),
        ("gpu", "float16", True),
    ]
    assert verification.measurements[-1].outcome == "whole"


@pytest.mark.parametrize("name", ["mask", "scores", "streaming", "weights8"])
def test_unlike_models_are_told_apart(name):
    first, second = (corpus.CORPUS / "unlike" / f"{name}_{side}.tflite" for side in "ab")
    assert not unseam.verify(first, second, outputs_only=True).passed
    assert unseam.verify(second, second, outputs_only=True).passed


@pytest.mark.parametrize("path", TRAPS, ids=lambda path: path.stem)
def test_a_session_keeps_the_answers_that_are_easy_to_change(path, litert):
    sample = list(np.load(path.with_suffix(".npz")).values())
    model = read_model(path)
    with unseam.load(path, cache=False) as session:
        answers = session.run(sample).values()
    for want, got in zip(litert.run(model, [sample], "xnnpack").outputs[0], answers, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)
