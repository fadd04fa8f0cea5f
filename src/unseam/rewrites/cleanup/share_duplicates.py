from itertools import islice

from unseam.ir import ABSENT, Builder, Op, Tensor, same_quantization
from unseam.rewrites.editor import is_pure
from unseam.rewrites.rewrite import Context, Exactness, Example, need, require, rewrite

_SEARCH_LIMIT = 256  # readers of one tensor, which keeps the search linear on a wide graph
_COMPARISON_LIMIT = 16


@rewrite(
    "share-duplicates",
    Exactness.EXACT,
    on=None,
    order=25,
    examples=[Example("xnnpack", "x = f32[3, 4]; MUL(TANH(x), LOGISTIC(TANH(x)))")],
)
def share_duplicates(op: Op, b: Builder, context: Context) -> list[Tensor]:
    """Compute once what the graph computes twice.

    f(x) ... f(x)  ->  f(x)
    """
    x = next((t for t in op.inputs if not t.is_constant and t is not ABSENT), None)
    readers = need(x, "its operands are constant").consumers
    alike = (other for other in islice(readers, _SEARCH_LIMIT) if other.type == op.type)
    twins = (other for other in islice(alike, _COMPARISON_LIMIT) if _is_earlier_twin(other, op))
    twin = need(next(twins, None), "no earlier op does the same")
    require(is_pure(op), "it does more than compute")
    return list(twin.outputs)


def _is_earlier_twin(other: Op, op: Op) -> bool:
    return (
        other is not op
        and (other.label, other.options) == (op.label, op.options)
        and _custom_options(other) == _custom_options(op)
        and (len(other.inputs), len(other.outputs)) == (len(op.inputs), len(op.outputs))
        and all(map(_same_value, other.inputs, op.inputs))
        and all(map(_same_type, other.outputs, op.outputs))
        and other.position < op.position
    )


def _custom_options(op: Op) -> memoryview | None:
    return op.custom_options.data if op.custom_options else None


def _same_type(a: Tensor, b: Tensor) -> bool:
    alike = (a.dtype, a.shape) == (b.dtype, b.shape)
    return alike and same_quantization(a.quantization, b.quantization)


def _same_value(a: Tensor, b: Tensor) -> bool:
    if a is b:
        return True
    return a.value is not None and b.value is not None and _same_type(a, b) and a.data == b.data
