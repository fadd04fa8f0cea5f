"""Real files, encoded afresh."""

import pytest

from tests import corpus
from tests.oracle import fields
from tests.tflite.samples import buffer_offsets, reencoded, zip_members
from unseam.compare.inputs import draw_inputs
from unseam.tflite import read_bytes, read_model, to_bytes

pytestmark = pytest.mark.corpus

FILES = [path for folder in ("models", "cases", "flex") for path in corpus.models(folder)]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_every_field_and_the_zip_survive(path):
    data = path.read_bytes()
    assert to_bytes(read_model(path)) == data
    written = reencoded(data)
    assert written != data
    assert fields(written) == fields(data)
    assert zip_members(written) == zip_members(data)
    assert not any(offset % 16 for offset in buffer_offsets(written))


@pytest.mark.parametrize("path", corpus.runnable() + corpus.runnable("cases"), ids=lambda p: p.stem)
def test_outputs_are_bit_identical(path, litert):
    def outputs(model):
        for graph in model.entry_graphs:
            run = litert.run(model, [draw_inputs(graph, seed=0)], "xnnpack", graph)
            assert run.failure is None
            yield [array.tobytes() for array in run.outputs[0]]

    expected = list(outputs(read_model(path)))
    assert list(outputs(read_bytes(reencoded(path.read_bytes())))) == expected
