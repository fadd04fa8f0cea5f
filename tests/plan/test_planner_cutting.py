"""What may cross a seam, and what each piece's model holds."""

import pytest

from unseam.errors import UnseamError
from unseam.ir.text import parse
from unseam.plan.solver import Piece, Processor, cut, plan_graph, validate_split

STATEFUL = """
def setup():
    ASSIGN_VARIABLE(VAR_HANDLE(shared_name="v", out=resource[()]), const(f32[4]), out=[])
x = ABS(f32[4])
CALL_ONCE(init_subgraph_index=setup, out=[])
v = VAR_HANDLE(shared_name="v", out=resource[()])
aside = COS(x)
y = ADD(READ_VARIABLE(v, out=f32[4]), x)
ASSIGN_VARIABLE(v, y, out=[])
return MUL(y, aside)
"""


def finest(text):
    """The model, and the pieces when each op would rather not be beside the one before it."""
    model = parse(text)
    ops = model.graphs[0].ops
    processors = [
        Processor(name, {op: (index + odd) % 2 for index, op in enumerate(ops)})
        for odd, name in enumerate("ab")
    ]
    pieces = plan_graph(model.graphs[0], processors).pieces
    assert validate_split(model.graphs[0], pieces, processors) == []
    return model, pieces


def types(ops):
    return [op.type for op in ops]


def test_constants_are_prepared_in_each_piece_and_dead_ops_in_none():
    model, pieces = finest(
        "x = f32[4]\nw = DEQUANTIZE(const(f16[4]))\nSIN(x)\nreturn MUL(ADD(x, w), w)"
    )
    graph = model.graphs[0]
    first, second = cut(model, graph, pieces)
    assert types(first.model.ops()) == types(first.ops) == ["DEQUANTIZE", "ADD"]
    assert types(second.model.ops()) == ["DEQUANTIZE", "MUL"]
    assert (first.inputs, second.outputs) == (graph.inputs, graph.outputs)
    assert first.outputs == second.inputs == [graph.ops[2].output]
    assert not model.graphs[0].edited


def test_each_end_is_listed_once_and_in_the_graphs_order():
    model = parse("a = f32[4]\nb = f32[4]\nx = SUB(b, a)\ny = MUL(x, x)\nreturn y, x, y")
    graph = model.graphs[0]
    (whole,) = cut(model, graph, [Piece("a", graph.ops)])
    assert (whole.inputs, whole.outputs) == (graph.inputs, graph.outputs[:2])
    assert [t.name for t in whole.model.graphs[0].outputs] == [t.name for t in whole.outputs]


def test_an_output_that_is_computed_from_constants_has_a_piece():
    model, pieces = finest("w = DEQUANTIZE(const(f16[4]))\nreturn ADD(f32[4], w), w")
    cuts = cut(model, model.graphs[0], pieces)
    assert sorted(t.name for c in cuts for t in c.outputs) == sorted(
        t.name for t in model.graphs[0].outputs
    )
    assert [t for c in cuts for t in c.inputs] == model.graphs[0].inputs


def test_state_stays_in_one_piece_with_all_that_lies_between():
    model, pieces = finest(STATEFUL)
    graph = model.graphs[0]
    (part,) = (c for c in cut(model, graph, pieces) if "CALL_ONCE" in types(c.ops))
    held = ["CALL_ONCE", "VAR_HANDLE", "READ_VARIABLE", "ADD", "ASSIGN_VARIABLE"]
    assert [kind for kind in types(part.ops) if kind in held] == held
    assert len(part.model.graphs) == 2 and len(pieces) > 1

    faults = validate_split(graph, [Piece("a", [op]) for op in graph.ops])
    assert "the ops that keep state are in several pieces" in faults
    assert "the resource result of #2 VAR_HANDLE cannot cross a seam" in faults
    others = Processor("a", {op: 1 for op in graph.ops if op.type != "ADD"})
    with pytest.raises(UnseamError, match="5 ops from #1 CALL_ONCE on must stay together"):
        plan_graph(graph, [others, Processor("b", {graph.ops[5]: 1})])


@pytest.mark.parametrize(
    "text",
    [
        "DEQUANTIZE(QUANTIZE(f32[4], out=i4[4](0.1)))",
        "ABS(SLICE(f32[4], [0], [0]))",
        "ABS(WHERE(bool[4], out=i64[1, 1]))",  # as an old converter declares it
    ],
)
def test_some_tensors_never_cross(text):
    assert len(finest("ABS(NEG(f32[4]))")[1]) == 2
    assert len(finest(text)[1]) == 1
