"""The builtin ops as a whole: their names, their families and their options."""

import importlib
import pkgutil
from functools import cache
from typing import Any

from unseam.ir import ops
from unseam.ir.declaration import DECLARED
from unseam.ir.dtypes import DType
from unseam.ir.schema import ENUM_NAMES, ENUMS, FIELDS


def names(words: str) -> frozenset[str]:
    """A set of builtin op types from their names. A misspelt one fails at import."""
    found = frozenset(words.split())
    if unknown := found - ENUMS["BuiltinOperator"].keys():
        raise ValueError(f"not builtin ops: {sorted(unknown)}")
    return found


BUILTINS = frozenset(ENUMS["BuiltinOperator"])

for _module in pkgutil.iter_modules(ops.__path__, f"{ops.__name__}."):
    importlib.import_module(_module.name)


def _family(name: str) -> frozenset[str]:
    return frozenset(op_type for op_type, each in DECLARED.items() if name in each.families)


UNARY = _family("UNARY")
BINARY = _family("BINARY")
ARITHMETIC = _family("ARITHMETIC")  # the four that can have a fused activation
COMPARISONS = _family("COMPARISONS")
CONVERSIONS = _family("CONVERSIONS")
SELECTS = _family("SELECTS")
ELEMENTWISE = UNARY | BINARY | CONVERSIONS | {"SELECT_V2"}
REDUCTIONS = _family("REDUCTIONS")
ARG_EXTREMES = _family("ARG_EXTREMES")
POOLS = _family("POOLS")
PRODUCTS = _family("PRODUCTS")
LAYERS = _family("LAYERS")  # products with a bias, but for those in three dimensions
CONVOLUTIONS = _family("CONVOLUTIONS")  # in two dimensions
RECURRENT = _family("RECURRENT")
RANDOM = _family("RANDOM")
RESHAPES = _family("RESHAPES")
SLICES = _family("SLICES")
SPLITS = _family("SPLITS")
JOINS = _family("JOINS")
PADS = _family("PADS")
RESIZES = _family("RESIZES")
SELECTIONS = _family("SELECTIONS")
"""Ops that never round: but for its sign, each element of a result is an operand's, or a bound."""

_OPTION_ENUMS = {
    "padding": "Padding",
    "fused_activation_function": "ActivationFunctionType",
    "weights_format": "FullyConnectedOptionsWeightsFormat",
    "kernel_type": "LSTMKernelType",
    "mode": "MirrorPadMode",
    "combiner": "CombinerType",
    "type": "LSHProjectionType",
}
_TYPE_OPTIONS = {"in_data_type", "out_data_type", "output_type", "out_type", "idx_out_type"}
_TYPE_OPTIONS |= {"quantized_bias_type", "key_dtype", "value_dtype"}


@cache
def subgraph_options(table: str | None) -> list[str]:
    """The options of a table that refer to subgraphs."""
    return [name for name in default_options(table) if "subgraph" in name or "computations" in name]


def option_from_file(name: str, value: Any) -> Any:
    """Enums are held by name ("SAME", "RELU") and element types as `DType`."""
    if type(value) is not int:
        return value
    if name in _OPTION_ENUMS:
        return ENUM_NAMES[_OPTION_ENUMS[name]].get(value, value)
    return DType(value) if name in _TYPE_OPTIONS and value in ENUM_NAMES["TensorType"] else value


def option_to_file(name: str, value: Any) -> Any:
    if name in _OPTION_ENUMS and isinstance(value, str):
        return ENUMS[_OPTION_ENUMS[name]][value]
    return value


@cache
def default_options(table: str | None) -> dict[str, Any]:
    """Every option of a table at its default. Shared: copy it before changing it."""
    fields = FIELDS[table] if table else ()
    return {field.name: option_from_file(field.name, field.default) for field in fields}
