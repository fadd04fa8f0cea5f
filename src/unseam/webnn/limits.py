"""The types and ranks that each operation takes and gives.

One table serves the builder's validation and `MLContext.op_support_limits`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from unseam.webnn.data import (
    DATA_TYPES,
    FLOATS,
    FOUR_BIT_TYPES,
    MAX_BYTES,
    MAX_RANK,
    STANDARD_TYPES,
)

SIGNED = (*FLOATS, "int32", "int64", "int8")
SUMMABLE = (*FLOATS, "int32", "uint32", "int64", "uint64")
INDEXES = ("int32", "uint32", "int64")
QUANTIZED = ("int32", "uint32", "int8", "uint8", *FOUR_BIT_TYPES)


class Limits(NamedTuple):
    """What one operand may be."""

    data_types: tuple[str, ...]
    min_rank: int = 0
    max_rank: int = MAX_RANK

    def as_dict(self) -> dict[str, Any]:
        return {
            "dataTypes": list(self.data_types),
            "rankRange": {"min": self.min_rank, "max": self.max_rank},
        }


def _each(names: str, value: Any) -> dict[str, Any]:
    return dict.fromkeys(names.split(), value)


def _single(data_types: tuple[str, ...], *ranks: int) -> dict[str, Limits]:
    return _each("input output", Limits(data_types, *ranks))


def _floats(**ranks: int) -> dict[str, Limits]:
    return {name: Limits(FLOATS, rank, rank) for name, rank in ranks.items()}


_ANY = Limits(STANDARD_TYPES)
_ANY_WITH_AXIS = Limits(STANDARD_TYPES, 1)
_FLOAT = Limits(FLOATS)
_BOOLEAN = Limits(("uint8",))
_SEQUENCE = _floats(
    input=3, weight=3, recurrentWeight=3, bias=2, recurrentBias=2, initialHiddenState=3
)
_CELL = _floats(input=2, weight=2, recurrentWeight=2, hiddenState=2, bias=1, recurrentBias=1)

OPERATIONS: dict[str, dict[str, Limits]] = {
    **_each("add sub mul div max min pow", _each("a b output", _ANY)),
    **_each(
        "equal notEqual greater greaterOrEqual lesser lesserOrEqual",
        {"a": _ANY, "b": _ANY, "output": _BOOLEAN},
    ),
    **_each("logicalAnd logicalOr logicalXor", _each("a b output", _BOOLEAN)),
    "logicalNot": _each("a output", _BOOLEAN),
    **_each("isNaN isInfinite", {"a": _FLOAT, "output": _BOOLEAN}),
    "where": {"condition": _BOOLEAN, **_each("trueValue falseValue output", _ANY)},
    **_each("abs neg sign relu", _single(SIGNED)),
    **_each("ceil cos erf exp floor log reciprocal roundEven sin sqrt tan", _single(FLOATS)),
    **_each("elu gelu hardSigmoid hardSwish leakyRelu linear", _single(FLOATS)),
    **_each("sigmoid softplus softsign tanh", _single(FLOATS)),
    "softmax": _single(FLOATS, 1),
    "prelu": _each("input slope output", Limits(SIGNED)),
    **_each("cast clamp identity", _single(STANDARD_TYPES)),
    **_each("expand pad reshape reverse slice tile transpose", _single(STANDARD_TYPES)),
    "triangular": _single(STANDARD_TYPES, 2),
    "concat": _each("inputs output", _ANY_WITH_AXIS),
    "split": _each("input outputs", _ANY_WITH_AXIS),
    "gather": {"input": _ANY_WITH_AXIS, "indices": Limits(INDEXES), "output": _ANY},
    "gatherElements": {**_single(STANDARD_TYPES, 1), "indices": Limits(INDEXES, 1)},
    "gatherND": {"input": _ANY_WITH_AXIS, "indices": Limits(INDEXES, 1), "output": _ANY},
    "scatterElements": {
        **_each("input updates output", _ANY_WITH_AXIS),
        "indices": Limits(INDEXES, 1),
    },
    "scatterND": {**_single(STANDARD_TYPES, 1), "indices": Limits(INDEXES, 1), "updates": _ANY},
    **_each("argMin argMax", {"input": _ANY_WITH_AXIS, "output": Limits(("int32", "int64"))}),
    "cumulativeSum": _single(SUMMABLE, 1),
    **_each("reduceL1 reduceProduct reduceSum reduceSumSquare", _single(SUMMABLE)),
    **_each("reduceL2 reduceLogSum reduceLogSumExp reduceMean", _single(FLOATS)),
    **_each("reduceMax reduceMin", _single(STANDARD_TYPES)),
    **_each("conv2d convTranspose2d", _floats(input=4, filter=4, bias=1, output=4)),
    **_each("averagePool2d l2Pool2d", _single(FLOATS, 4, 4)),
    "maxPool2d": _single(STANDARD_TYPES, 4, 4),
    "resample2d": _single((*FLOATS, "int8", "uint8"), 4, 4),
    "matmul": _each("a b output", Limits(FLOATS, 2)),
    "gemm": {**_floats(a=2, b=2, output=2), "c": Limits(FLOATS, 0, 2)},
    "batchNormalization": {**_single(FLOATS, 1), **_floats(mean=1, variance=1, scale=1, bias=1)},
    "instanceNormalization": _floats(input=4, scale=1, bias=1, output=4),
    "layerNormalization": _each("input scale bias output", _FLOAT),
    "quantizeLinear": _each("input scale", _FLOAT) | _each("zeroPoint output", Limits(QUANTIZED)),
    "dequantizeLinear": _each("input zeroPoint", Limits(QUANTIZED)) | _each("scale output", _FLOAT),
    "gru": _SEQUENCE | _floats(output0=3, output1=4),
    "gruCell": _CELL | _floats(output=2),
    "lstm": _SEQUENCE
    | _floats(peepholeWeight=2, initialCellState=3, output0=3, output1=3, output2=4),
    "lstmCell": _CELL | _floats(cellState=2, peepholeWeight=1, output0=2, output1=2),
}


def support_limits() -> dict[str, Any]:
    """The specification's `MLOpSupportLimits`, with pywebnn's two further operations."""
    operations = OPERATIONS | _each("squeeze unsqueeze", OPERATIONS["reshape"])
    return {
        "preferredInputLayout": "nhwc",
        "maxTensorByteLength": MAX_BYTES,
        **{role: Limits(DATA_TYPES).as_dict() for role in ("input", "constant", "output")},
        **{
            op: {name: limits.as_dict() for name, limits in operands.items()}
            for op, operands in operations.items()
        },
    }
