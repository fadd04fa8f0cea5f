"""Which of TensorFlow's lists can be one dense tensor, and of what shape."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from unseam.ir import DType, Model, Op, Shape, Tensor
from unseam.ir.shapes import is_sized
from unseam.rewrites.flex.node import labels, read_attributes
from unseam.rewrites.rewrite import NotApplicable, require

_INPUT_COUNTS = {
    "FromTensor": 2, "Gather": 3, "GetItem": 3, "Length": 1, "Reserve": 2, "SetItem": 3, "Stack": 2,
}  # fmt: skip
_PREFIX = "FlexTensorList"
LIST_OPS = labels(f"TensorList{operation}" for operation in _INPUT_COUNTS)

_TYPES = (DType.FLOAT32, DType.INT32, DType.INT64, DType.BOOL)
_MAX_BROADCAST_RANK = 5  # of SELECT_V2
_MAX_LENGTH = 2**20


@dataclass
class DenseList:
    handles: list[Tensor]  # every tensor that stands for the list, in any graph
    dtype: DType
    length: int | None
    item: Shape  # with -1 for a dynamic size

    def tensor(self, name: str) -> Tensor:
        sizes = (self.length or -1, *self.item)
        signature = sizes if -1 in sizes else None
        return Tensor(name, self.dtype, tuple(map(abs, sizes)), signature=signature)


def list_operation(op: Op) -> str:
    return op.label.removeprefix(_PREFIX)


def dense_lists(model: Model) -> list[DenseList]:
    interface = {t for graph in model.entry_graphs for t in graph.inputs + graph.outputs}
    found = []
    for handles in _lists(model):
        with suppress(NotApplicable):
            require(interface.isdisjoint(handles), "it is an input or an output")
            found.append(_analysed(handles))
    return found


def _lists(model: Model) -> Iterator[list[Tensor]]:
    """Handles, grouped by the list that they stand for."""
    linked: dict[Tensor, list[Tensor]] = {}
    for graph in model.live_graphs():
        for op in graph.ops:
            for first, *rest in _aliases(op):
                for other in rest if first.dtype is DType.VARIANT else ():
                    linked.setdefault(first, []).append(other)
                    linked.setdefault(other, []).append(first)
    seen: set[Tensor] = set()
    for start in linked:
        if start not in seen:
            seen.add(start)
            handles = [start]
            for handle in handles:
                fresh = [other for other in dict.fromkeys(linked[handle]) if other not in seen]
                seen.update(fresh)
                handles += fresh
            yield handles


def _aliases(op: Op) -> Iterator[Sequence[Tensor]]:
    """Groups of tensors that hold the same list, if they hold one."""
    if op.type == "WHILE":
        body, condition = op.options["body_subgraph_index"], op.options["cond_subgraph_index"]
        sides = op.inputs, op.outputs, body.inputs, body.outputs, condition.inputs
        yield from zip(*sides, strict=False)
    elif op.type == "IF":
        yield from zip(op.inputs[1:], *(branch.inputs for branch in op.subgraphs), strict=False)
        yield from zip(op.outputs, *(branch.outputs for branch in op.subgraphs), strict=False)
    elif op.label in LIST_OPS and op.inputs and op.outputs:
        yield op.output, op.inputs[0] if list_operation(op) == "SetItem" else op.output


def _analysed(handles: list[Tensor]) -> DenseList:
    users = dict.fromkeys(op for t in handles for op in (t.producer, *t.consumers) if op)
    ops: dict[str, list[Op]] = {operation: [] for operation in _INPUT_COUNTS}
    for op in users:
        if op.type not in ("IF", "WHILE"):
            require(op.label in LIST_OPS, f"{op.label} uses it")
            operands = len(op.inputs), len(op.outputs), sum(t in handles for t in op.inputs[1:])
            require(operands == (_INPUT_COUNTS[list_operation(op)], 1, 0), "an op is malformed")
            require(not read_attributes(op).get("resize_if_index_out_of_bounds"), "it can grow")
            ops[list_operation(op)].append(op)
    require(ops["Reserve"] or ops["FromTensor"], "nothing makes it")
    stacks = [op.inputs[0] for op in ops["FromTensor"]]
    items = [op.inputs[2] for op in ops["SetItem"]]
    read = [op.output for op in ops["GetItem"] + ops["Gather"] + ops["Stack"]]
    dtypes = {tensor.dtype for tensor in stacks + items + read}
    require(len(dtypes) == 1 and dtypes <= set(_TYPES), "its items are of no type that suits")

    lengths = {(op.inputs[1].ints() or [-1])[0] for op in ops["Reserve"]}
    lengths |= {(_sizes(stack) or (-1,))[0] for stack in stacks}
    length = lengths.pop() if len(lengths) == 1 else -1
    require(length == -1 or 0 < length <= _MAX_LENGTH, "it is empty or too long")
    shapes = [_sizes(item) for item in items] + [(_sizes(s) or ())[1:] for s in stacks if s.rank]
    item = _common_shape([shape for shape in shapes if shape is not None])
    if items and (length < 0 or -1 in item or not all(map(is_sized, items))):
        _require_stretchable(ops, item)
    elif -1 in item:
        require(not ops["Reserve"], "nothing gives its items a size")
    return DenseList(handles, dtypes.pop(), None if length < 0 else length, item)


def _sizes(tensor: Tensor) -> Shape | None:
    """With -1 for a dynamic one. None if even the rank is unknown."""
    return tensor.shape if is_sized(tensor) else tensor.signature if tensor.is_dynamic else None


def _common_shape(shapes: list[Shape]) -> Shape:
    require(shapes, "the rank of its items is unknown")
    require(len(set(map(len, shapes))) == 1, "its items differ in rank")
    axes = [set(sizes) for sizes in zip(*shapes, strict=True)]
    require(all(len(sizes - {-1}) <= 1 and 0 not in sizes for sizes in axes), "its items differ")
    return tuple(min(sizes) for sizes in axes)


def _require_stretchable(ops: dict[str, list[Op]], item: Shape) -> None:
    """Storing an item by broadcasting is right only if all the items end up of one size."""
    require(len(item) < _MAX_BROADCAST_RANK, "its items are of too high a rank")
    if -1 in item:
        require(ops["Stack"], "its items may differ in size")
        # Only a computed shape could size an item that is read before any is stored.
        given = [op.inputs[0] for op in ops["Reserve"]] + [op.inputs[2] for op in ops["GetItem"]]
        early = ops["Reserve"] and ops["GetItem"] and not all(t.is_constant for t in given)
        require(not early, "an item may be read before its size is known")
