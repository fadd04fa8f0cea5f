"""Ops that make a tensor from a shape, a seed or stored weights, or that describe one."""

from conformance.cases.sketch import ANY_TYPE, F16, F32, I32, I64, Element, Sketch, Value, generates


def _sometimes_used(s: Sketch, y: Value) -> None:
    if y.element in (F32, I32) and s.chance(0.6):
        s.op(s.input(y.element, y.shape), y, op_type="ADD")


@generates("FILL", weight=3)
def fill(s: Sketch) -> None:
    shape = s.setting(s.shape(1), "i32 i64", 0.8)
    _sometimes_used(s, s.op(shape, s.operand(s.element("f32 f16 i32 i64 bool"), (), constant=0.6)))


@generates("RANGE", weight=2)
def range_(s: Sketch) -> None:
    kind, start, step, count = s.element("i32 f32 i64").name, s.size(), s.pick(1, 2, -1), s.size()
    ends = [s.setting(value, kind, 0.8) for value in (start, start + step * count, step)]
    _sometimes_used(s, s.op(*ends, shape=[count]))


@generates("SHAPE", weight=2)
def shape_of(s: Sketch) -> None:
    x, out = s.data(ANY_TYPE, 1), s.pick(I32, I32, I64)
    shape = s.op(x, element=out, out_type=out)
    if out == I32 and s.chance(0.5):
        s.op(s.input(F32, x.shape), shape, op_type="RESHAPE", shape=x.shape)


@generates("RANK")
def rank_of(s: Sketch) -> None:
    _sometimes_used(s, s.op(s.data(ANY_TYPE), element=I32))


@generates("BROADCAST_ARGS")
def broadcast_args(s: Sketch) -> None:
    shape, kind = s.shape(1), s.pick("i32", "i64")
    shapes = [s.setting(each, kind, 0.5) for each in (shape, s.broadcastable(shape) or (1,))]
    s.op(*shapes, shape=[len(shape)])


@generates("RANDOM_STANDARD_NORMAL RANDOM_UNIFORM")
def random_values(s: Sketch) -> None:
    shape = s.shape(1, 5)
    y = s.op(s.setting(shape), element=F32, shape=shape, seed=s.size(), seed2=s.size())
    _sometimes_used(s, y)


@generates("MULTINOMIAL")
def multinomial(s: Sketch) -> None:
    logits, count = s.data("f32", 2, 2), s.size()
    result = s.pick(I32, I64), (logits.shape[0], count)
    s.declared_op([logits, s.setting(count)], [result], seed=s.size(), seed2=s.size())


@generates("DENSIFY", weight=4)
def densify(s: Sketch) -> None:
    element, units, depth = s.pick(F32, F32, F16, Element("i8", (0.008,))), s.size(), s.size()
    reader = s.pick("CONV_2D", "CONV_2D", "FULLY_CONNECTED", "ADD")
    shape = (units, 1, 1, depth) if reader == "CONV_2D" else (units, depth)
    weights = s.op(Value(f"sparse({element.text(shape)})", element, shape))
    if element != F32:
        weights = s.op(weights, op_type="DEQUANTIZE", element=F32)
    if reader == "ADD":
        s.op(s.input(F32, shape), weights, op_type=reader)
    elif reader == "CONV_2D":
        x = s.input(F32, (1, s.size(), s.size(), depth))
        s.op(x, weights, s.constant(F32, [units]), op_type=reader, stride_h=1, stride_w=1)
    else:
        s.op(s.input(F32, (s.batch(), depth)), weights, s.constant(F32, [units]), op_type=reader)
