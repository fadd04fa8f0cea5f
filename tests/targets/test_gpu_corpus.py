"""The gpu target against what stock LiteRT was measured to do with real models."""

import pytest

from tests import corpus
from unseam.partition import mirror
from unseam.targets.gpu import TARGET
from unseam.tflite import read_model
from unseam.workflows.live import gpu_split

pytestmark = pytest.mark.corpus
every_model = pytest.mark.parametrize(
    "path", corpus.models() + corpus.models("cases"), ids=lambda path: path.stem
)


@every_model
def test_placement_is_as_measured(path):
    measured, plan = corpus.stock(path)["gpu"], mirror(read_model(path), TARGET)
    assert plan.outcome == measured["status"]
    if "on_gpu" in measured:
        splits = [gpu_split(graph) for graph in plan.graphs.values()]
        first = next(split for split in splits if split[1])
        assert first == (measured["on_gpu"], measured["on_cpu"], tuple(measured["refused"]))
