"""Loops and branches, put in the place of the ops that call them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.rewrites.harness import assert_whole_and_right, fixed, forced, op_types
from unseam.ir.loops import trip_bound, trip_count
from unseam.ir.text import parse
from unseam.rewrites.control.branches import branches_as_select, take_branch
from unseam.rewrites.control.unroll_loops import unroll_loops
from unseam.rewrites.rewrite import NotApplicable

# The ways in which converters store a step's result in the list `ys`.
BY_UPDATE = "DYNAMIC_UPDATE_SLICE(ys, row, PACK(at, 0, 0, values_count=3))"
BY_SLICES = """CONCATENATION(
    SLICE(ys, [0, 0, 0], PACK(at, -1, -1, values_count=3), out=f32[-1, 1, 4]),
    row,
    SLICE(ys, PACK(ADD(at, 1), 0, 0, values_count=3), [-1, -1, -1], out=f32[-1, 1, 4]),
    out=f32[STEPS, 1, 4])"""
AT_RANK_4 = """RESHAPE(DYNAMIC_UPDATE_SLICE(
    RESHAPE(ys, [1, STEPS, 1, 4]), RESHAPE(row, [1, 1, 1, 4]), PACK(0, at, 0, 0, values_count=4)),
    [STEPS, 1, 4])"""


def scan(steps, store, at="i", count=None):
    variables = "i=i32[()], h=f32[1, 4], xs=f32[STEPS, 1, 4], ys=f32[STEPS, 1, 4]"
    return f"""
def cond({variables}):
    return LESS(i, {steps if count is None else count})
def body({variables}):
    at = {at}
    weights = DEQUANTIZE(const(f16[4, 4]))
    h = TANH(ADD(GATHER(xs, at), FULLY_CONNECTED(h, weights, None)))
    row = RESHAPE(h, [1, 1, 4])
    return ADD(i, 1), h, xs, {store}
i, h, xs, ys = WHILE(
    0, f32[1, 4], f32[STEPS, 1, 4], const(f32[STEPS, 1, 4]),
    cond_subgraph_index=cond, body_subgraph_index=body,
    out=[i32[()], f32[1, 4], f32[STEPS, 1, 4], f32[STEPS, 1, 4]])
return ys
""".replace("STEPS", str(steps))


def counter(test, step="ADD(i, 1)", start="0", kind="i32[()]"):
    return f"""
def cond(i={kind}, x=f32[3]):
    return {test}
def body(i={kind}, x=f32[3]):
    return {step}, ADD(x, x)
