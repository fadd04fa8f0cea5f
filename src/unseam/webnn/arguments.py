"""Checks of arguments. Each returns the value in its one form, or raises with the cause."""

from __future__ import annotations

import itertools
import math
import numbers
from collections.abc import Sequence

import numpy as np

from unseam.ir import Shape
from unseam.webnn.data import cast_number, integer, integers
from unseam.webnn.errors import ValidationError
from unseam.webnn.nodes import Value


def require(condition: bool, cause: str) -> None:
    if not condition:
        raise ValidationError(cause)


def require_shape(name: str, value: Value, shape: Sequence[int]) -> None:
    if value.shape != tuple(shape):
        raise ValidationError(f"{name} must have shape {list(shape)}, not {list(value.shape)}")


def choice(name: str, given: object, *allowed: str) -> str:
    """A member of an enumeration. The first is the default."""
    if given is None:
        return allowed[0]
    if not isinstance(given, str) or given not in allowed:
        raise ValidationError(f"Invalid {name} {given!r}: use {either(allowed)}")
    return given


def flag(name: str, given: object) -> bool:
    is_flag = isinstance(given, int | np.bool_ | np.integer) and given in (0, 1)
    require(is_flag, f"{name} must be True or False, not {given!r}")
    return bool(given)


def number(name: str, given: object) -> float:
    """A real number. An integer stays one, so that all 64 bits of it survive."""
    if isinstance(given, np.ndarray) and given.ndim == 0:
        given = given.item()
    if isinstance(given, numbers.Integral):
        return int(given)
    if not isinstance(given, numbers.Real):
        raise ValidationError(f"{name} must be a number, not {given!r}")
    return float(given)


def number_like(name: str, given: object, like: Value) -> float:
    return cast_number(number(name, given), like.data_type)


def finite(name: str, given: object) -> float:
    value = number(name, given)
    require(math.isfinite(cast_number(value, "float32")), f"{name} must be finite, not {value}")
    return float(value)


def sizes_of(
    name: str, given: object, length: int, *, least: int = 0, default: Shape | None = None
) -> Shape:
    """Exactly `length` integers."""
    if given is None and default is not None:
        return default
    values = integers(given, name, least)
    require(len(values) == length, f"{name} must have length {length}, not {len(values)}")
    return values


def axis_of(value: Value, given: object) -> int:
    axis, rank = integer(given, "axis"), len(value.shape)
    require(axis < rank, f"Axis {axis} out of bounds for rank {rank}")
    return axis


def axes_of(value: Value, given: object, default: Sequence[int], name: str = "axes") -> Shape:
    """Distinct axes of `value`."""
    if given is None:
        return tuple(default)
    axes = tuple(axis_of(value, axis) for axis in integers(given, name))
    require(len(set(axes)) == len(axes), f"Duplicate axis in {name} {list(axes)}")
    return axes


def broadcast(*shapes: Shape) -> Shape:
    """The shape that all of `shapes` stretch to."""
    result = []
    for sizes in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        if len(set(sizes) - {1}) > 1:
            listed = " and ".join(str(list(shape)) for shape in shapes)
            raise ValidationError(f"Incompatible shapes: {listed} do not broadcast")
        result.append(max(sizes))
    return tuple(reversed(result))


def require_stretches(name: str, value: Value, shape: Shape) -> None:
    pairs = zip(reversed(value.shape), reversed(shape), strict=False)
    fits = len(value.shape) <= len(shape) and all(size in (1, wanted) for size, wanted in pairs)
    require(fits, f"{name} of shape {list(value.shape)} does not broadcast to {list(shape)}")


def either(words: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
