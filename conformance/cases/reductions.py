"""Ops that combine the elements along some axes."""

from conformance.cases.sketch import I32, I64, Sketch, generates

_KINDS = {
    "MEAN": "f32 qi8 qu8 qi16 i32 i64",
    "REDUCE_ALL": "bool",
    "REDUCE_ANY": "bool",
    "REDUCE_PROD": "f32 qi8 qi16 i32 i64",
}


@generates("MEAN", weight=10)
@generates("REDUCE_MAX SUM", weight=6)
@generates("REDUCE_ALL REDUCE_ANY REDUCE_MIN REDUCE_PROD", weight=2)
def reduction(s: Sketch) -> None:
    product = s.op_type == "REDUCE_PROD"
    element = s.element(_KINDS.get(s.op_type, _KINDS["MEAN"]))
    x = s.operand(element, s.shape(1), (0.7, 1.3) if product and element.scales else None)
    rank = len(x.shape)
    axes = s.rng.sample(range(rank), min(rank, s.pick(1, 1, 1, 2, 2, 3, 6)))
    if rank == 4 and s.chance(0.3):
        axes = [1, 2]
    axes = [s.signed(axis, rank) for axis in (sorted(axes) if s.chance(0.8) else axes)]
    if s.chance(0.04):
        axes = s.pick([], axes + axes[:1])
    if s.op_type in ("MEAN", "REDUCE_PROD", "SUM") and s.chance(0.7):
        element = s.rescaled(element, (-12, 12) if s.op_type == "SUM" else (-2, 2))
    given = s.setting(axes[0] if len(axes) == 1 and s.chance(0.3) else axes)
    s.op(x, given, element=element, keep_dims=s.chance(0.5))


@generates("ARG_MAX ARG_MIN", weight=3)
def arg_extreme(s: Sketch) -> None:
    x, out = s.data("f32 qi8 qu8 i32 bool", 1), s.pick(I32, I32, I64)
    axis = s.axis(len(x.shape))
    s.op(x, s.setting(s.pick(axis, [axis]), "i32 i64"), element=out, output_type=out)


@generates("CUMSUM", weight=3)
def cumsum(s: Sketch) -> None:
    x = s.data("f32 f32 i32 i64", 1)
    s.op(x, s.setting(s.axis(len(x.shape))), exclusive=s.chance(0.3), reverse=s.chance(0.3))


@generates("SOFTMAX", weight=6)
def softmax(s: Sketch) -> None:
    x = s.data("f32 f16 qi8 qu8 qi16", 1)
    out = x.element.with_scale(2**-15 if x.element.name == "i16" else 2**-8, -128)
    s.op(x, element=out, beta=s.pick(1.0, 1.0, 1.0, 1.0, 0.5, 2.0))


@generates("LOG_SOFTMAX", weight=2)
def log_softmax(s: Sketch) -> None:
    x = s.data("f32 qi8 qu8", 1)
    s.op(x, element=x.element.with_scale(2**-4, 127))


@generates("L2_NORMALIZATION", weight=2)
def l2_normalization(s: Sketch) -> None:
    x = s.data("f32 qi8 qu8", 1, 4)
    s.op(x, element=x.element.with_scale(2**-7))


@generates("TOPK_V2", weight=2)
def top_k(s: Sketch) -> None:
    x = s.data("f32 qi8 qu8 i32 i64", 1)
    k = s.between(1, x.shape[-1])
    shape = *x.shape[:-1], k
    s.declared_op([x, s.setting(k)], [(x.element, shape), (I32, shape)])
