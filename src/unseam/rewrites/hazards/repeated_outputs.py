from unseam.ir import Builder, Graph, Model, Tensor
from unseam.rewrites.rewrite import Context, Exactness, Example, model_rewrite

_CODE = "HAZ154"


@model_rewrite(
    "copy-repeated-output",
    Exactness.EXACT,
    clears=_CODE,
    opt_in="io",
    examples=[Example("gpu", "y = TANH(f32[1, 8]); return y, ABS(f32[2]), y, y")],
)
def copy_repeated_output(model: Model, context: Context) -> list[str]:
    """Give each output a tensor of its own.

        return y, y  ->  return y, RESHAPE(y)

    The order and the signature's names stay. The copy's tensor gets a name of its own, since
    LiteRT's CompiledModel fails on two outputs of one name.
    """
    changes = []
    for graph in model.entry_graphs:
        for tensor in dict.fromkeys(graph.outputs):
            count, maker = graph.outputs.count(tensor), tensor.producer
            if count > 1 and not tensor.is_dynamic and maker and context.finds(maker, _CODE):
                _separate(model, graph, tensor, count)
                changes.append(f"output {tensor.name} is copied for each further use")
    return changes


def _separate(model: Model, graph: Graph, tensor: Tensor, count: int) -> None:
    b = Builder()
    copies = [
        b.op("RESHAPE", tensor, tensor.shape, out=tensor.like(name=f"{tensor.name}/copy{n}"))
        for n in range(1, count)
    ]
    for op in b.ops:
        op.origins = tensor.producer.origins if tensor.producer else op.origins
        graph.insert(op)
    own = iter([tensor, *copies])
    graph.outputs = [next(own) if each is tensor else each for each in graph.outputs]
    for signature in (each for each in model.signatures if each.graph is graph):
        own = iter([tensor, *copies])
        signature.outputs = [
            (key, next(own, each) if each is tensor else each) for key, each in signature.outputs
        ]
