"""The StableHLO ops that have kernels, and the two builtins made to serve them."""

from conformance.cases.sketch import F32, I32, I64, Element, Sketch, Source, Value, generates
from unseam.ir.shapes import window_count

_KINDS = {"STABLEHLO_AND": "i32 i8 i16 bool", "STABLEHLO_SHIFT_LEFT": "i32 i8 i16"}


@generates("STABLEHLO_ADD STABLEHLO_AND STABLEHLO_MAXIMUM STABLEHLO_MINIMUM")
@generates("STABLEHLO_MULTIPLY STABLEHLO_SHIFT_LEFT")
def binary(s: Sketch) -> None:
    x = s.data(_KINDS.get(s.op_type, "f32 f16 i32 i64"), 1)
    span = (0, 3) if s.op_type == "STABLEHLO_SHIFT_LEFT" else None
    s.op(x, s.operand(x.element, x.shape, span, 0.3), shape=x.shape)


@generates("STABLEHLO_PAD")
def pad(s: Sketch) -> None:
    x = s.data("f32 i32", 1, 4)
    low, high, inner = ([s.pick(0, 0, 1, 2) for _ in x.shape] for _ in range(3))
    shape = [a + b + n + (n - 1) * i for a, b, i, n in zip(low, high, inner, x.shape, strict=True)]
    value = s.operand(x.element, (), constant=0.8)
    s.op(
        x, value, shape=shape, edge_padding_low=low, edge_padding_high=high, interior_padding=inner
    )


@generates("DILATE")
def dilate(s: Sketch) -> None:
    x = s.data("f32 i32", 1, 4)
    factors = [s.pick(1, 1, 2, 3) for _ in x.shape]
    shape = [(size - 1) * factor + 1 for size, factor in zip(x.shape, factors, strict=True)]
    s.op(x, s.setting(factors), s.operand(x.element, (), constant=0.8), shape=shape)


def _combiner(s: Sketch, element: Element, op_type: str) -> Source:
    scalar = Value("", element, ())
    with s.subgraph("combine", scalar, scalar) as (combine, pair):
        s.op(*pair, op_type=op_type, shape=())
    return combine


@generates("REDUCE_WINDOW STABLEHLO_REDUCE_WINDOW")
def reduce_window(s: Sketch) -> None:
    x = s.data("f32 i32", 1, 4)
    start, ones = s.setting(0, x.element.name), [1] * len(x.shape)
    window, strides = [s.between(1, min(n, 3)) for n in x.shape], [s.pick(1, 2) for _ in x.shape]
    shape = [window_count(*each, "VALID") for each in zip(x.shape, window, strides, strict=True)]
    if s.op_type == "REDUCE_WINDOW":
        settings = [s.setting(each, "i64", 1) for each in (window, strides, ones)]
        s.op(x, start, *settings, shape=shape, reduce_function=s.between(1, 4))
        return
    s.op(
        x,
        start,
        shape=shape,
        window_dimensions=window,
        window_strides=strides,
        base_dilations=ones,
        window_dilations=ones,
        padding=[0, 0] * len(x.shape),
        body_subgraph_index=_combiner(s, x.element, s.pick("STABLEHLO_ADD", "STABLEHLO_MAXIMUM")),
    )


def _rows(s: Sketch) -> tuple[Value, Value, tuple[int, ...]]:
    """A table, the numbers of some of its rows, and the shape of those rows together."""
    x, count = s.input(F32, s.shape(2, 4)), s.size()
    rows = s.operand(s.pick(I32, I64), (count, 1), (0, x.shape[0] - 1), 0.5)
    return x, rows, (count, *x.shape[1:])


@generates("STABLEHLO_GATHER")
def gather(s: Sketch) -> None:
    x, rows, shape = _rows(s)
    s.op(
        x,
        rows,
        shape=shape,
        offset_dims=list(range(1, len(shape))),
        collapsed_slice_dims=[0],
        start_index_map=[0],
        index_vector_dim=1,
        slice_sizes=[1, *shape[1:]],
    )


@generates("STABLEHLO_SCATTER")
def scatter(s: Sketch) -> None:
    x, rows, shape = _rows(s)
    s.op(
        x,
        rows,
        s.input(F32, shape),
        shape=x.shape,
        update_window_dims=list(range(1, len(shape))),
        inserted_window_dims=[0],
        scatter_dims_to_operand_dims=[0],
        index_vector_dim=1,
        update_computation_subgraph_index=_combiner(s, F32, "STABLEHLO_ADD"),
    )


@generates("STABLEHLO_RNG_BIT_GENERATOR")
def rng_bit_generator(s: Sketch) -> None:
    state, bits = s.input(Element("u64"), [2]), s.element("u32 i32 u64 i64")
    results = [(state.element, state.shape), (bits, s.shape(1, 4))]
    s.declared_op([state], results, algorithm=s.between(0, 2))
