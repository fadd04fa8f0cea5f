import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.tflite.samples import assorted
from unseam.ir import Op
from unseam.ir.copying import ancestors, copy_model, extract
from unseam.ir.text import parse
from unseam.tflite import read_bytes


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 9))))
def test_edits_behave_as_on_a_list(edits):
    graph = parse("NEG(f32[4])").graphs[0]
    expected, (x,) = graph.ops, graph.inputs
    for removes, position in edits:
        if removes and expected:
            op = expected.pop(position % len(expected))
            graph.remove(op)
            assert op.graph is op.output.producer is None
        else:
            op = Op("ADD", (x, x), (x.like(),))
            graph.insert(op, expected[position] if position < len(expected) else None)
            expected.insert(position, op)
    assert (graph.ops, graph.op_count, graph.edited) == (expected, len(expected), bool(edits))
    assert set(x.consumers) == set(expected)


def test_rewiring_moves_producers_and_consumers():
    graph = parse("ABS(NEG(f32[4]))").graphs[0]
    (first, second), (x,), (old,) = graph.ops, graph.inputs, graph.outputs
    graph.rewire(second, [x], [new := old.like()])
    assert (list(x.consumers), list(first.output.consumers)) == ([first, second], [])
    assert (old.producer, new.producer) == (None, second)


def test_a_copy_shares_only_weights():
    def parts(model):
        tensors = [tensor for graph in model.graphs for tensor in graph.tensors()]
        callees = [graph for op in model.ops() for graph in op.subgraphs]
        named = [t for signature in model.signatures for _, t in signature.inputs]
        return {*model.graphs, *model.ops(), *tensors, *callees, *named}, tensors

    model = read_bytes(assorted().bytes())
    (old, old_tensors), (new, new_tensors) = parts(model), parts(copy_model(model))
    assert old.isdisjoint(new) and len(old) == len(new)
    assert [t.buffer for t in old_tensors] == [t.buffer for t in new_tensors]


def test_an_extract_runs_by_itself(litert):
    graph = parse("y = ADD(NEG(f32[2]), [1.0, 2.0]); ABS(y)").graphs[0]
    negate, add, _ = graph.ops
    assert ancestors(graph, add.outputs) == [negate, add]
    run = litert.run(extract([add], add.outputs), [[np.ones(2, np.float32)]], "builtin")
    assert run.outputs[0][0].tolist() == [2, 3]
