"""The gpu target against what stock LiteRT was measured to do with real models."""

import pytest

from tests import corpus
from tests.targets.judging import finding_codes
from unseam.ir.values import is_quantised
from unseam.partition import mirror
from unseam.predict.observed import gpu_split
from unseam.targets.gpu import TARGET
from unseam.tflite import read_model

pytestmark = pytest.mark.corpus
PATHS = corpus.models() + corpus.models("cases")
LOADING = [path for path in PATHS if corpus.stock(path)["gpu"]["status"] != "fails"]


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_placement_is_as_measured(path):
    measured, plan = corpus.stock(path)["gpu"], mirror(read_model(path), TARGET)
    crashes_this_build = "LOAD101" in finding_codes(plan)
    assert ("fails" if crashes_this_build else plan.outcome) == measured["status"]
    if "on_gpu" in measured:
        splits = [gpu_split(graph) for graph in plan.graphs.values()]
        first = next(split for split in splits if split[1])
        assert first == (measured["on_gpu"], measured["on_cpu"], tuple(measured["refused"]))


@pytest.mark.parametrize("path", LOADING, ids=lambda path: path.stem)
def test_hazards_are_on_the_wrong_models(path):
    measured, model = corpus.stock(path)["gpu"], read_model(path)
    plan = mirror(model, TARGET.in_float32())
    # Rounding drifts through a quantised model, and an ARG_MAX or NMS can turn it into a jump.
    limit = 0.3 if is_quantised(model) else 1e-3
    jumps = any(op.label in ("ARG_MAX", "TFLite_Detection_PostProcess") for op in model.ops())
    # The record has no ties, and no mask that is padded on the left.
    hazards = [op for op in plan.hazards if op.type not in ("ARG_MAX", "SOFTMAX")]
    assert bool(hazards) == (measured["error_vs_cpu"] > limit and not jumps)
