"""NNAPI verdicts against those recorded from the delegate's own test of each op."""

import json

import pytest

from tests import corpus
from unseam.partition import Placement, mirror
from unseam.targets import TARGETS
from unseam.targets.common import widens_float16
from unseam.tflite import read_model


def verdicts(level):
    """For each op of each model, whether we refuse it and whether the delegate does."""
    recorded = json.loads((corpus.CORPUS / "models/nnapi.json").read_text())
    for name, entry in recorded.items():
        model = read_model(corpus.CORPUS / "models" / name)
        plan, refused = mirror(model, TARGETS[f"nnapi-{level}"]).first, entry["refused"][str(level)]
        for index, op in enumerate(model.graphs[0].ops):
            if not widens_float16(op):
                yield plan.placement(op) is Placement.REFUSED, index in refused


@pytest.mark.corpus
@pytest.mark.parametrize("level", range(27, 32))
def test_verdicts_agree_with_the_delegate(level):
    every = list(verdicts(level))
    refused = [pair for pair in every if any(pair)]
    for label, pairs in (("all", every), ("refused by either", refused)):
        agreed = sum(ours == theirs for ours, theirs in pairs)
        print(f"API level {level}, {label}: {agreed} of {len(pairs)} ops")
        assert agreed >= 0.99 * len(pairs) > 0
