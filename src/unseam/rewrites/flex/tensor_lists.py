"""TensorFlow's lists of tensors, which Keras loops use, as dense tensors."""

from unseam.ir import Builder, DType, Graph, Model, Op, Tensor
from unseam.ir.shapes import is_sized
from unseam.rewrites.flex.list_analysis import LIST_OPS, DenseList, dense_lists, list_operation
from unseam.rewrites.flex.node import index_operand
from unseam.rewrites.rewrite import Context, Exactness, Example, model_rewrite


@model_rewrite(
    "flex-tensor-lists",
    Exactness.EXACT,
    on="CUSTOM",
    custom_ops=LIST_OPS,
    clears="FLEX",
    order=6,
    examples=[
        Example(
            "xnnpack",
            """
            items = CUSTOM(f32[3, 4], [4], code='FlexTensorListFromTensor', out=variant[()])
            TANH(CUSTOM(items, 1, [4], code='FlexTensorListGetItem', out=f32[4]))
            """,
        )
    ],
)
def flex_tensor_lists(model: Model, context: Context) -> list[str]:
    """Hold a TensorFlow list in one tensor, with an axis for its items, through loops and branches.

        FlexTensorListReserve(shape, n)  ->  FILL([n, *shape], 0)
        FlexTensorListSetItem(list, i, x)  ->  DYNAMIC_UPDATE_SLICE(list, x, [i, 0, ...])

    Where an item's size is dynamic, the tensor starts with size 1 there and the first item that is
    stored stretches it. A list that grows, or that is an input or output of the model, stays.
    """
    lists = dense_lists(model)
    dense = {handle: each.tensor(handle.name) for each in lists for handle in each.handles}
    kinds = {handle: each for each in lists for handle in each.handles}
    for graph in model.live_graphs() if lists else ():
        _convert(graph, dense, kinds)
    return [f"Made a dense tensor of the list {each.handles[0].name}." for each in lists]


def _convert(graph: Graph, dense: dict[Tensor, Tensor], kinds: dict[Tensor, DenseList]) -> None:
    graph.inputs = [dense.get(tensor, tensor) for tensor in graph.inputs]
    graph.outputs = [dense.get(tensor, tensor) for tensor in graph.outputs]
    for op in graph.ops:
        if kind := next((kinds[tensor] for tensor in op.tensors if tensor in kinds), None):
            inputs, outputs = ([dense.get(t, t) for t in side] for side in (op.inputs, op.outputs))
            successor, b = op.next, Builder()
            if op.is_flex:
                _lower(op, inputs, outputs[0], kind, b)
            else:
                b.add(op.copy(inputs, outputs))
            graph.remove(op)
            for new in b.ops:
                new.origins = op.origins
                graph.insert(new, successor)


def _lower(op: Op, inputs: list[Tensor], out: Tensor, kind: DenseList, b: Builder) -> None:
    items = inputs[0]
    match list_operation(op):
        case "Reserve":
            shape = b.constant(out.shape)
            if kind.length is None:
                length = b.op("RESHAPE", inputs[1], [1])
                shape = b.concat([length, b.constant(out.shape[1:])], 0) if kind.item else length
            b.op("FILL", shape, b.constant(0, out.dtype), out=out)
        case "FromTensor" | "Stack":
            b.op("RESHAPE", items, _shape(b, items), out=out)
        case "Gather" | "GetItem":
            b.op("GATHER", items, index_operand(b, inputs[1]), out=out)
        case "Length":
            b.op("GATHER", _shape(b, items), 0, out=out)
        case "SetItem" if is_sized(items) and is_sized(inputs[2]):
            start = b.pad(b.op("RESHAPE", inputs[1], [1]), [(0, items.rank - 1)])
            item = b.op("RESHAPE", inputs[2], (1, *items.shape[1:]))
            b.op("DYNAMIC_UPDATE_SLICE", items, item, start, out=out)
        case "SetItem":
            b.op("SELECT_V2", _is_position(b, items, inputs[1], kind), inputs[2], items, out=out)


def _shape(b: Builder, x: Tensor) -> Tensor:
    return b.constant(x.shape) if is_sized(x) else b.op("SHAPE", x, out_type=DType.INT32)


def _is_position(b: Builder, items: Tensor, index: Tensor, kind: DenseList) -> Tensor:
    """A mask that is true for one item, and broadcasts over its axes."""
    column = (kind.length or -1,) + (1,) * len(kind.item)
    if kind.length:
        return b.op("EQUAL", b.reshape(b.constant(list(range(kind.length))), column), index)

    def unsized(dtype: DType, signature: tuple[int, ...]) -> Tensor:
        return Tensor("", dtype, (1,) * len(signature), signature=signature)

    counted = b.op(
        "RANGE", 0, b.op("GATHER", _shape(b, items), 0), 1, out=unsized(DType.INT32, (-1,))
    )
    positions = b.op("RESHAPE", counted, column, out=unsized(DType.INT32, column))
    return b.op("EQUAL", positions, index, out=unsized(DType.BOOL, column))
