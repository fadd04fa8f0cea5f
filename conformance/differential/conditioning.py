"""How far the original's own answers move when its values change in their last bits.

This shares nothing with `unseam.compare`, whose mistakes the search is there to find.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from unseam.execute import Sample
from unseam.ir import Array, Builder, DType, Graph, Model, Op, Tensor, opset
from unseam.ir.copying import copy_model


class Random(np.random.Generator):
    """Seeds 2n and 2n + 1 push opposite ways. Floats move `gain` times as far as they round."""

    def __init__(self, seed: int, gain: float = 1) -> None:
        super().__init__(np.random.PCG64(seed // 2))
        self.sign, self.gain = (-1) ** seed, gain


SINGLE, HALF = 2.0**-21, 2.0**-10
"""A few last bits of a float32, and one of a float16."""

_MOVES = opset.SELECTIONS | opset.names("ARG_MAX ARG_MIN CAST CEIL FLOOR READ_VARIABLE ROUND SIGN")
# On whole numbers these have one right answer, whatever the engine.
_PLAIN = opset.names(
    "ADD ADD_N CUMSUM DIV FLOOR_DIV FLOOR_MOD MUL SQUARE SQUARED_DIFFERENCE SUB SUM"
)
# Kernels find these as differences of numbers near 1.
_NEAR_ONE = opset.names("COS ELU GELU HARD_SWISH LOG LOG_SOFTMAX SIN TANH")
_WITH_REDUCERS = opset.names("STABLEHLO_REDUCE_WINDOW STABLEHLO_SCATTER")
_QUANTISED = (DType.INT8, DType.UINT8, DType.INT16)
_LONG_SUM = 32  # terms
_LEAST = {SINGLE: 2.0**-120, HALF: 2.0**-24}  # half of the copies lose what is smaller


def shaken_sample(graph: Graph, sample: Sample, bit: float, rng: Random) -> Sample:
    return [_shaken(x, value, bit, rng) for x, value in zip(graph.inputs, sample, strict=True)]


def _shaken(x: Tensor, value: Array, bit: float, rng: Random) -> Array:
    if x.quantization and x.dtype.is_integer:
        steps = rng.integers(-1, 2, value.shape) * rng.sign
        return np.asarray(np.clip(value + steps, *x.dtype.limits), value.dtype)
    if not x.dtype.is_float:
        return value
    is_whole = (value * 2 == np.round(value * 2)) & (np.abs(value) * bit <= 2)
    moved = value + (bit * rng.gain * np.abs(value) + _LEAST[bit]) * _signs(rng, value.shape)
    return np.asarray(np.where(is_whole, value, moved), value.dtype)


def shaken_model(model: Model, bit: float, rng: Random, at_any_size: bool) -> Model:
    """With other last bits in each result that engines may round in their own way."""
    model = copy_model(model)
    # LiteRT runs a reducer only if it is one op.
    reducers = {g for op in model.ops() if op.type in _WITH_REDUCERS for g in op.subgraphs}
    for graph in (each for each in model.graphs if each not in reducers):
        own = graph.ops
        for op in own:
            if op.outputs and op.inputs:
                _shake(graph, op, bit, rng)
        for op in graph.ops if at_any_size else ():
            if op not in own and op.type in ("ADD", "MUL") and op.inputs[1].value is not None:
                one = Tensor.constant(np.asarray(op.inputs[1].value.flat[0]))
                graph.rewire(op, [op.inputs[0], one], op.outputs)
    return model


def _shake(graph: Graph, op: Op, bit: float, rng: Random) -> None:
    x, y = op.inputs[0], op.output
    moved = partial(_moved, rng=rng)
    if op.type in ("MEAN", "SUM") and _is_real(y) and x.size > _LONG_SUM * y.size:
        _after(graph, op, partial(_drifted, share=SINGLE * x.size / y.size / _LONG_SUM, rng=rng))
    if op.type == "QUANTIZE" and y.quantization:
        _before(graph, op, partial(moved, by=float(y.quantization.scale[0])))
    elif op.type == "DEQUANTIZE" and x.quantization and not x.is_constant:
        _after(graph, op, partial(moved, by=float(x.quantization.scale[0])))
    elif op.type == "LOCAL_RESPONSE_NORMALIZATION":
        _after(graph, op, partial(_after_a_sliding_sum, op=op, bit=bit, rng=rng))
    elif op.type in ("EQUAL", "NOT_EQUAL") and bit == HALF and _is_real(x) and rng.sign > 0:
        _tie(graph, op)
    elif op.type in ("FLOOR_DIV", "FLOOR_MOD") and bit == HALF and not _is_held(op.inputs[1]):
        _before(graph, op, partial(moved, share=bit))
    elif op.type == "ROUND":
        _after(graph, op, partial(_either_zero, rng=rng))
    elif op.type == "CAST" and x.dtype is DType.FLOAT16 and x.producer:
        _after(graph, op, partial(moved, share=HALF))  # engines round a float16 op differently
    elif op.type in _MOVES or (op.type in _PLAIN and bit == SINGLE):
        return
    elif y.quantization:
        _after(graph, op, partial(_requantised, rng=rng))
    elif any(each.quantization for each in op.inputs):  # it quantises its input at each call
        _before(graph, op, partial(_moved_by_range, rng=rng))
        _after(graph, op, partial(moved, share=2**-7))
    else:
        _shake_float(graph, op, bit, rng)


def _shake_float(graph: Graph, op: Op, bit: float, rng: Random) -> None:
    moved = partial(_moved, rng=rng)
    if op.type not in opset.ELEMENTWISE:  # shows what cancels in a sum
        _before(graph, op, partial(moved, share=bit * _roundings(op)))
    _after(graph, op, partial(moved, share=bit, by=bit * rng.gain * (op.type in _NEAR_ONE)))
    if op.type not in ("ADD", "SUB"):  # which may add a guard
        _after(graph, op, partial(_underflowed, least=_LEAST[bit] * (rng.sign > 0)))


def _roundings(op: Op) -> float:
    """A layer rounds at each term of its sums."""
    if op.type not in opset.PRODUCTS:
        return 1
    return max(4, math.sqrt(op.inputs[1].size / max(op.output.shape[-1], 1)) / 2)


Change = Callable[[Builder, Tensor], Tensor]


def _before(graph: Graph, op: Op, change: Change) -> None:
    place = 2 * (op.type in ("CONV_3D_TRANSPOSE", "TRANSPOSE_CONV"))
    if _is_real(x := op.inputs[place]):
        b, inputs = Builder(), list(op.inputs)
        inputs[place] = change(b, x)
        for new in b.ops:
            graph.insert(new, op)
        graph.rewire(op, inputs, op.outputs)


def _after(graph: Graph, op: Op, change: Change) -> None:
    if _is_real(y := op.output) or (y.quantization and y.dtype in _QUANTISED and y.size):
        b, successor = Builder(), op.next
        graph.rewire(op, op.inputs, [y.like(), *op.outputs[1:]])
        change(b, op.output)
        b.ops[-1].outputs = (y,)
        for new in b.ops:
            graph.insert(new, successor)


def _is_held(x: Tensor) -> bool:
    """Unless it is a constant that float16 rounds."""
    return x.value is None or bool(np.all(x.value.astype(np.float16) == x.value))


def _is_real(x: Tensor) -> bool:
    return x.dtype is DType.FLOAT32 and x.size > 0 and not (x.is_variable or x.sparsity)


def _moved(b: Builder, x: Tensor, rng: Random, share: float = 0, by: float = 0) -> Tensor:
    x = b.op(
        "MUL", x, np.asarray(1 + share * rng.gain * _pattern(x, rng), np.float32), out=x.like()
    )
    return b.op("ADD", x, np.asarray(by * _pattern(x, rng), np.float32), out=x.like()) if by else x


def _tie(graph: Graph, op: Op) -> None:
    """Values that are a few last bits apart can round to the same float16."""
    b = Builder()

    def step(op_type: str, *operands: Tensor | float) -> Tensor:
        return b.op(op_type, *operands, out=_like(op.output, DType.FLOAT32))

    gap, size = (step("ABS", step(each, *op.inputs)) for each in ("SUB", "ADD"))
    beyond = step("RELU", step("SUB", gap, step("MUL", size, 2 * HALF)))
    for new in b.ops:
        graph.insert(new, op)
    graph.rewire(op, [beyond, b.constant(0.0)], op.outputs)


def _either_zero(b: Builder, y: Tensor, rng: Random) -> Tensor:
    """-0.3 rounds to -0 on XNNPACK and to 0 on LiteRT's own kernel, which ATAN2 tells apart."""
    return _where_equal(b, y, 0.0, b.op("MUL", y, float(rng.sign), out=y.like()), y)


