"""Decompositions: how a user or a plug-in gives the builtin form of a custom op.

`decomposition`, `DecompositionBuilder.op` and the properties of `Value` are public. They hide the
IR, so that it can change.
"""

import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias, TypeVar

import numpy as np

from unseam.ir import Array, Builder, DType, Tensor, opset
from unseam.ir.declaration import DECLARED
from unseam.ir.values import real_value
from unseam.rewrites.rewrite import NotApplicable, require

ENTRY_POINT_GROUP = "unseam.decompositions"


class Value:
    """A tensor in a decomposition: an input of the custom op, or a result of `op`."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def __repr__(self) -> str:
        return f"<Value {self.dtype}{list(self.shape)}>"

    @property
    def shape(self) -> tuple[int, ...]:
        return self._tensor.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._tensor.dtype.numpy

    @property
    def constant(self) -> Array | None:
        """The elements, if the file stores them. None if they are computed at run time."""
        return real_value(self._tensor)


class DecompositionBuilder:
    """Collects the ops of a decomposition."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder

    def op(self, name: str, /, *operands: Any, **options: Any) -> Any:
        """Add the builtin op `name`. Returns its `Value`, or a tuple of them if it has several.

        Names, the order of operands and the options are those of LiteRT's schema, as in
        `op("AVERAGE_POOL_2D", x, filter_height=2, filter_width=2, padding="VALID")`. An element
        type is given as a NumPy type.

        An operand is a `Value`, a constant, or None where it is left out. A NumPy array keeps its
        type, except that float64 becomes float32. Python numbers and lists become int32, float32 or
        bool; in arithmetic beside a float `Value`, they take its type.
        """
        if name not in opset.BUILTINS or name == "CUSTOM":
            raise ValueError(f"{name!r} is not a builtin op")
        floats = [x._tensor.dtype for x in operands if isinstance(x, Value) and x.dtype.kind == "f"]
        dtype = floats[0] if floats and name in opset.ELEMENTWISE else None
        inputs = [self._operand(operand, dtype) for operand in operands]
        given = {key: _option(name, key, value) for key, value in options.items()}
        results = self._builder.multi(name, *inputs, **given)
        return Value(results[0]) if len(results) == 1 else tuple(map(Value, results))

    def _operand(self, operand: Any, dtype: DType | None) -> Tensor | None:
        if operand is None or isinstance(operand, Value):
            return tensor_of(operand) if operand else None
        if isinstance(operand, np.ndarray | np.generic):
            dtype = DType.FLOAT32 if operand.dtype == np.float64 else None
        return self._builder.constant(operand, dtype)


def _option(op_type: str, name: str, value: Any) -> Any:
    """As the kind of value that the file holds, so that a slip shows here and not on writing."""
    defaults = opset.default_options(DECLARED[op_type].options_table)
    if name not in defaults:
        raise ValueError(f"{op_type} has no option {name}")
    try:
        match defaults[name]:
            case DType():
                return DType.of(np.empty(0, value))
            case str():
                opset.option_to_file(name, str(value))
                return value
            case bool() | float():
                return type(defaults[name])(value)
            case int():
                return int(np.int32(operator.index(value)))
        return tuple(int(np.int32(operator.index(item))) for item in value)
    except (KeyError, OverflowError, TypeError, ValueError):
        raise ValueError(f"the option {name} of {op_type} cannot be {value!r}") from None


Decomposition: TypeAlias = Callable[
    [DecompositionBuilder, list[Value], Any], Value | Sequence[Value]
]
D = TypeVar("D", bound=Decomposition)

_REGISTERED: dict[str, Decomposition] = {}
SHIPPED: dict[str, Decomposition] = {}
"""Our own, which give way to any other."""


def decomposition(name: str) -> Callable[[D], D]:
    """Register a function that gives the builtin form of the custom op `name`.

        @unseam.decomposition("ScaledTanh")
        def scaled_tanh(b, inputs, options):
            return b.op("MUL", b.op("TANH", inputs[0]), options["scale"])

    `fix` calls it where a target refuses the op, and shapes are static. It returns a `Value` for
    each output. `options` is the op's FlexBuffer map, or a Select TF op's attributes, as a dict; or
    the raw bytes if they are neither. Quantised operands are seen as float32. If the function
    raises, the op stays and the report says why. A later registration replaces an earlier one.

    A package can offer the same function as an entry point in the group `unseam.decompositions`,
    named after the op. It is imported only when a model holds that op.
    """
    if not isinstance(name, str):
        raise TypeError('decomposition takes the name of a custom op: @decomposition("MyOp")')

    def register(function: D) -> D:
        _REGISTERED[name] = function
        return function

    return register


class DecomposedOps:
    """The names that have a decomposition. Asking imports no plug-in."""

    def __contains__(self, name: object) -> bool:
        return name in _REGISTERED or name in SHIPPED or name in _plug_ins()


def find_decomposition(name: str) -> Decomposition:
    if name in _REGISTERED:
        return _REGISTERED[name]
    if not (offers := _plug_ins().get(name)):
        return SHIPPED[name]
    places = " and ".join(sorted(offers))
    require(len(offers) == 1, f"several plug-ins decompose it: {places}")
    try:
        function: Decomposition = offers[places].load()
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}"
        raise NotApplicable(f"its plug-in {places} does not load ({cause})") from error
    require(callable(function), f"its plug-in {places} is not a function")
    return function


@cache
def _plug_ins() -> dict[str, dict[str, Any]]:
    """Entry points, by the op's name and then by what they refer to."""
    from importlib.metadata import entry_points

    found: dict[str, dict[str, Any]] = {}
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        found.setdefault(entry.name, {})[entry.value] = entry
    return found


def tensor_of(value: Value) -> Tensor:
    return value._tensor
