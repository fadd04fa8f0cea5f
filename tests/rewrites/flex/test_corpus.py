"""Real converter output with Select TF ops, against the outputs that TensorFlow gave."""

import numpy as np
import pytest

from tests import corpus
from tests.rewrites.harness import fixed
from unseam.compare.inputs import draw_inputs
from unseam.tflite import read_model

pytestmark = pytest.mark.corpus
every_model = pytest.mark.parametrize("path", corpus.models("flex"), ids=lambda path: path.stem)


def recorded(path, model):
    if not path.with_suffix(".npz").exists():
        return draw_inputs(model.graphs[0], 0)[0], None
    with np.load(path.with_suffix(".npz")) as arrays:
        return arrays["input"], arrays["output"]


@every_model
@pytest.mark.parametrize("allow", [[], ["static-shapes"]], ids=["default", "pinned"])
def test_runs_on_stock_litert_and_matches_tensorflow(litert, path, allow):
    original = read_model(path)
    given, expected = recorded(path, original)
    shapes = {original.graphs[0].inputs[0].name: given.shape}
    model = fixed(litert, original, "xnnpack", allow, shapes=shapes).model
    assert not any(op.is_flex for graph in model.live_graphs() for op in graph.ops)
    run = litert.run(model, [[given]], "xnnpack")
    assert not run.failure
    if expected is not None:
        np.testing.assert_allclose(run.outputs[0][0], expected, rtol=1e-3, atol=1e-4)


@every_model
@pytest.mark.tensorflow
def test_reference_runs_whole_models(litert, path):
    original = read_model(path)
    given, expected = recorded(path, original)
    if expected is None:
        model = fixed(litert, original, "xnnpack").model
        expected = litert.run(model, [[given]], "builtin").outputs[0][0]
    run = litert.run_reference(original, [[given]])
    assert not run.failure
    np.testing.assert_allclose(run.outputs[0][0], expected, rtol=1e-3, atol=1e-4)
