"""Fused recurrent layers, whose state is in variable tensors."""

from typing import Any

from conformance.cases.sketch import F32, Element, Sketch, Source, Value, generates, joined

_INT8_WEIGHTS = Element("i8", (0.006,))
_INT8_STATE = Element("i8", (2**-7,))
_INT16_CELL = Element("i16", (2**-11,))


def _state(shape: tuple[int, ...], element: Element = F32) -> Value:
    return Value(f"var({element.text(shape)})", element, shape)


class _Layer:
    """The sizes, types and options that every kind of recurrent layer has."""

    def __init__(self, s: Sketch, element: Element = F32) -> None:
        self.s = s
        self.batch, self.depth, self.units = s.batch(), s.size(), s.size()
        self.weights = _INT8_WEIGHTS if element.scales or s.chance(0.25) else F32
        self.options: dict[str, Any] = {
            "fused_activation_function": s.pick("TANH", "TANH", "TANH", "RELU"),
            "asymmetric_quantize_inputs": element != self.weights != F32 and s.chance(0.5),
        }
        self.leading: tuple[int, ...] = (self.batch,)
        if "SEQUENCE" in s.op_type:
            steps = s.between(1, 4)
            self.options["time_major"] = major = s.chance(0.4)
            self.leading = (steps, self.batch) if major else (self.batch, steps)
        self.x = s.input(element, (*self.leading, self.depth))

    def matrix(self, rows: int, columns: int) -> Value:
        return self.s.constant(self.weights, (rows, columns))

    def finish(self, operands: list[Value | None], width: int, out: Element = F32) -> None:
        widths = [width]
        if "BIDIRECTIONAL" in self.s.op_type:
            self.options["merge_outputs"] = merged = self.s.chance(0.5)
            widths = [2 * width] if merged else [width, width]
        results = [(out, (*self.leading, each)) for each in widths]
        self.s.declared_op([self.x, *operands], results, **self.options)


@generates("BIDIRECTIONAL_SEQUENCE_RNN RNN UNIDIRECTIONAL_SEQUENCE_RNN")
def rnn(s: Sketch) -> None:
    layer = _Layer(s)
    units = layer.units
    cell: list[Value | None] = [layer.matrix(units, layer.depth), layer.matrix(units, units)]
    cell += [s.constant(F32, [units]), _state((layer.batch, units))]
    layer.finish([*cell, *cell, None, None, None] if "BI" in s.op_type else cell, units)


@generates("SVDF")
def svdf(s: Sketch) -> None:
    layer, rank, memory = _Layer(s), s.between(1, 2), s.size()
    filters = layer.units * rank
    layer.options |= {"rank": rank, "fused_activation_function": s.pick("NONE", "RELU")}
    weights = layer.matrix(filters, layer.depth), layer.matrix(filters, memory)
    bias = s.constant(F32, [layer.units]) if s.chance(0.7) else None
    layer.finish([*weights, bias, _state((layer.batch, memory * filters))], layer.units)


def _basic_lstm(s: Sketch) -> None:
    batch, depth, units = s.batch(), s.size(), s.size()
    x, output, cell = (s.input(F32, (batch, size)) for size in (depth, units, units))
    weights = s.constant(F32, (4 * units, depth + units)), s.constant(F32, [4 * units])
    results = [(F32, (batch, size)) for size in (units, units, depth + units, 4 * units)]
    operands = x, output, *weights, cell
    outputs = s.declared_op(
        operands, results, kernel_type="BASIC", fused_activation_function="TANH"
    )
    s.returns(*outputs[:2])


@generates("LSTM UNIDIRECTIONAL_SEQUENCE_LSTM", weight=3)
@generates("BIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(s: Sketch) -> None:
    if s.op_type == "LSTM" and s.chance(0.25):
        _basic_lstm(s)
        return
    both_ways = "BIDIRECTIONAL" in s.op_type
    whole = not both_ways and s.chance(0.15)
    layer = _Layer(s, _INT8_STATE if whole else F32)
    coupled, peeps, projects, normalises = (not whole and s.chance(0.2) for _ in range(4))
    units, width = layer.units, s.size() if projects else layer.units
    bias = Element("i32", (_INT8_STATE.scales[0] * _INT8_WEIGHTS.scales[0],)) if whole else F32

    def gates(element: Element, *shape: int, count: int = 4) -> list[Value | None]:
        """The input gate comes first, and a coupled layer does without it."""
        return [None if coupled and not n else s.constant(element, shape) for n in range(count)]

    cell = gates(layer.weights, units, layer.depth) + gates(layer.weights, units, width)
    cell += gates(layer.weights, units, count=3) if peeps else [None] * 3
    cell += gates(bias, units)
    cell += [layer.matrix(width, units), s.constant(F32, [width])] if projects else [None] * 2
    state = [
        _state((layer.batch, width), layer.x.element),
        _state((layer.batch, units), _INT16_CELL if whole else F32),
    ]
    layer.options |= {"cell_clip": s.pick(0.0, 10.0, 0.5), "proj_clip": 0.5 * s.chance(0.2)}
    if whole:
        inner = [*[F32.text([0])] * 4, _INT8_STATE.text([0])]
        layer.options["intermediates"] = Source(f"[{joined(inner)}]")
    if both_ways:
        layer.finish([*cell, *cell, *state, *state, *[None] * 9], width)
    else:
        norms = gates(F32, units) if normalises else [None] * 4
        layer.finish([*cell, *state, *norms], width, layer.x.element)