WHILE({start}, f32[3], cond_subgraph_index=cond, body_subgraph_index=body, out=[{kind}, f32[3]])
"""


@given(
    steps=st.integers(1, 6),
    count=st.integers(0, 6),
    store=st.sampled_from([BY_UPDATE, BY_SLICES, AT_RANK_4]),
    backward=st.booleans(),
)
def test_a_list_becomes_one_concatenation(litert, steps, count, store, backward):
    at = f"SUB({steps - 1}, i)" if backward else "i"
    patch = forced(litert, unroll_loops, scan(steps, store, at, min(count, steps)))
    types = [op.type for op in patch.after]
    assert types.count("CONCATENATION") <= 1
    assert types.count("DEQUANTIZE") <= 1
    assert not {"DYNAMIC_UPDATE_SLICE", "GATHER", "PACK"} & set(types)


@pytest.mark.parametrize("store", [BY_UPDATE, BY_SLICES], ids=["update", "slices"])
def test_a_long_loop_is_linear_and_shares_its_weights(litert, store):
    patch = forced(litert, unroll_loops, scan(300, store).replace("TANH(", "LOGISTIC("))
    assert len(patch.after) <= 6 * 300 + 2
    assert len({op.inputs[1] for op in patch.after if op.type == "FULLY_CONNECTED"}) == 1


def test_the_body_is_not_lowered_before_the_counter_is_known(litert):
    types = op_types(fixed(litert, scan(8, BY_UPDATE), "gpu").model)
    assert set(types) <= {
        "ADD",
        "CONCATENATION",
        "DEQUANTIZE",
        "FULLY_CONNECTED",
        "RESHAPE",
        "SLICE",
        "TANH",
    }


def test_a_loop_that_stays_still_has_its_body_fixed(litert):
    text = scan(8, BY_UPDATE).replace("WHILE(\n    0", "WHILE(\n    i32[()]")
    result = fixed(litert, text, "gpu")
    types = {op.type for op in result.model.ops()}
    assert "WHILE" in types
    assert any(patch.root.type == "GATHER" for patch in result.patches)


@pytest.mark.gpu
def test_a_loop_that_fails_to_load_becomes_whole(litert):
    original = parse(scan(40, BY_SLICES).replace("TANH(", "LOGISTIC("))
    assert litert.observe(original, "gpu").outcome == "fails"
    assert_whole_and_right(litert, original, fixed(litert, original, "gpu").model, "gpu")


def test_a_growing_variable_gets_its_final_shape(litert):
    text = """
    def cond(i=i32[()], ys=f32[-1, 4], x=f32[1, 4]):
        return LESS(i, 3)
    def body(i=i32[()], ys=f32[-1, 4], x=f32[1, 4]):
        x = TANH(x)
        return ADD(i, 1), CONCATENATION(ys, x, out=f32[-1, 4]), x
    x = f32[1, 4]
    i, ys, y = WHILE(0, x, x, cond_subgraph_index=cond, body_subgraph_index=body,
                     out=[i32[()], f32[-1, 4], f32[1, 4]])
    return SUM(ys, [0], out=f32[4])
    """
    total = fixed(litert, text, "gpu").model.graphs[0].ops[-1]
    assert (total.inputs[0].size, total.inputs[0].is_dynamic) == (16, False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (counter("LESS(i, 7)", "ADD(i, 2)"), 4),
        (counter("GREATER(i, 0)", "FLOOR_DIV(i, 2)", "9"), 4),
        (counter("LESS(i, 0)"), 0),
        (counter("LESS(i, 1.0)", "ADD(i, 0.25)", "0.0", "f32[()]"), 4),
        (counter("LESS(i, 3)", start="i32[()]"), None),
        (counter("LESS(SUM(x, [0]), 9.0)"), None),
        (counter("LESS(i, 3)", "MUL(i, 2)"), None),
    ],
    ids=["by two", "halving", "never", "float", "given start", "by data", "endless"],
)
def test_trip_count(text, expected):
    assert trip_count(parse(text).graphs[0].ops[-1]) == expected


def test_a_loop_may_run_for_the_length_of_its_input():
    text = counter("LESS(i, GATHER(SHAPE(x, out_type=i32), 0))").replace("ADD(x, x)", "x")
    assert trip_count(parse(text).graphs[0].ops[-1]) == 3


def test_a_loop_over_the_budget_is_left(litert):
    text = counter("LESS(i, 4000)").replace("ADD(x, x)", "NEG(" * 20 + "x" + ")" * 20)
    with pytest.raises(NotApplicable, match="over 50,000 ops"):
        forced(litert, unroll_loops, text)


@pytest.mark.parametrize("target", ["gpu", "xnnpack"])
def test_a_64_bit_counter(litert, target):
    one, three = "const(i64[()], 1)", "const(i64[()], 3)"
    text = counter(f"LESS(i, {three})", f"ADD(i, {one})", one, "i64[()]")
    assert "WHILE" not in op_types(fixed(litert, text, target).model)


def test_a_stablehlo_loop(litert):
    test = "STABLEHLO_COMPARE(i, 3, comparison_direction=5, compare_type=3, out=bool[()])"
    text = counter(test, "STABLEHLO_ADD(i, 1, out=i32[()])").replace("WHILE", "STABLEHLO_WHILE")
    model = fixed(litert, text, "gpu").model
    count, y = litert.run(model, [[np.ones(3, np.float32)]], "builtin").outputs[0]
    assert (count, y.tolist()) == (3, [8, 8, 8])


def test_nested_loops(litert):
    text = """
    def few(i=i32[()], x=f32[1, 4]):
        return LESS(i, 3)
    def inner(i=i32[()], x=f32[1, 4]):
        return ADD(i, 1), TANH(x)
    def outer(i=i32[()], x=f32[1, 4]):
        j, y = WHILE(i, x, cond_subgraph_index=few, body_subgraph_index=inner,
                     out=[i32[()], f32[1, 4]])
        return ADD(i, 1), y
    i, y = WHILE(0, f32[1, 4], cond_subgraph_index=few, body_subgraph_index=outer,
                 out=[i32[()], f32[1, 4]])
    return y
    """
    assert op_types(fixed(litert, text, "gpu").model) == ["TANH"] * (3 + 2 + 1)


def choice(first, second, chooser="bool[()]", x="f32[4]"):
    return f"""
def first(x={x}):
    return {first}
def second(x={x}):
    return {second}
IF({chooser}, {x}, then_subgraph_index=first, else_subgraph_index=second, out={x})
"""


@pytest.mark.parametrize("index", [-1, 0, 1, 2])
def test_a_case_out_of_range_takes_the_last_branch(litert, index):
    text = choice("NEG(x)", "TANH(x)").partition("IF(")[0]
    text += f"STABLEHLO_CASE({index}, f32[4], branch_subgraph_indices=[first, second], out=f32[4])"
    patch = forced(litert, take_branch, text)
    assert [op.type for op in patch.after] == ["NEG" if index == 0 else "TANH"]


def test_nan_in_the_branch_not_taken_stays_out(litert):
    _, after = forced(litert, branches_as_select, choice("LOG(x)", "NEG(x)")).models()
    run = litert.run(after, [[np.array(False), -np.ones(4, np.float32)]], "builtin")
    assert run.outputs[0][0].tolist() == [1] * 4


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (choice("FLOOR_DIV(7, x)", "NEG(x)", x="i32[4]"), "not safe"),
        (choice("GATHER([1, 2], x)", "NEG(x)", x="i32[4]"), "not safe"),
        (choice("BATCH_MATMUL(x, x)", "NEG(x)", x="f32[256, 256]"), "would waste"),
        (choice("SLICE(x, [0], [2])", "NEG(x)"), "different shapes"),
    ],
    ids=["division", "look-up", "costly", "shapes"],
)
def test_branches_that_must_not_both_run(litert, text, reason):
    with pytest.raises(NotApplicable, match=reason):
        forced(litert, branches_as_select, text)


def until(test, body="MUL(x, 2.0)", going="going"):
    variables = "i=i32[()], x=f32[1, 4], going=bool[()]"
    return f"""
