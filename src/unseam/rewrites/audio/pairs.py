"""What each op on complex tensors does to their real and imaginary parts."""

from collections.abc import Callable, Sequence
from functools import partial

from unseam.ir import Builder, DType, Op, Tensor, opset
from unseam.ir.shapes import CannotInfer, is_sized, output_shapes
from unseam.ir.signals import COMPLEX_FUNCTIONS, TRANSFORMS, transform_lengths
from unseam.lowering import fourier
from unseam.lowering.complex_numbers import Complex
from unseam.lowering.terms import Term
from unseam.rewrites import all_rewrites
from unseam.rewrites.any_batch import DYNAMIC, with_open_size
from unseam.rewrites.flex.node import labels, read_attributes
from unseam.rewrites.lowering.any_size import mark_open_axes
from unseam.rewrites.lowering.blocks import require_modest
from unseam.rewrites.rewrite import Context, NotApplicable, require

# These do the same to each part. Their other operands are sizes, indexes or conditions.
_LINEAR = (
    (opset.RESHAPES | opset.SLICES | opset.SPLITS | opset.JOINS | opset.PADS | opset.SELECTS)
    | opset.names(
        """ADD ADD_N BROADCAST_TO CUMSUM FILL GATHER GATHER_ND MEAN MIRROR_PAD NEG REVERSE_V2 SHAPE
        SUB SUM TILE TRANSPOSE ZEROS_LIKE"""
    )
    | labels(
        """Add AddN AddV2 BiasAdd BroadcastTo ConcatV2 Cumsum ExpandDims Fill Gather GatherNd
        GatherV2 Identity Mean MirrorPad Neg Pack Pad PadV2 Reshape ReverseV2 Roll Select SelectV2
        Slice Split SplitV Squeeze StridedSlice Sub Sum Tile Transpose Unpack ZerosLike"""
    )
)
_PRODUCTS = labels("BatchMatMul BatchMatMulV2 BatchMatMulV3 Einsum MatMul")
_FUNCTIONS: dict[str, Callable[..., Complex | Term]] = {
    "CAST FlexCast": lambda z: z,
    "COMPLEX_ABS FlexComplexAbs": Complex.magnitude,
    "FlexAngle": Complex.angle,
    "FlexComplex": lambda x, y: Complex(*_broadcast(x.real, y.real)),
    "FlexConj": Complex.conjugate,
    "FlexDiv FlexRealDiv": Complex.over,
    "FlexExp": Complex.exponential,
    "FlexSquare": lambda z: z.times(z),
    "IMAG FlexImag": Complex.imaginary,
    "MUL FlexMul": Complex.times,
    "REAL FlexReal": lambda z: z.real,
}
_FORMULAS = {label: formula for names, formula in _FUNCTIONS.items() for label in names.split()}
_KNOWN = {*_LINEAR, *_PRODUCTS, *_FORMULAS, *TRANSFORMS, "BITCAST", "FlexConjugateTranspose"}

FLEX_OPS = COMPLEX_FUNCTIONS | labels("ConjugateTranspose") | (TRANSFORMS.keys() - {"RFFT2D"})
"""Those that are only for complex numbers."""


def is_complex(tensor: Tensor) -> bool:
    return tensor.dtype is DType.COMPLEX64


def has_real_form(op: Op) -> bool:
    if op.label not in _KNOWN or not any(map(is_complex, op.tensors)):
        return False
    if any(tensor.dtype is DType.COMPLEX128 for tensor in op.tensors):
        return False
    if op.type == "BITCAST":
        return op.data.dtype is DType.FLOAT32
    return op.activation == "NONE" and not any(tensor.quantization for tensor in op.tensors)


