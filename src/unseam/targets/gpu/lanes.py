"""What the unused places hold, where the GPU stores a last axis in groups of four.

They start as zeros, and most ops compute on them as on any other element. A set of values is held
as its least, its greatest, a zero if that lies between, and a NaN if it has one. Each formula here
rises or falls on either side of zero, so these few values give the bounds of its results. They are
float16, the GPU's default, in which a small guard is zero and a large result is infinite.
"""

from collections.abc import Callable, Iterable
from itertools import islice

import numpy as np

from unseam.ir import Array, DType, Op, Shape, Tensor, opset
from unseam.ir.floats import HALF
from unseam.ir.opset import PADS, RESIZES, SELECTS, SLICES
from unseam.ir.ranges import ACTIVATION_RANGES, value_range
from unseam.targets.gpu import view
from unseam.targets.gpu.kinds import BINARY, POOLS, RELUS, SUPPORTED, UNARY

_REACH = 64  # tensors; keeps the cost independent of the graph's size
_LARGE = 100.0  # stands for data of any size: its exponential overflows, and its square does not
_FORMULAS: dict[str, Callable[..., Array]] = {
    "ABS": np.abs,
    "ADD": np.add,
    "CAST": np.positive,
    "CEIL": np.ceil,
    "DEQUANTIZE": np.positive,
    "DIV": np.divide,
    "EXP": np.exp,
    "FLOOR": np.floor,
    "FLOOR_DIV": lambda x, y: np.floor(x / y),
    "FLOOR_MOD": np.mod,
    "LOG": np.log,
    "LOGISTIC": lambda x: 1 / (1 + np.exp(-x)),
    "MAXIMUM": np.fmax,
    "MINIMUM": np.fmin,
    "MUL": np.multiply,
    "NEG": np.negative,
    "POW": np.power,
    "QUANTIZE": np.positive,
    "ROUND": np.round,
    "RSQRT": lambda x: 1 / np.sqrt(x),
    "SQRT": np.sqrt,
    "SQUARE": np.square,
    "SQUARED_DIFFERENCE": lambda x, y: np.square(x - y),
    "STABLEHLO_REMAINDER": np.fmod,
    "SUB": np.subtract,
    "TANH": np.tanh,
}
_DIVISIONS = opset.names("DIV FLOOR_DIV FLOOR_MOD STABLEHLO_REMAINDER")
_POLES = _DIVISIONS | opset.names("EXP LOG POW RSQRT SQRT")
_ELEMENTWISE = (UNARY | BINARY | RELUS | SELECTS | opset.CONVERSIONS) | opset.names(
    "HARD_SWISH PRELU STABLEHLO_CLAMP STABLEHLO_REMAINDER"
)
# Along any other axis than the last, these handle each group as a whole.
_ALONG_AN_AXIS = (PADS | POOLS | RESIZES | opset.REDUCTIONS) | opset.names(
    "CONCATENATION CUMSUM DYNAMIC_UPDATE_SLICE GATHER REVERSE_V2 SPLIT SPLIT_V TRANSPOSE UNPACK"
)
_WRITE_ZEROS = opset.PRODUCTS | opset.names(
    "CONCATENATION DEPTH_TO_SPACE EMBEDDING_LOOKUP GATHER PACK PAD RESHAPE SPACE_TO_DEPTH TRANSPOSE"
)
_ZERO = np.zeros(1, np.float16)


def may_not_be_finite(tensor: Tensor) -> bool:
    """Whether the unused places can hold a NaN or an infinity, as far as the ops nearby show."""
    reached = [tensor]
    for each in islice(reached, _REACH):
        reached += [x for x in dict.fromkeys(_carried(each)) if x not in reached]
    computed = [each.producer for each in reached[:_REACH] if each.producer]
    with np.errstate(all="ignore"):
        if not any(map(_can_spoil, computed)):
            return False
        known: dict[Tensor, Array] = {}
        for op in sorted(dict.fromkeys(computed), key=lambda op: op.position):
            known |= {y: _written(op, y, known) for y in op.outputs if y in reached}
    return not np.isfinite(known[tensor]).all()


def held_as(tensor: Tensor, layout: Shape) -> list[Tensor]:
    """What stands for the tensor once it is reshaped to `layout`: reshapes that cancel go."""
    chain = [tensor]
    while (op := chain[-1].producer) and op.type == "RESHAPE":
        chain.append(op.inputs[0])
    return [each for each in chain if view.bhwc(each.shape) == layout]


def _channels(tensor: Tensor) -> int:
    """A computed vector is held as a batch."""
    return tensor.shape[-1] if tensor.rank > (0 if view.is_stored(tensor) else 1) else 1


def _carried(output: Tensor) -> list[Tensor]:
    """The operands whose unused places can reach those of `output`."""
    op = output.producer
    if op is None or op.type not in SUPPORTED or view.is_stored(output):
        return []
    if op.type in _ELEMENTWISE:
        operands = [x for x in op.inputs if _channels(x) == _channels(output)]
    elif op.type == "BATCH_MATMUL":
        operands = [] if op.options["adj_y"] else [op["right"]]
    elif op.type in SLICES or op.type == "DEPTHWISE_CONV_2D":
        operands = [op.inputs[0]]
    elif op.type == "RESHAPE":
        operands = held_as(op.inputs[0], view.bhwc(output.shape))
    elif _keeps_groups(op, output):
        operands = list(op.inputs) if op.type == "CONCATENATION" else [op.data]
    else:
        operands = []
    return list(filter(view.is_computed, operands))


