"""How to declare the builtin form of a well-known custom op."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from unseam.ir import Builder, DType, Op, Tensor
from unseam.ir.custom_options import named_options
from unseam.ir.shapes import is_sized
from unseam.rewrites.any_batch import DYNAMIC
from unseam.rewrites.flex.assembly import assemble
from unseam.rewrites.rewrite import (
    Context,
    Exactness,
    Example,
    NotApplicable,
    OpFunction,
    Rewrite,
    require,
    rewrite,
)


def custom_rewrite(
    name: str,
    exactness: Exactness,
    *,
    on: str,
    clears: str = "",
    examples: Sequence[Example],
    together: Callable[[Op], Sequence[Op]] | None = None,
    settings: int = 0,
) -> Callable[[OpFunction], Rewrite]:
    """For the custom ops named in `on`, on inputs of static shape.

    They must be float32, but for the last `settings` of them.
    """

    def declare(lower: OpFunction) -> Rewrite:
        @functools.wraps(lower)
        def function(op: Op, b: Builder, context: Context) -> list[Tensor]:
            require_static(op)
            data = op.inputs[: len(op.inputs) - settings] + op.outputs
            require(all(t.dtype is DType.FLOAT32 for t in data), "its data is not float32")
            draft = Builder()
            returned = lower(op, draft, context)
            results = [returned] if isinstance(returned, Tensor) else returned
            return assemble(op, draft, results, b, context)

        return rewrite(
            name, exactness, on="CUSTOM", clears=f"CUSTOM {clears}", examples=examples,
            dynamic=True, together=together, custom_ops=frozenset(on.split()),
        )(function)  # fmt: skip

    return declare


def require_static(op: Op) -> None:
    require(all(map(is_sized, op.inputs)), DYNAMIC)


def option(op: Op, name: str, default: Any = None) -> Any:
    """One entry of the op's FlexBuffer map."""
    try:
        value = named_options(op).get(name, default)
    except ValueError as error:
        raise NotApplicable(str(error)) from None
    require(value is not None, f"it lacks the option {name}")
    return value


def number(op: Op, name: str, default: float | None = None) -> float:
    value = option(op, name, default)
    require(isinstance(value, int | float) and abs(value) < 2**31, f"its {name} is malformed")
    return float(value)


def count(op: Op, name: str, default: int | None = None) -> int:
    value = int(number(op, name, default))
    require(value > 0, f"its {name} is malformed")
    return value