class Pairs:
    """Builds the real forms of ops, which must come in the order in which they run."""

    def __init__(self, b: Builder, context: Context, signed_zeros: bool) -> None:
        self.b, self.context, self.signed_zeros = b, context, signed_zeros
        self.known: dict[Tensor, Complex] = {}

    def of(self, x: Tensor) -> Complex:
        if x not in self.known:
            self.known[x] = Complex(*(Term(self.b, part) for part in self._parts(x)))
        return self.known[x]

    def _parts(self, x: Tensor) -> list[Tensor]:
        if not is_complex(x):
            return [x]
        if (value := x.value) is not None:
            parts = [value.real, value.imag] if value.imag.any() else [value.real]
            return [self.b.constant(part.copy()) for part in parts]
        return [self.b.op(part, x, out=_real_like(x)) for part in ("REAL", "IMAG")]

    def add(self, op: Op) -> None:
        built = len(self.b.ops)
        if op.label in _LINEAR:
            results = self._linear(op)
        elif op.label in _FORMULAS:
            results = [self._formula(op)]
            mark_open_axes(self.b.ops[built:])
        elif op.label in TRANSFORMS:
            results = [self._transform(op)]
        elif op.label in _PRODUCTS:
            results = [self._product(op)]
        elif op.type == "BITCAST":
            halves = self.b.multi("UNPACK", op.data, axis=-1, num=2, out=self._two(op.output))
            results = [Complex(*(Term(self.b, half) for half in halves))]
        else:
            order = op.copy(op.inputs, op.outputs)
            order.custom_code = "FlexTranspose"
            results = [self._linear(order)[0].conjugate()]
            mark_open_axes(self.b.ops[built:])
        self.known.update(zip(op.outputs, results, strict=True))

    @staticmethod
    def _two(z: Tensor) -> list[Tensor]:
        return [_real_like(z), _real_like(z)]

    def _formula(self, op: Op) -> Complex:
        b, operands = self.b, list(map(self.of, op.inputs))
        operands = [z.map(lambda part: part.cast(DType.FLOAT32)) for z in operands]
        result = _FORMULAS[op.label](*operands)
        z = result if isinstance(result, Complex) else Complex(result)
        if is_complex(op.output):
            return z
        require(op.output.dtype is not DType.BOOL, "it tests both parts")
        return Complex(Term(b, b.cast(z.real.tensor, op.output.dtype)))

    def _linear(self, op: Op) -> list[Complex]:
        data = {x: self.of(x) for x in op.inputs if is_complex(x)}
        parts = [{x: z.real for x, z in data.items()}]
        if any(z.imag for z in data.values()) and op.type != "SHAPE":
            built = len(self.b.ops)
            parts.append({x: z.imaginary() for x, z in data.items()})
            mark_open_axes(self.b.ops[built:])
        results = [
            self._on_reals(op, [part[x].tensor if x in part else x for x in op.inputs])
            for part in parts
        ]
        return [Complex(*each) for each in zip(*results, strict=True)]

    def _product(self, op: Op) -> Complex:
        operands = list(map(self.of, op.inputs))
        if len(operands) == 1:
            return self._linear(op)[0]
        flags = map(read_attributes(op).get, ("adj_x", "adj_y"))
        built = len(self.b.ops)
        x, y = (z.conjugate() if flag else z for z, flag in zip(operands, flags, strict=True))
        mark_open_axes(self.b.ops[built:])
        z = x.times(y, lambda left, right: self._on_reals(op, [left.tensor, right.tensor])[0])
        mark_open_axes(self.b.ops[built:])
        return z

    def _on_reals(self, op: Op, inputs: Sequence[Tensor]) -> list[Term]:
        """The same op on real operands; for TensorFlow's, its builtin form."""
        twin = op.copy(inputs, map(_real_like, op.outputs))
        if op.is_flex:
            lower = next(r for r in all_rewrites() if r.custom_ops is not None and r.knows(op))
            results = lower.function(twin, self.b, self.context)
        else:
            results = self.b.multi(op.type, *inputs, out=_sized_outputs(twin), **op.options)
        return [Term(self.b, result) for result in results]

    def _transform(self, op: Op) -> Complex:
        kind, z = TRANSFORMS[op.label], self.of(op.inputs[0])
        x = z.real.tensor
        require(x.dtype is DType.FLOAT32, f"it computes in {x.dtype}")
        require(is_sized(x) or x.is_dynamic, DYNAMIC)
        require(-1 not in (x.signature or x.shape)[-kind.axes :], DYNAMIC)
        try:
            lengths = transform_lengths(op.copy([x, *op.inputs[1:]], op.outputs))
        except CannotInfer:
            raise NotApplicable("its length is computed at run time") from None
        require(x.size and min(lengths) > 0, "it is empty")
        for length in lengths:
            require_modest(length)
            require_modest(fourier.largest_matrix(length))
        parts = [part.tensor for part in z.parts]
        results = with_open_size(self.b, parts, partial(_transformed, op.label, lengths))
        z = Complex(*(Term(self.b, result) for result in results))
        if self.signed_zeros and not op.is_flex:
            # Where LiteRT's result is real its imaginary part is -0, so that its angle can be -pi.
            z = Complex(z.real, (0 - z.imaginary()) * -1)  # XNNPACK's NEG gives 0
            mark_open_axes(self.b.ops[-2:])
        return z


def _transformed(
    label: str, lengths: Sequence[int], b: Builder, parts: Sequence[Tensor]
) -> list[Tensor]:
    kind, z = TRANSFORMS[label], Complex(*(Term(b, part) for part in parts))
    if kind.real and not kind.inverse:
        z = fourier.real_transform(z.real, lengths[-1])
    for axis in range(-kind.axes, -1 if kind.real else 0):
        if not lengths[axis] == z.real.tensor.shape[axis] == 1:
            z = fourier.transform(z, axis, lengths[axis], kind.inverse)
    if kind.real and kind.inverse:
        z = Complex(fourier.inverse_real_transform(z, lengths[-1]))
    return [part.tensor for part in z.parts]


def _real_like(tensor: Tensor) -> Tensor:
    twin = tensor.like()
    twin.dtype = DType.FLOAT32 if is_complex(tensor) else tensor.dtype
    twin.residue = {"has_rank": is_sized(tensor) or tensor.is_dynamic}
    return twin


def _sized_outputs(op: Op) -> Sequence[Tensor]:
    """Converters leave shapes open after a Select TF op, though they follow from its inputs."""
    if all(map(is_sized, op.inputs)) and not all(map(is_sized, op.outputs)):
        try:
            return list(map(Tensor.like, op.outputs, output_shapes(op)))
        except CannotInfer:
            pass
    return op.outputs


def _broadcast(x: Term, y: Term) -> tuple[Term, Term]:
    """Both parts must have the shape of the whole."""
    if x.tensor.shape == y.tensor.shape and is_sized(x.tensor) and is_sized(y.tensor):
        return x, y
    return x - y * 0, y - x * 0
