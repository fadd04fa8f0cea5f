"""Shape arithmetic on tensors of which only some dimensions, such as the batch, are open."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from unseam.ir import Array, Builder, DType, Graph, Model, Op, Shape, Tensor, opset
from unseam.ir.folding import SMALL, compute, small_value
from unseam.ir.open_size import SizeIsOpen, declared_tensor, is_open, open_shape, signature_of
from unseam.ir.shapes import is_sized, output_shapes
from unseam.ir.signals import custom_shape
from unseam.ir.validate import OPERAND_ERRORS
from unseam.rewrites.editor import Editor
from unseam.rewrites.rewrite import Context, Exactness, Example, model_rewrite
from unseam.targets.prepare import SIZED_BY_VALUES

# These compare no sizes, so they are also right where an open one is 1.
_ON_OPEN_SIZES = opset.RESHAPES | opset.names(
    "ADD CONCATENATION GATHER MUL PACK REDUCE_PROD SPLIT_V STRIDED_SLICE SUB"
)
_UNKNOWN = (SizeIsOpen, AttributeError, *OPERAND_ERRORS)


@model_rewrite(
    "fold-fixed-dimensions",
    Exactness.EXACT,
    clears="SHAPE CONST",
    order=6,
    examples=[
        Example(
            "gpu",
            """
            x = f32[-1, 13]
            batch, length = SPLIT_V(SHAPE(x, out_type=i32), [1, 1], 0, num_splits=2)
            rows = FLOOR_DIV(length, [4])
            end = CONCATENATION(batch, MUL(rows, [4]))
            whole: f32[-1, -1] = STRIDED_SLICE(x, [0, 0], end, [1, 1])
            frames: f32[-1, -1, 4] = RESHAPE(whole, CONCATENATION(batch, rows, [4]))
            y: f32[-1, 4] = MEAN(frames, [1])
            """,
        )
    ],
)
def fold_fixed_dimensions(model: Model, context: Context) -> list[str]:
    """Work out the sizes that a model computes at run time from dimensions that never change.

        RESHAPE(x[-1, 12], [SHAPE(x)[0], SHAPE(x)[1] // 4, 4])  ->  RESHAPE(x, [-1, 3, 4])

    TensorFlow cuts sound into frames this way when the batch is open. The batch stays open.
    """
    changes = []
    for graph in model.entry_graphs:
        if any(op.type == "SHAPE" and op.data.is_dynamic for op in graph.ops):
            sizes = _Sizes(graph)
            if count := sum(op.type in SIZED_BY_VALUES and sizes.gains(op) for op in graph.ops):
                sizes.apply()
                changes.append(f"Worked out the fixed sizes of {count} ops.")
    return changes


class _Sizes:
    """Follows shapes and small integers through a graph, with a symbol for each open size."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.shapes: dict[Tensor, Shape] = {}
        self.values: dict[Tensor, Array] = {}  # of Python objects
        self.settled: dict[Op, Op] = {}  # with constants for the operands that are known
        for op in graph.ops:
            self.settled[op] = op.copy(map(self._stored, op.inputs), op.outputs)
            with suppress(*_UNKNOWN):
                self._follow(op, self.settled[op])

    def gains(self, op: Op) -> bool:
        return any(self._refined(y) for y in op.outputs) and any(map(self._is_open, op.inputs))

    def apply(self) -> None:
        for op, settled in self.settled.items():
            op.options = settled.options
            self.graph.rewire(op, settled.inputs, op.outputs)
            for y in op.outputs:
                if (refined := self._refined(y)) and y not in self.graph.outputs:
                    y.shape, y.signature = refined.shape, refined.signature
                elif refined and op.type != "RESHAPE":
                    self._write_through(op, y, refined)
        Editor(self.graph).remove_unused(self.graph.ops)

    def _write_through(self, op: Op, output: Tensor, refined: Tensor) -> None:
        """An output keeps the shape that the file declares, so a reshape comes between."""
        shape, b = refined.signature or refined.shape, Builder()
        if shape.count(-1) <= 1 and 0 not in shape:
            self.graph.rewire(op, op.inputs, [refined if y is output else y for y in op.outputs])
            b.op("RESHAPE", refined, shape, out=output)
            b.ops[0].origins = op.origins
            self.graph.insert(b.ops[0], op.next)

    def _is_open(self, x: Tensor) -> bool:
        return any(map(is_open, self._shape(x)))

    def _shape(self, x: Tensor) -> Shape:
        return self.shapes.setdefault(x, open_shape(x))

    def _refined(self, y: Tensor) -> Tensor | None:
        """The tensor with fewer open dimensions than the file gives it."""
        old, new = y.signature or y.shape, signature_of(self._shape(y))
        fits = len(old) == len(new) and all(a in (-1, b) for a, b in zip(old, new, strict=True))
        return declared_tensor(y.like(self._shape(y))) if fits and old != new else None

    def _value(self, x: Tensor) -> Array | None:
        if x.dtype not in (DType.INT32, DType.INT64):
            return None
        stored = small_value(x)
        return self.values.get(x) if stored is None else stored.astype(object)

    def _stored(self, x: Tensor) -> Tensor:
        value = self.values.get(x)
        if value is None or not value.size or any(map(is_open, value.flat)):
            return x
        return Tensor.constant(value.astype(x.dtype.numpy))

    def _follow(self, op: Op, settled: Op) -> None:
        if not all(x.is_dynamic or is_sized(x) or x in self.values for x in op.inputs):
            return
        if op.type == "SHAPE":
            self.values[op.output] = np.array(self._shape(op.data), object)
        elif results := self._computed(op, settled):
            self.values.update(zip(op.outputs, results, strict=True))
        elif any(y.is_dynamic for y in op.outputs):
            for y, shape in zip(op.outputs, self._output_shapes(op, settled), strict=True):
                if len(shape) == y.rank and all(is_open(size) or size > 0 for size in shape):
                    self.shapes[y] = shape

    def _computed(self, op: Op, settled: Op) -> list[Array]:
        values = [value for x in op.inputs if (value := self._value(x)) is not None]
        is_small = all(y.size <= SMALL and y.dtype is op.inputs[0].dtype for y in op.outputs)
        if len(values) < len(op.inputs) or not is_small or op.activation != "NONE":
            return []
        opened = [any(map(is_open, value.flat)) for value in values]
        if any(opened) and op.type not in _ON_OPEN_SIZES:
            return []
        if op.type == "SPLIT_V":
            ends = np.cumsum([shape[0] for shape in output_shapes(settled)])
            return np.split(values[0], ends[:-1]) if values[0].ndim == 1 else []
        if op.type in ("GATHER", "REDUCE_PROD"):
            values[1] = values[1].astype(np.int64)
        result = compute(settled, values)
        return [] if result is None else [np.array(result, object)]

    def _output_shapes(self, op: Op, settled: Op) -> list[Shape]:
        x = self._shape(op.inputs[0])
        if op.type == "RESHAPE" and (value := self._value(op["shape"])) is not None:
            shape = tuple(value.flat)
            if sum(map(is_open, shape)) == 1 and all(is_open(n) or n > 0 for n in shape):
                settled.inputs = settled.inputs[0], _integers(signature_of(shape))
                return [shape]
        if op.type == "STRIDED_SLICE" and (value := self._value(op["end"])) is not None:
            _take_whole(settled, x, list(value.flat))
        if op.type == "SQUEEZE" and not op.options["squeeze_dims"]:
            raise SizeIsOpen
        inputs = (t.like(self._shape(t)) if t.is_dynamic else t for t in settled.inputs)
        twin = settled.copy(inputs, op.outputs)
        return [custom_shape(twin)] if op.type == "CUSTOM" else output_shapes(twin)


def _take_whole(piece: Op, shape: Shape, end: list[int]) -> None:
    """A slice that ends at the open size of its axis ends where the axis does."""
    axes = [axis for axis, stop in enumerate(end) if is_open(stop)]
    others = ("ellipsis_mask", "new_axis_mask", "shrink_axis_mask", "offset")
    is_plain = set(piece["strides"].ints() or ()) == {1} and not any(map(piece.options.get, others))
    if axes and is_plain and all(end[axis] == shape[axis] for axis in axes):
        piece.options["end_mask"] |= sum(1 << axis for axis in axes)
        stops = [1 if is_open(stop) else stop for stop in end]
        piece.inputs = tuple(piece.inputs_with(end=_integers(stops)))


def _integers(values: Sequence[int]) -> Tensor:
    return Tensor.constant(np.array(values, np.int32))