def cond({variables}):
    small = LESS(REDUCE_MAX(x, [0, 1]), 10.0)
    return {test}
def body({variables}):
    i = ADD(i, 1)
    x = {body}
    small = LESS(REDUCE_MAX(x, [0, 1]), 10.0)
    return i, x, {going}
i, x, going = WHILE(0, f32[1, 4], True, cond_subgraph_index=cond, body_subgraph_index=body,
    out=[i32[()], f32[1, 4], bool[()]])
return i, x
"""


BOUNDED = "LOGICAL_AND(LESS(i, 4), small)"


@pytest.mark.parametrize(
    "text",
    [
        until(BOUNDED),
        until("LOGICAL_NOT(LOGICAL_OR(LOGICAL_NOT(small), GREATER_EQUAL(i, 4)))"),
        until("going", going="LOGICAL_AND(small, LESS(i, 4))"),
    ],
    ids=["and", "not or", "flag"],
)
def test_a_bounded_loop_leaves_when_the_data_say(litert, text):
    assert trip_bound(parse(text).graphs[0].ops[-1]) == 4
    model = fixed(litert, text, "gpu").model
    assert "WHILE" not in op_types(model)
    samples = [[np.full((1, 4), start, np.float32)] for start in (5, 3, 1.5, 1, 0.25)]
    found = [(int(i), x[0, 0]) for i, x in litert.run(model, samples, "builtin").outputs]
    assert found == [(1, 10), (2, 12), (3, 12), (4, 16), (4, 4)]


@pytest.mark.gpu
def test_overflow_after_the_exit_stays_out_on_the_gpu(litert):
    model = fixed(litert, until(BOUNDED, "SUB(EXP(MUL(x, x)), x)"), "gpu").model
    assert litert.observe(model, "gpu").outcome == "whole"
    samples = [[np.full((1, 4), start, np.float32)] for start in (11, 2)]
    for engine in ("gpu", "gpu16"):
        (none, given), (one, x) = litert.run(model, samples, engine).outputs
        assert (none, one) == (0, 1)
        np.testing.assert_allclose([given[0], x[0]], [[11] * 4, [np.exp(4) - 2] * 4], rtol=1e-2)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (until("small"), "no known bound"),
        (until("LOGICAL_OR(LESS(i, 4), small)"), "no known bound"),
        (until(BOUNDED, "GATHER(const(f32[20]), CAST(x, out_data_type=i32))"), "not safe"),
    ],
    ids=["by data alone", "a least count", "look-up"],
)
def test_loops_that_must_not_run_on(litert, text, reason):
    with pytest.raises(NotApplicable, match=reason):
        forced(litert, unroll_loops, text)


def test_the_cpu_keeps_a_loop_that_may_leave_early(litert):
    assert "WHILE" in op_types(fixed(litert, until(BOUNDED), "xnnpack").model)


@pytest.mark.parametrize("result", ["f32[1, 4]", "f32[-1, 4]"])
def test_a_branch_whose_shapes_are_only_declared_open(litert, result):
    text = choice("NEG(x)", "TANH(x)", "GREATER(SUM(f32[1, 4], [0, 1]), 0.0)", "f32[1, 4]")
    model = parse(text.replace("out=f32[1, 4]", f"out={result}"))
    for op in model.ops():
        op.output.residue = {"has_rank": False}  # as older converters leave every tensor
    assert "IF" not in op_types(fixed(litert, model, "gpu").model)


def test_an_exit_that_only_unrolling_reveals(litert):
    text = """
    def cond(i=i32[()], ys=f32[{0}]):
        return LOGICAL_AND(LESS(i, 9), LESS(GATHER(SHAPE(ys, out_type=i32), 0), 4))
    def body(i=i32[()], ys=f32[{0}]):
        return ADD(i, 1), CONCATENATION(ys, [1.0], out=f32[{0}])
    i, ys = WHILE(0, f32[1], cond_subgraph_index=cond, body_subgraph_index=body,
        out=[i32[()], f32[{0}]])
    return ADD(CAST(i), SUM(ys, [0], out=f32[()]))
    """
    assert trip_count(parse(text.format(4)).graphs[0].ops[0]) is None
    model = fixed(litert, text.format(-1), "gpu").model
    assert "WHILE" not in op_types(model)
    assert litert.run(model, [[np.float32([0.5])]], "builtin").outputs[0][0] == 6.5