def _drifted(b: Builder, y: Tensor, share: float, rng: Random) -> Tensor:
    """A long sum of like values rounds the same way at each step. A whole result is exact."""
    return _where_equal(b, y, b.op("FLOOR", y, out=y.like()), y, _moved(b, y, rng, share))


def _where_equal(b: Builder, y: Tensor, to: Tensor | float, *choices: Tensor) -> Tensor:
    return b.op("SELECT_V2", b.op("EQUAL", y, to, out=_like(y, DType.BOOL)), *choices, out=y.like())


def _like(y: Tensor, dtype: DType) -> Tensor:
    return Tensor("", dtype, y.shape, signature=y.signature)


def _requantised(b: Builder, y: Tensor, rng: Random) -> Tensor:
    assert y.quantization
    return b.quantize(_moved(b, b.dequantize(y), rng, by=float(y.quantization.scale[0])), y)


def _moved_by_range(b: Builder, x: Tensor, rng: Random) -> Tensor:
    sizes = b.op("ABS", x, out=x.like())
    largest = b.op("REDUCE_MAX", sizes, list(range(x.rank)), out=x.like(()))
    steps = b.op("MUL", largest, np.asarray(_pattern(x, rng) / 200, np.float32))
    return b.op("ADD", x, steps, out=x.like())