def _keeps_groups(op: Op, output: Tensor) -> bool:
    x = op.data
    if op.type not in _ALONG_AN_AXIS | SLICES or _channels(x) != _channels(output):
        return False
    if op.type == "TRANSPOSE":
        return (op["permutation"].ints() or [])[-1:] == [x.rank - 1]
    if op.type == "GATHER":
        return bool(op.options["axis"] not in (-1, x.rank - 1))
    return op.type not in opset.REDUCTIONS or not view.spans_channels(op)


def _can_spoil(op: Op) -> bool:
    if op.type in _POLES:
        return True
    repeated = op.inputs if op.type in _ELEMENTWISE or op.type == "PADV2" else ()
    stored = (x for x in repeated if view.is_stored(x) and _channels(x) == 1)
    return not all(np.isfinite(_data(x)).all() for x in stored)


def _written(op: Op, output: Tensor, known: dict[Tensor, Array]) -> Array:
    if op.type not in SUPPORTED or view.is_stored(output):
        return _ZERO
    if op.type in _ELEMENTWISE:
        values = _computed(op, [_operand(op, x, known) for x in op.inputs])
    else:
        values = _moved(op, output, [_held(x, known) for x in _carried(output)])
    for activation in {op.type, op.activation} & ACTIVATION_RANGES.keys() - {"NONE"}:
        low, high = ACTIVATION_RANGES[activation]
        values = np.fmin(np.fmax(values, low), high)
    if output.dtype is DType.BOOL:
        return _joined([_ZERO, _ZERO + 1])
    if not output.dtype.is_float:
        return _joined([_ZERO, np.fmin(np.fmax(values, -_LARGE), _LARGE)])
    return _joined([values])


def _computed(op: Op, operands: list[Array]) -> Array:
    if op.type in _FORMULAS:
        alike = len(set(op.inputs)) == 1
        return _FORMULAS[op.type](*(operands if alike else np.meshgrid(*operands)))
    if op.type in SELECTS:
        return _joined(operands[1:])
    if op.type in ACTIVATION_RANGES:
        return operands[0]
    stays_zero = op.type != "COS" and op.type not in BINARY and not operands[0].any()
    return _ZERO if stays_zero else _joined([_data(op.output), *(x * 0 for x in operands)])


def _moved(op: Op, output: Tensor, carried: list[Array]) -> Array:
    if op.type in opset.PRODUCTS:
        mixes = op.type == "BATCH_MATMUL" and any(x.any() for x in carried)
        return _joined([_data(output) if mixes else _ZERO, *(x * 0 for x in carried)])
    if op.type == "PADV2":
        carried = [*carried, _data(op["value"])]
    if _keeps_groups(op, output):
        sums = op.type == "CUMSUM" and view.spans_channels(op)
        fills = op.type == "PAD" or not all(map(view.is_computed, _parts(op)))
        return _joined([*carried, *[_data(output)] * sums, *[_ZERO] * fills])
    if op.type in _WRITE_ZEROS:  # a reshape that changes nothing may be dropped, or run
        return _joined([_ZERO, *carried])
    return _joined([_ZERO, _data(output), _data(op.data), *carried])


def _parts(op: Op) -> Iterable[Tensor]:
    return op.inputs if op.type == "CONCATENATION" else [op.data]


def _operand(op: Op, x: Tensor, known: dict[Tensor, Array]) -> Array:
    """A single channel is repeated over the unused places too."""
    if view.is_stored(x):
        return _data(x) if _channels(x) == 1 else _ZERO
    if _channels(x) > 1 or (x.shape == op.output.shape and op.type not in SELECTS):
        return _held(x, known)
    others = [each for each in op.inputs if each is not x and op.type in ("ADD", "SUB")]
    beside = [known[each] for each in others if each in known]
    # The data can be as large as what it is added to, as a row's maximum is under a mask.
    offset = max((np.nan_to_num(np.abs(each)).max(initial=0) for each in beside), default=0)
    repeated = _data(x, min(_LARGE + 1.01 * float(offset), HALF.largest))
    if op.type in _DIVISIONS and x is op["right"]:  # a zero would spoil the real channels too
        least = max(value_range(x)[0], HALF.least_normal)
        repeated = np.outer([least, _LARGE], np.sign(repeated[repeated != 0])).ravel()
    return np.concatenate([repeated, *[_held(x, known)] * (_channels(op.output) == 1)])


def _held(x: Tensor, known: dict[Tensor, Array]) -> Array:
    """An op beyond reach is taken to leave finite data."""
    if x in known:
        return known[x]
    return _joined([_ZERO, _data(x)]) if x.producer else _ZERO


def _data(x: Tensor, largest: float = _LARGE) -> Array:
    bounds = np.array(value_range(x), np.float64)
    return _joined([bounds if view.is_stored(x) else np.clip(bounds, -largest, largest)])


def _joined(sets: Iterable[Array]) -> Array:
    values = np.concatenate([each.ravel() for each in sets]).astype(np.float16)
    undefined, numbers = values[np.isnan(values)][:1], values[~np.isnan(values)]
    if not numbers.size:
        return undefined
    low, high = numbers.min(), numbers.max()
    return np.array([low, high, *[0] * bool(low < 0 < high), *undefined], np.float16)
