"""The rules against what stock LiteRT was measured to do with real models."""

from collections import Counter

import pytest

from tests import corpus
from unseam.ir.copying import ancestors
from unseam.partition import Outcome, mirror
from unseam.targets.xnnpack import TARGET
from unseam.tflite.reader import read_model

pytestmark = pytest.mark.corpus


@pytest.mark.parametrize("path", corpus.models() + corpus.models("cases"), ids=lambda p: p.stem)
def test_placement_is_as_measured(path):
    measured = corpus.stock(path)["xnnpack"]
    plan = mirror(read_model(path), TARGET)
    assert (plan.outcome is Outcome.FAILS) == ("failed" in measured)
    if "failed" not in measured:
        first = plan.first
        needed = set(ancestors(first.graph, first.graph.outputs))
        assert Counter(op.label for op in needed - first.delegated) == measured["left"]
        assert sum(not needed.isdisjoint(p) for p in first.partitions) == measured["partitions"]
        assert not plan.hazards