def _after_a_sliding_sum(b: Builder, y: Tensor, op: Op, bit: float, rng: Random) -> Tensor:
    """LiteRT's kernel adds each square and takes it out again, which leaves its rounding."""
    x, weight = op.inputs[0], op.options["alpha"] / max(op.options["bias"], 1e-30)
    largest = b.op("REDUCE_MAX", b.op("SQUARE", x), [-1], keep_dims=True)
    shares = b.op("MUL", largest, np.asarray(SINGLE * weight * _pattern(y, rng), np.float32))
    return _moved(b, b.op("ADD", y, b.op("MUL", y, shares)), rng, share=bit)


def _underflowed(b: Builder, x: Tensor, least: float) -> Tensor:
    small = b.op("MINIMUM", b.op("MAXIMUM", x, -least, out=x.like()), least, out=x.like())
    return b.op("SUB", x, small, out=x.like())


def _pattern(x: Tensor, rng: Random) -> Array:
    return _signs(rng, x.shape if x.rank <= 5 else x.shape[-5:])


def _signs(rng: Random, shape: tuple[int, ...]) -> Array:
    return np.asarray(rng.choice([-1, 1], shape) * rng.uniform(0.5, 1, shape) * rng.sign)


def with_inner_outputs(model: Model) -> Model:
    """Every float that the first graph takes or computes is an output."""
    model = copy_model(model)
    graph = model.graphs[0]
    computed = [y for op in graph.ops for y in op.outputs]
    graph.outputs = [
        x for x in graph.inputs + computed if x.dtype is DType.FLOAT32
    ] or graph.outputs
    graph.edited = True
    return model
