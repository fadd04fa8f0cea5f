"""Ops that call subgraphs, and variables that outlive a call."""

from typing import Any

from conformance.cases.sketch import BOOL, F32, I32, Element, Sketch, Source, Value, generates


def _some_work(s: Sketch, x: Value) -> Value:
    """A few ops that keep the type and shape. Delegates take most of them."""
    for _ in range(s.between(1, 3)):
        match op_type := s.pick("ADD", "MUL", "TANH", "RELU", "ABS", "ATAN2", "ZEROS_LIKE"):
            case "ADD" | "MUL":
                x = s.op(x, s.constant(F32, x.shape[-1:]), op_type=op_type)
            case "ATAN2":
                x = s.op(x, s.constant(F32, x.shape), op_type=op_type)
            case "ZEROS_LIKE":
                x = s.op(x, s.op(x, op_type=op_type), op_type="SUB")
            case _:
                x = s.op(x, op_type=op_type)
    return x


def _maybe_work(s: Sketch, x: Value) -> Value:
    return _some_work(s, x) if s.chance(0.5) else x


def _start(s: Sketch) -> Value:
    return _maybe_work(s, s.input(F32, s.shape(1, 4)))


def _branch(s: Sketch, name: str, like: Value) -> Source:
    with s.subgraph(name, like) as (branch, (x,)):
        _some_work(s, x)
    return branch


@generates("IF", weight=3)
def if_(s: Sketch) -> None:
    x, condition = _start(s), s.operand(BOOL, s.pick((), (1,)), constant=0.15)
    branches = {f"{side}_subgraph_index": _branch(s, f"{side}_", x) for side in ("then", "else")}
    _maybe_work(s, s.declared_op([condition, x], [(F32, x.shape)], None, **branches)[0])


@generates("STABLEHLO_CASE")
def case(s: Sketch) -> None:
    x = _start(s)
    branches = [_branch(s, f"branch{number}", x) for number in range(s.between(1, 3))]
    index = s.input(I32, (), (0, len(branches) - 1))
    _maybe_work(s, s.declared_op([index, x], [(F32, x.shape)], branch_subgraph_indices=branches)[0])


@generates("WHILE", weight=3)
def while_(s: Sketch) -> None:
    x, first = _start(s), s.setting(0, constant=0.7)
    with s.subgraph("cond", first, x) as (cond, (i, _)):
        s.op(i, s.setting(s.between(1, 4), constant=1), op_type="LESS", element=BOOL)
    with s.subgraph("body", first, x) as (body, (i, state)):
        s.returns(s.op(i, s.setting(1, constant=1), op_type="ADD"), _some_work(s, state))
    results = [(I32, ()), (F32, x.shape)]
    _, y = s.declared_op([first, x], results, cond_subgraph_index=cond, body_subgraph_index=body)
    s.returns(_maybe_work(s, y))


def _normalised(s: Sketch, x: Value, centred: bool) -> Value:
    last = s.setting([len(x.shape) - 1], constant=1)
    if centred:
        x = s.op(x, s.op(x, last, op_type="MEAN", keep_dims=True), op_type="SUB")
    power = s.op(s.op(x, x, op_type="MUL"), last, op_type="MEAN", keep_dims=True)
    safe = s.op(power, s.setting(1e-3, "f32", 1), op_type="ADD")
    return s.op(x, s.op(safe, op_type="RSQRT"), op_type="MUL")


def _attention(s: Sketch, query: Value, key: Value, value: Value, mask: Value) -> None:
    swap = s.setting([0, 2, 1, 3], constant=1)
    q, k, v = (s.op(x, swap, op_type="TRANSPOSE") for x in (query, key, value))
    q = s.op(q, s.setting(q.shape[-1] ** -0.5, "f32", 1), op_type="MUL")
    scores = s.op(s.op(q, k, op_type="BATCH_MATMUL", adj_y=True), mask, op_type="ADD")
    mixed = s.op(s.op(scores, op_type="SOFTMAX"), v, op_type="BATCH_MATMUL")
    s.op(mixed, swap, op_type="TRANSPOSE")


@generates("STABLEHLO_COMPOSITE", weight=5)
def composite(s: Sketch) -> None:
    name = s.pick("odml.rms_norm", "odml.group_norm", "odml.scaled_dot_product_attention", "other")
    attributes: dict[str, Any] = {"epsilon": 1e-3}
    if name.endswith("attention"):
        queries, keys, heads, depth = s.size(), s.size(), s.between(1, 3), s.pick(4, 8)
        operands = [s.input(F32, (1, n, heads, depth)) for n in (queries, keys, keys)]
        operands.append(s.input(F32, (1, 1, queries, keys)))
        attributes = {"scale": depth**-0.5}
    else:
        operands = [_maybe_work(s, s.input(F32, (*s.shape(1, 3), s.pick(3, 4, 8))))]
        count = {"odml.rms_norm": 1, "odml.group_norm": 2}.get(name, 0)
        operands += [s.operand(F32, operands[0].shape[-1:], constant=0.85) for _ in range(count)]
    if name == "odml.group_norm":  # as a layer norm, which is how converters most often use it
        axes = {"TENSOR_DATA": [len(operands[0].shape) - 1]}
        attributes |= {"sub_type": 1, "channel_axis": -1, "_TENSOR_V1_reduction_axes": axes}
    with s.subgraph("decomposition", *operands) as (decomposition, (x, *others)):
        if name.endswith("attention"):
            _attention(s, x, *others)
        else:
            x = _normalised(s, x, len(others) == 2) if others else _some_work(s, x)
            for op_type, other in zip(("MUL", "ADD"), others, strict=False):
                x = s.op(x, other, op_type=op_type)
    (y,) = s.declared_op(
        operands,
        [(F32, operands[0].shape)],
        name=name,
        decomposition_subgraph_index=decomposition,
        composite_attributes=attributes,
    )
    _maybe_work(s, y)


@generates("ASSIGN_VARIABLE CALL_ONCE READ_VARIABLE VAR_HANDLE")
def variable(s: Sketch) -> None:
    x = s.input(s.element("f32 f32 qi8 i32"), s.shape(1, 4))

    def handle() -> Value:
        return s.declared_op([], [(Element("resource"), ())], "VAR_HANDLE", shared_name="state")[0]

    initialised = s.op_type == "CALL_ONCE" or s.chance(0.6)
    if initialised:
        with s.subgraph("start") as (start, _):
            s.declared_op([handle(), s.constant(x.element, x.shape)], [], "ASSIGN_VARIABLE")
        s.declared_op([], [], "CALL_ONCE", init_subgraph_index=start)
    state = handle()
    if not initialised:
        s.declared_op([state, x], [], "ASSIGN_VARIABLE")
    (old,) = s.declared_op([state], [(x.element, x.shape)], "READ_VARIABLE")
    new = s.op(old, x, op_type="ADD")
    if s.chance(0.7):
        s.declared_op([state, new], [], "ASSIGN_VARIABLE")
    s.returns(s.op(new, x, op_type="MUL") if s.chance(0.5) else new)
