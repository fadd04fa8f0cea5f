"""What refers to a tensor, subgraph, buffer or op by number still does after an edit."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as api

from tests.oracle import plain, unpack
from tests.tflite.samples import WEIGHTS, File, adder, branches, tidied, with_details
from unseam.ir import Builder, Tensor
from unseam.ir.copying import copy_model
from unseam.tflite import read_bytes, to_bytes
from unseam.tflite.metadata import drop_unused, refresh_metadata


def names(graph):
    return [tensor.name.decode() for tensor in graph.tensors]


def test_unused_tensors_and_buffers_are_dropped(litert):
    data = tidied(adder().bytes())
    written = unpack(data)
    assert names(written.subgraphs[0]) == ["x", "w", "y"]
    assert [buffer.data is None for buffer in written.buffers] == [True, False]
    (y,) = litert.run(read_bytes(data), [[WEIGHTS]], "builtin").outputs[0]
    np.testing.assert_array_equal(y, 2 * WEIGHTS)


@pytest.mark.parametrize("scheme", [api.BlockwiseQuantizationT, api.MultiAxisQuantizationT])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_tensors_that_hold_scales_are_not_unused(scheme, has_zero_points):
    file = adder()
    scales, zeros = file.tensor("scales", data=WEIGHTS.tobytes()), file.tensor("zeros")
    details = scheme(scales, zeros if has_zero_points else -1, 32, [0, 1])
    file.graph.tensors[2].quantization = with_details(details)
    written = unpack(tidied(file.bytes()))
    graph = written.subgraphs[0]
    kept = graph.tensors[names(graph).index("w")].quantization.details
    assert (type(kept), kept.blockSize) == (scheme, 32)
    assert written.buffers[graph.tensors[kept.scales].buffer].data.tobytes() == WEIGHTS.tobytes()
    assert kept.zeroPoints == (names(graph).index("zeros") if has_zero_points else -1)


def test_scales_can_have_scales_of_their_own():
    file = adder()
    outer = with_details(api.BlockwiseQuantizationT(file.tensor("outer"), -1, 2))
    inner = file.tensor("inner", quantization=outer)
    file.graph.tensors[2].quantization = with_details(api.BlockwiseQuantizationT(inner, -1, 2))
    assert names(unpack(tidied(file.bytes())).subgraphs[0]) == ["x", "w", "y", "inner", "outer"]


def test_custom_quantization_is_carried_over():
    file = adder()
    file.graph.tensors[2].quantization = with_details(api.CustomQuantizationT([9, 8, 7]))
    before = unpack(file.bytes()).subgraphs[0].tensors[2]
    after = unpack(tidied(file.bytes())).subgraphs[0].tensors[1]
    assert plain(after.quantization) == plain(before.quantization)


def test_subgraphs_are_renumbered_and_each_signature_is_a_root(litert):
    data = tidied(branches().bytes())
    written, model = unpack(data), read_bytes(data)
    assert [graph.name for graph in written.subgraphs] == [b"main", b"NEG", b"ABS", b"SQUARE"]
    assert [signature.subgraphIndex for signature in written.signatureDefs] == [0, 3]
    assert len(written.operatorCodes) == 4
    chosen = litert.run(model, [[np.array([c]), WEIGHTS] for c in (True, False)], "builtin")
    np.testing.assert_array_equal(chosen.outputs, [[-WEIGHTS], [abs(WEIGHTS)]])
    squared = litert.run(model, [[WEIGHTS]], "builtin", model.graphs[3])
    np.testing.assert_array_equal(squared.outputs, [[WEIGHTS**2]])


def test_a_signature_keeps_its_tensors():
    file = adder()
    file.signature("add")
    file.model.signatureDefs[0].outputs.append(api.TensorMapT("extra", 0))
    written = unpack(tidied(file.bytes()))
    outputs = [slot.tensorIndex for slot in written.signatureDefs[0].outputs]
    assert [names(written.subgraphs[0])[index] for index in outputs] == ["y", "unused"]


def test_a_shared_buffer_stays_shared_until_one_user_changes():
    file = File()
    shared = file.buffer(WEIGHTS.tobytes())
    for name in "abc":
        file.output(name, buffer=shared)
    model = read_bytes(file.bytes())
    model.graphs[0].outputs[0].buffer = Tensor.constant(-WEIGHTS).buffer
    written = unpack(to_bytes(model, reencode=True))
    a, b, c = (tensor.buffer for tensor in written.subgraphs[0].tensors)
    assert a != b == c
    assert written.buffers[a].data.tobytes() == (-WEIGHTS).tobytes()
    assert written.buffers[b].data.tobytes() == WEIGHTS.tobytes()


def three_ops():
    file = File()
    x = file.input("x")
    for op_type in ("NEG", "ABS", "SIN"):
        file.op(op_type, [x], [file.output(op_type)], debugMetadataIndex=1)
    file.graph.debugMetadataIndex = 0
    return file


def refreshed(file, edit):
    """The notes, the metadata by name and the first subgraph, after `edit` of that subgraph."""
    original = read_bytes(file.bytes())
    model = copy_model(original)
    edit(model.graphs[0])
    drop_unused(model)
    notes = refresh_metadata(model, original)
    assert to_bytes(original) == file.bytes()
    written = unpack(to_bytes(model))
    stored = {m.name.decode(): written.buffers[m.buffer].data.tobytes() for m in written.metadata}
    return notes, stored, written.subgraphs[0]


def prepending(op_type, count=1):
    def edit(graph):
        builder = Builder()
        for _ in range(count):
            builder.op(op_type, graph.inputs[0])
            graph.insert(builder.ops[-1], before=graph.ops[0])

    return edit


@pytest.mark.parametrize("name", ["OfflineMemoryAllocation", "debug_metadata"])
def test_stale_metadata_is_dropped_with_a_note(name):
    file = three_ops()
    file.metadata(name, b"stale")
    file.metadata("TFLITE_METADATA", b"kept")
    (note,), stored, graph = refreshed(file, prepending("NEG"))
    assert name in note
    assert stored == {"TFLITE_METADATA": b"kept"}
    assert {owner.debugMetadataIndex for owner in [graph, *graph.operators]} == {-1}


@pytest.mark.parametrize(("added", "version"), [("SQUARE", b"1.13.0"), ("GELU", b"2.9.0")])
def test_the_least_runtime_version_is_worked_out_again(added, version):
    file = three_ops()
    file.metadata("min_runtime_version", b"1.5.0")
    notes, stored, _ = refreshed(file, prepending(added))
    assert (stored["min_runtime_version"], notes) == (version.ljust(16, b"\0"), [])


@pytest.mark.parametrize(
    ("edit", "edges"),
    [
        (prepending("NEG"), [1, 2, 6]),
        (prepending("NEG", 63), [1, 126, 130, 1]),
        (lambda graph: graph.remove(graph.ops[1]), [1, 0, 2]),
        (lambda graph: graph.remove(graph.ops[2]), [0]),
    ],
)
def test_control_dependencies_follow_their_ops(edit, edges):
    # A version, a count of subgraphs, and for each a count of edges and their doubled op indexes.
    file = three_ops()
    file.metadata("model_control_dependencies", bytes([1, 1, 1, 0, 4]))
    notes, stored, _ = refreshed(file, edit)
    assert (notes, list(stored["model_control_dependencies"])) == ([], [1, 1, *edges])
