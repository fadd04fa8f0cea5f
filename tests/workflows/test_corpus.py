"""`fix` on real models. benchmarks/gpu_corpus.py puts all of them to the real GPU delegate."""

import pytest

import unseam
from tests import corpus

pytestmark = pytest.mark.corpus

OPT_INS = "io,static-shapes,stateless"
KEEPS_A_TAIL = {"traffic_ssd_uint8"}  # it ends in non-maximum suppression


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
    "path", named("conformer", "dinov2_torch", "resnet8_int8", "swin_torch"), ids=lambda p: p.stem
)
def test_the_real_gpu_is_whole_and_right_with_no_opt_in(path, tmp_path):
    verification = unseam.fix(path, "gpu", tmp_path / "fixed").verification
    assert verification.backed_out == []
    assert [(each.engine, each.passed) for each in verification.measurements] == [
        ("xnnpack", True),
        ("gpu", True),
    ]
    assert verification.measurements[-1].outcome == "whole"
