"""A quantised graph evaluated in float: what it would compute if it did not round.

Each tensor keeps its clamp, since a quantised range often stands for a ReLU, and its rounding where
a step reads it. An op with no float form runs as it is, between conversions.
"""

import copy

import numpy as np

from unseam.compare.instrument import assembled
from unseam.ir import ABSENT, Builder, DType, Graph, Model, Op, Tensor, opset, same_quantization
from unseam.ir.graph import called_graphs
from unseam.ir.steps import before_steps
from unseam.ir.values import is_weight_unpacking, real_range, real_value

MOST_WIDENED_BYTES = 2**30

_RESCALING = opset.names("ABS CONCATENATION RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1")
_COMPUTING = (
    (opset.ELEMENTWISE | opset.REDUCTIONS | opset.POOLS | opset.PRODUCTS)
    | opset.names(
        "ADD_N ARG_MAX ARG_MIN L2_NORMALIZATION LOG_SOFTMAX RESIZE_BILINEAR SHAPE SOFTMAX"
    )
) - (opset.SELECTIONS - _RESCALING | {"CAST"})


def is_rounded(tensor: Tensor) -> bool:
    """Whether it holds real values in whole steps of one size."""
    scaled = tensor.quantization and tensor.quantization.per_tensor
    return bool(scaled) and tensor.dtype in (DType.INT8, DType.UINT8, DType.INT16)


def is_hybrid(op: Op) -> bool:
    """A float layer with integer weights, whose kernel quantises its input at each call."""
    if op.type not in opset.PRODUCTS | opset.RECURRENT or not op.output.dtype.is_float:
        return False
    return any(x.quantization and x.dtype.is_integer for x in op.inputs)


def rounds_coarsely(graph: Graph) -> bool:
    """Weights that are only stored as integers do not count: they are the same at every call."""
    ops = (op for each in called_graphs([graph]) for op in each.ops if not is_weight_unpacking(op))
    return any(is_hybrid(op) or any(map(is_rounded, op.outputs)) for op in ops)


def fits_in_float(graph: Graph) -> bool:
    """Otherwise its weights stay as they are stored, and its own answers are the best there are."""
    ops = (op for each in called_graphs([graph]) for op in each.ops)
    stored = {x for op in ops if is_hybrid(op) for x in op.inputs if x.quantization}
    return 4 * sum(x.size for x in stored) <= MOST_WIDENED_BYTES


