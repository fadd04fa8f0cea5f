"""What an app gets from `--allow explicit-state`: code that works, and metadata that fits."""

import struct
import textwrap

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from flatbuffers.table import Table

from tests.graphs import saved
from tests.rewrites.test_recurrent import ACCUMULATES, SETUP
from unseam.ir import Buffer, Metadata
from unseam.ir.text import parse
from unseam.rewrites.recurrent.stateless import FLOAT_LSTM
from unseam.tflite import read_model

EXPLICIT = ("-t", "gpu", "--allow", "explicit-state", "--verify", "none", "-o", "out.tflite")


def streamed(path, frames, invoke):
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    (x, *_), (y, *_) = interpreter.get_input_details(), interpreter.get_output_details()
    for frame in frames:
        interpreter.set_tensor(x["index"], frame)
        invoke(interpreter)
        yield interpreter.get_tensor(y["index"])


@pytest.mark.parametrize("text", [SETUP.format(0) + ACCUMULATES, FLOAT_LSTM], ids=["sum", "lstm"])
def test_the_printed_code_carries_a_long_stream(unseam, tmp_path, text):
    path = saved(tmp_path, text)
    blocks = unseam("fix", path, *EXPLICIT, "--require-whole").stdout.split("\n\n")
    (block,) = (each for each in blocks if each.startswith("The app now holds"))
    app = {"np": np}
    exec(textwrap.dedent(block.partition("\n")[2]), app)
    shape = read_model(path).graphs[0].inputs[0].shape
    frames = np.random.default_rng(0).normal(0, 0.1, (500, *shape)).astype(np.float32)
    expected = list(streamed(path, frames, Interpreter.invoke))
    actual = list(streamed(tmp_path / "out.tflite", frames, app["invoke"]))
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def metadata(last_slot=7):
    """In tflite-support's format, with one input, one output and a last field of the model's."""
    b = flatbuffers.Builder()

    def table(fields):
        b.StartObject(max(fields) + 1)
        for slot, child in fields.items():
            b.PrependUOffsetTRelativeSlot(slot, child, 0)
        return b.EndObject()

    def vector(item):
        b.StartVector(4, 1, 4)
        b.PrependUOffsetTRelative(item)
        return b.EndVector()

    sound, score = (vector(table({0: b.CreateString(name)})) for name in ("sound", "score"))
    subgraphs = vector(table({2: sound, 3: score}))
    b.Finish(table({3: subgraphs, last_slot: b.CreateString("1.3.0")}), b"M001")
    return bytes(b.Output())


def fixed_with(unseam_json, folder, stored):
    model = parse(SETUP.format(0) + ACCUMULATES)
    model.metadata = [Metadata("TFLITE_METADATA", Buffer(memoryview(stored)))]
    result = unseam_json("fix", saved(folder, model), *EXPLICIT)
    assert result["state"] == {"names": ["sum"], "first_input": 1, "first_output": 1}
    return bytes(read_model(folder / "out.tflite").metadata[0].buffer.data), result["notes"]


def test_the_metadata_lists_the_new_inputs_and_outputs(unseam_json, tmp_path):
    stored, notes = fixed_with(unseam_json, tmp_path, metadata())

    def tables(table, slot):
        field = table.Offset(4 + 2 * slot)
        starts = (table.Vector(field) + 4 * n for n in range(table.VectorLen(field)))
        return [Table(stored, table.Indirect(start)) for start in starts]

    def string(table, slot):
        return table.String(table.Pos + table.Offset(4 + 2 * slot)).decode()

    root = Table(stored, struct.unpack_from("<I", stored)[0])
    (subgraph,) = tables(root, 3)
    names = [[string(tensor, 0) for tensor in tables(subgraph, slot)] for slot in (2, 3)]
    assert names == [["sound", "sum_in"], ["score", "sum_out"]]
    assert (stored[4:8], string(root, 7), notes) == (b"M001", "1.3.0", [])


@pytest.mark.parametrize(
    ("stored", "reason"),
    [(b"other bytes", "unknown"), (metadata()[:40], "malformed"), (metadata(8), "newer format")],
    ids=["other", "cut", "newer"],
)
def test_metadata_that_cannot_be_extended_is_kept_with_a_note(
    unseam_json, tmp_path, stored, reason
):
    written, (note,) = fixed_with(unseam_json, tmp_path, stored)
    assert written == stored and reason in note
