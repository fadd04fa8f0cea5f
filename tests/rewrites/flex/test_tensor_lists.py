import numpy as np
import pytest

from tests.rewrites.flex.case import noise
from tests.rewrites.flex.support import assert_same, outputs
from tests.rewrites.harness import fixed
from unseam.ir.text import parse

FLOATS = {"element_dtype": "f32"}


def call(name, operands, out, **attributes):
    options = ", ".join(f"{key!r}: {value}" for key, value in attributes.items())
    return f"CUSTOM({operands}, code='FlexTensorList{name}', out={out}, options={{{options}}})"


def running_sum(steps, batch, **store):
    """The loop that Keras writes for a recurrent layer that returns every step."""
    item, shape = f"f32[{batch}, 4]", f"[{batch}, 4]"
    variables = f"i=i32[()], source=variant[()], sink=variant[()], total={item}"
    return f"""
        def more({variables}):
            return LESS(i, {call("Length", "source", "i32[()]")})
        def step({variables}):
            x = {call("GetItem", f"source, i, {shape}", item, **FLOATS)}
            y: {item} = ADD(total, x)
            return ADD(i, 1), source, {call("SetItem", "sink, i, y", "variant[()]", **store)}, y
        xs = f32[{steps}, {batch}, 4]
        source = {call("FromTensor", f"xs, {shape}", "variant[()]")}
        count = {steps if steps > 0 else call("Length", "source", "i32[()]")}
        sink = {call("Reserve", f"{shape}, count", "variant[()]", **FLOATS)}
        i, source2, filled, total = WHILE(0, source, sink, {item},
            cond_subgraph_index=more, body_subgraph_index=step,
            out=[i32[()], variant[()], variant[()], {item}])
        return {call("Stack", f"filled, {shape}", f"f32[{steps}, {batch}, 4]", **FLOATS)}
    """


SAMPLE = [noise(5, 3, 4), noise(3, 4)]
EXPECTED = [SAMPLE[0].cumsum(0) + SAMPLE[1]]
SIZES = pytest.mark.parametrize(("steps", "batch"), [(5, 3), (5, -1), (-1, 3), (-1, -1)])


def has_flex(model):
    return any(op.is_flex for graph in model.live_graphs() for op in graph.ops)


@SIZES
@pytest.mark.parametrize("allow", [[], ["static-shapes"]], ids=["default", "pinned"])
def test_loop_over_lists_runs_on_stock_litert(litert, steps, batch, allow):
    original = parse(running_sum(steps, batch))
    shapes = {t.name: x.shape for t, x in zip(original.graphs[0].inputs, SAMPLE, strict=True)}
    model = fixed(litert, original, "xnnpack", allow, shapes=shapes).model
    assert not has_flex(model)
    assert_same(outputs(litert.run(model, [SAMPLE], "xnnpack")), EXPECTED)


@SIZES
@pytest.mark.tensorflow
def test_tensorflow_agrees(litert, steps, batch):
    run = litert.run_reference(parse(running_sum(steps, batch)), [SAMPLE])
    assert_same(outputs(run), EXPECTED)


@pytest.mark.parametrize("taken", [False, True])
def test_list_passes_through_a_branch_and_unset_items_are_zero(litert, taken):
    text = f"""
        def store(items=variant[()], x=f32[4]):
            return {call("SetItem", "items, 1, x", "variant[()]")}
        def skip(items=variant[()], x=f32[4]):
            return items
        empty = {call("Reserve", "[4], 3", "variant[()]", **FLOATS)}
        items = IF(bool[1], empty, f32[4], then_subgraph_index=store, else_subgraph_index=skip,
            out=variant[()])
        return {call("Gather", "items, [1, 2], [4]", "f32[2, 4]", **FLOATS)}
    """
    x = noise(4)
    run = litert.run(fixed(litert, text, "xnnpack").model, [[np.array([taken]), x]], "builtin")
    assert_same(outputs(run), [np.stack([x * taken, x * 0])])


@pytest.mark.parametrize(
    "text",
    [
        running_sum(5, 3, resize_if_index_out_of_bounds=True),
        call("FromTensor", "f32[3, 4], [4]", "variant[()]"),
        f"""
        items = {call("FromTensor", "f32[3, 4], [4]", "variant[()]")}
        {call("Stack", call("PushBack", "items, f32[4]", "variant[()]") + ", [4]", "f32[4, 4]")}
        """,
    ],
    ids=["grows", "is an output", "has an unknown use"],
)
def test_list_that_cannot_be_dense_stays(litert, text):
    assert has_flex(fixed(litert, text, "xnnpack").model)
