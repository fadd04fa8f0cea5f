"""GRU and LSTM. A cell is a sequence of one step in one direction."""

from unseam.webnn.nodes import Node, Value
from unseam.webnn.onnx.messages import Attribute
from unseam.webnn.onnx.writer import Operand, Writer, translates

_DIRECTIONS = {"forward": "forward", "backward": "reverse", "both": "bidirectional"}


@translates("gru", "lstm")
def sequence(w: Writer, node: Node) -> list[str]:
    names = ("initial_hidden_state", "initial_cell_state")
    states = [node.options[name] for name in names if name in node.options]
    every_step, *last = _recur(w, node, states)
    return [*last, every_step] if node.options["return_sequence"] else last


@translates("gruCell", "lstmCell")
def cell(w: Writer, node: Node) -> list[str]:
    _, *last = _recur(w, node, list(node.inputs[3:]))
    return [w.reshape(state, node.outputs[0].shape) for state in last]


def _recur(w: Writer, node: Node, states: list[Value | None]) -> list[str]:
    (x, weight, recurrent_weight), options = node.inputs[:3], node.options
    is_gru, is_cell = node.op.startswith("gru"), node.op.endswith("Cell")
    size, direction = options["hidden_size"], options.get("direction", "forward")
    directions = 2 if direction == "both" else 1
    gates = map(options["layout"].index, "zrn" if is_gru else "iofg")
    rows = [gate * size + row for gate in gates for row in range(size)]

    def lifted(value: Value | None) -> Operand:
        return w.reshape(value, (1, *value.shape)) if value and is_cell else value

    def by_gate(value: Value | None) -> Operand:
        if value is None:
            return w.constant([[0] * len(rows)] * directions, x.data_type)
        if rows == sorted(rows):
            return lifted(value)
        return w.op("Gather", lifted(value), w.constant(rows), axis=1)

    bias = w.op("Concat", by_gate(options["bias"]), by_gate(options["recurrent_bias"]), axis=1)
    inputs = [
        lifted(x),
        by_gate(weight),
        by_gate(recurrent_weight),
        bias,
        None,
        *map(lifted, states),
    ]
    attributes: dict[str, Attribute] = {
        "hidden_size": size,
        "direction": _DIRECTIONS[direction],
        "activations": [name.title() for name in options["activations"]] * directions,
    }
    if is_gru:
        return w.multi("GRU", 2, *inputs, linear_before_reset=options["reset_after"], **attributes)
    return w.multi("LSTM", 3, *inputs, lifted(options["peephole_weight"]), **attributes)
