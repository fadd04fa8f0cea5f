from unseam.ir import Graph, Model
from unseam.ir.graph import called_graphs
from unseam.rewrites.rewrite import Context, Exactness, Example, model_rewrite
from unseam.rewrites.shapes.pinning import pinned_graph, signature_for


@model_rewrite(
    "static-shapes",
    Exactness.EXACT,
    clears="SHAPE CONST",
    opt_in="static-shapes",
    order=5,
    examples=[
        Example(
            "gpu",
            """
            x = f32[-1, 2, 3, 4]
            batch = STRIDED_SLICE(SHAPE(x, out_type=i32), [0], [1], [1], shrink_axis_mask=1)
            flat: f32[-1, 24] = RESHAPE(x, PACK(batch, 24, values_count=2))
            y: f32[-1, 24] = TANH(flat)
            """,
        )
    ],
)
def static_shapes(model: Model, context: Context) -> list[str]:
    """Pin each dynamic input dimension, and work out every shape that follows from them.

        RESHAPE(x[-1, 7, 7, 8], PACK(SHAPE(x)[0], 392))  ->  RESHAPE(x[1, 7, 7, 8], [1, 392])

    A dimension takes the size given with `--shape`, or else the one that the file declares, which
    is usually 1. The model then takes that size only. An output whose size depends on values, as
    after WHERE, stays dynamic.
    """
    changes = []
    for graph in model.entry_graphs:
        sizes = {t.name: context.shapes.get(t.name, t.shape) for t in graph.inputs if t.is_dynamic}
        if not (sizes or _dynamic_count(graph)):
            continue
        pins = [f"Pinned the input {name} to {list(shape)}." for name, shape in sizes.items()]
        pinned = pinned_graph(graph, sizes, context.litert)
        resolved = _dynamic_count(graph) - _dynamic_count(pinned)
        if pins or resolved > 0:
            changes += pins or [f"Worked out the shapes of {resolved} dynamic tensors."]
            _replace(model, graph, pinned)
    return changes


def _dynamic_count(graph: Graph) -> int:
    return sum(tensor.is_dynamic for op in graph.ops for tensor in op.outputs)


def _replace(model: Model, old: Graph, new: Graph) -> None:
    graphs = [new if graph is old else graph for graph in model.graphs]
    model.graphs = called_graphs(graphs)
    model.signatures = [signature_for(new, s) if s.graph is old else s for s in model.signatures]