class InFloat:
    """Builds the graph again. Its inputs are the graph's, and its outputs real values.

    The methods that give back what they got are where a subclass puts noise. Unless `widen`, every
    op runs as it is.
    """

    def __init__(self, graph: Graph, widen: bool = True) -> None:
        self.graph, self.widen, self.b = graph, widen, Builder()
        self.floats: dict[Tensor, Tensor] = {}  # of stored weights; builders may share it
        self.exact = before_steps(Model(called_graphs([graph])))
        self._real: dict[Tensor, Tensor] = {}

    def model(self) -> Model:
        for x in self.graph.inputs:
            self._real[x] = self.given(x, self._dequantised(x) if is_rounded(x) else x)
        for op in self.graph.ops:
            if self.widen and _has_float_form(op):
                self._in_float(op)
            else:
                self._as_it_is(op)
        outputs = list(map(self.real, self.graph.outputs))
        return assembled(self.b.ops, outputs, self.graph.inputs)

    def real(self, x: Tensor) -> Tensor:
        return self._real.get(x, x)

    def given(self, original: Tensor, x: Tensor) -> Tensor:
        return x

    def weights(self, stored: Tensor, real: Tensor) -> Tensor:
        return real

    def operands(self, op: Op, operands: list[Tensor]) -> list[Tensor]:
        return operands

    def result(self, op: Op, original: Tensor, y: Tensor) -> Tensor:
        if is_rounded(original) and original in self.exact:
            return self._dequantised(self.b.op("QUANTIZE", y, out=original.like()))
        return y

    def arithmetic(self, op_type: str, x: Tensor, *others: Tensor | np.ndarray | float) -> Tensor:
        return self.b.op(op_type, x, *others, out=x.like())

    def _in_float(self, op: Op) -> None:
        operands = self.operands(op, list(map(self._widened, op.inputs)))
        if op.type in ("DEQUANTIZE", "QUANTIZE"):
            results = operands[:1]
        else:
            outputs = [float_like(y) if is_rounded(y) else y.like() for y in op.outputs]
            results = self.b.add(op.copy(operands, outputs))
        self._keep(op, results)

    def _as_it_is(self, op: Op) -> None:
        operands = self.operands(op, list(map(self._stored, op.inputs)))
        again = op.copy(operands, [y if y is ABSENT else y.copy() for y in op.outputs])
        again.options |= {
            name: self._called(graph)
            for name, graph in op.options.items()
            if self.widen and isinstance(graph, Graph) and rounds_coarsely(graph)
            if not any(map(is_rounded, graph.outputs))
        }
        results = self.b.add(again)
        if is_weight_unpacking(op):
            self._real[op.output] = results[0]
        else:
            self._keep(op, [self._dequantised(y) if is_rounded(y) else y for y in results])

    def _called(self, graph: Graph) -> Graph:
        """The body of a loop or a branch, built again in the same way."""
        inner = copy.copy(self)
        inner.graph, inner.b, inner._real = graph, Builder(), {}
        built = inner.model().graphs[0]
        built.name = graph.name
        return built

    def _keep(self, op: Op, results: list[Tensor]) -> None:
        for original, y in zip(op.outputs, results, strict=True):
            if original is ABSENT:
                continue
            y = self.result(op, original, y)
            if is_rounded(original) and not only_selects(op):
                low, high = real_range(original)
                y = self.arithmetic("MINIMUM", self.arithmetic("MAXIMUM", y, low), high)
            self._real[original] = y

    def _widened(self, x: Tensor) -> Tensor:
        if x not in self._real and x.quantization and x.dtype.is_integer:
            if x not in self.floats:
                self.floats[x] = Tensor.constant(np.asarray(real_value(x), np.float32))
            self._real[x] = self.weights(x, self.floats[x])
        return self._real.get(x, x)

    def _stored(self, x: Tensor) -> Tensor:
        if x.producer and is_rounded(x) and not is_weight_unpacking(x.producer):
            return self.b.op("QUANTIZE", self._real[x], out=x.like())
        return (
            x if x.quantization and x.dtype.is_integer and not x.producer else self._real.get(x, x)
        )

    def _dequantised(self, x: Tensor) -> Tensor:
        return self.b.op("DEQUANTIZE", x, out=float_like(x))


def only_selects(op: Op) -> bool:
    """Whether it hands on stored values, which mean the same on both sides."""
    scaled = [t.quantization for t in op.tensors if t.quantization and t.dtype.is_integer]
    alike = all(same_quantization(each, scaled[0]) for each in scaled)
    return op.type in opset.SELECTIONS and alike and op.type not in _RESCALING - {"CONCATENATION"}


def _has_float_form(op: Op) -> bool:
    scaled = [t for t in op.tensors if t.quantization and t.dtype.is_integer]
    if not scaled or any(t.is_variable or t.sparsity for t in scaled):
        return False
    for tensor in scaled:
        assert tensor.quantization
        if tensor.producer and is_weight_unpacking(tensor.producer):
            return False
        if not (is_rounded(tensor) or (tensor.data and not tensor.quantization.scheme)):
            return False
    if op.options.get("weights_format", "DEFAULT") != "DEFAULT":
        return False
    return op.type in _COMPUTING | _RESCALING or only_selects(op) or is_hybrid(op)


def float_like(tensor: Tensor) -> Tensor:
    return Tensor("", DType.FLOAT32, tensor.shape, signature=tensor.signature)
