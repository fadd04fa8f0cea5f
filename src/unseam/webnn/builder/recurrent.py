"""GRU and LSTM, over a sequence or for one step."""

from __future__ import annotations

from collections.abc import Sequence

from unseam.ir import Shape
from unseam.webnn.arguments import choice, flag, require
from unseam.webnn.builder.call import Call, Recorder
from unseam.webnn.data import integer, sequence
from unseam.webnn.nodes import Value
from unseam.webnn.operand import MLOperand

GRU_GATES, LSTM_GATES = 3, 4


class Recurrent(Recorder):
    """A step's input is [batch, input_size], and its states are [batch, hidden_size]. Weights are
    [gates * hidden_size, input_size], recurrent weights [gates * hidden_size, hidden_size], and
    biases [gates * hidden_size].

    Over a sequence, the input has a leading axis of steps, and all the rest one of directions: 2
    for "both", and 1 for "forward" (the default) or "backward". Activations are "relu", "sigmoid"
    or "tanh".
    """

    def gru(
        self,
        input: MLOperand,
        weight: MLOperand,
        recurrent_weight: MLOperand,
        steps: int,
        hidden_size: int,
        *,
        bias: MLOperand | None = None,
        recurrent_bias: MLOperand | None = None,
        initial_hidden_state: MLOperand | None = None,
        reset_after: bool = True,
        return_sequence: bool = False,
        direction: str | None = None,
        layout: str | None = None,
        activations: Sequence[str] | None = None,
        label: str = "",
    ) -> list[MLOperand]:
        """The last hidden state, and with `return_sequence` that of every step.

        `layout` orders the three gates: "zrn" (the default) or "rzn". `activations` are for the
        update and reset gates and for the new gate, by default sigmoid and tanh.
        """
        with self._call("gru", label) as call:
            direction = choice("direction", direction, "forward", "backward", "both")
            layer = _Layer(call, input, GRU_GATES, hidden_size, direction)
            return call.results(
                layer.inputs(weight, recurrent_weight),
                [layer.state, *layer.sequence(return_sequence)],
                steps=layer.steps(steps),
                hidden_size=layer.hidden_size,
                **layer.biases(bias, recurrent_bias),
                initial_hidden_state=layer.initial("initial_hidden_state", initial_hidden_state),
                reset_after=flag("reset_after", reset_after),
                return_sequence=bool(return_sequence),
                direction=direction,
                layout=choice("layout", layout, "zrn", "rzn"),
                activations=_activations(activations, "sigmoid", "tanh"),
            )

    def gru_cell(
        self,
        input: MLOperand,
        weight: MLOperand,
        recurrent_weight: MLOperand,
        hidden_state: MLOperand,
        hidden_size: int,
        *,
        bias: MLOperand | None = None,
        recurrent_bias: MLOperand | None = None,
        reset_after: bool = True,
        layout: str | None = None,
        activations: Sequence[str] | None = None,
        label: str = "",
    ) -> MLOperand:
        """The hidden state after one step of `gru`."""
        with self._call("gruCell", label) as call:
            layer = _Layer(call, input, GRU_GATES, hidden_size)
            return call.result(
                layer.inputs(weight, recurrent_weight, hidden_state=hidden_state),
                layer.state,
                hidden_size=layer.hidden_size,
                **layer.biases(bias, recurrent_bias),
                reset_after=flag("reset_after", reset_after),
                layout=choice("layout", layout, "zrn", "rzn"),
                activations=_activations(activations, "sigmoid", "tanh"),
            )

    def lstm(
        self,
        input: MLOperand,
        weight: MLOperand,
        recurrent_weight: MLOperand,
        steps: int,
        hidden_size: int,
        *,
        bias: MLOperand | None = None,
        recurrent_bias: MLOperand | None = None,
        peephole_weight: MLOperand | None = None,
        initial_hidden_state: MLOperand | None = None,
        initial_cell_state: MLOperand | None = None,
        return_sequence: bool = False,
        direction: str | None = None,
        layout: str | None = None,
        activations: Sequence[str] | None = None,
        label: str = "",
    ) -> list[MLOperand]:
        """The last hidden state and cell state, and with `return_sequence` every hidden state.

        `layout` orders the four gates: "iofg" (the default) or "ifgo". `peephole_weight` is for
        the input, output and forget gates. `activations` are for those three, for the cell gate
        and for the output, by default sigmoid, tanh and tanh.
        """
        with self._call("lstm", label) as call:
            direction = choice("direction", direction, "forward", "backward", "both")
            layer = _Layer(call, input, LSTM_GATES, hidden_size, direction)
            return call.results(
                layer.inputs(weight, recurrent_weight),
                [layer.state, layer.state, *layer.sequence(return_sequence)],
                steps=layer.steps(steps),
                hidden_size=layer.hidden_size,
                **layer.biases(bias, recurrent_bias),
                peephole_weight=layer.peephole(peephole_weight),
                initial_hidden_state=layer.initial("initial_hidden_state", initial_hidden_state),
                initial_cell_state=layer.initial("initial_cell_state", initial_cell_state),
                return_sequence=bool(return_sequence),
                direction=direction,
                layout=choice("layout", layout, "iofg", "ifgo"),
                activations=_activations(activations, "sigmoid", "tanh", "tanh"),
            )

    def lstm_cell(
        self,
        input: MLOperand,
        weight: MLOperand,
        recurrent_weight: MLOperand,
        hidden_state: MLOperand,
        cell_state: MLOperand,
        hidden_size: int,
        *,
        bias: MLOperand | None = None,
        recurrent_bias: MLOperand | None = None,
        peephole_weight: MLOperand | None = None,
        layout: str | None = None,
        activations: Sequence[str] | None = None,
        label: str = "",
    ) -> list[MLOperand]:
        """The hidden state and the cell state after one step of `lstm`."""
        with self._call("lstmCell", label) as call:
            layer = _Layer(call, input, LSTM_GATES, hidden_size)
            return call.results(
                layer.inputs(
                    weight, recurrent_weight, hidden_state=hidden_state, cell_state=cell_state
                ),
                [layer.state, layer.state],
                hidden_size=layer.hidden_size,
                **layer.biases(bias, recurrent_bias),
                peephole_weight=layer.peephole(peephole_weight),
                layout=choice("layout", layout, "iofg", "ifgo"),
                activations=_activations(activations, "sigmoid", "tanh", "tanh"),
            )


class _Layer:
    """Checks operands against the shapes that the input implies. A cell has no direction."""

    def __init__(
        self,
        call: Call,
        input: MLOperand,
        gates: int,
        hidden_size: int,
        direction: str | None = None,
    ) -> None:
        self._call = call
        self._x = call.operand("input", input)
        self.hidden_size = integer(hidden_size, "hidden_size", least=1)
        self._directions: Shape = () if direction is None else (2 if direction == "both" else 1,)
        self._rows = (*self._directions, gates * self.hidden_size)
        self.state = (*self._directions, self._x.shape[-2], self.hidden_size)

    def inputs(
        self, weight: MLOperand, recurrent_weight: MLOperand, **states: MLOperand
    ) -> list[Value]:
        x, operand = self._x, self._call.operand
        return [
            x,
            operand("weight", weight, x, (*self._rows, x.shape[-1])),
            operand("recurrent_weight", recurrent_weight, x, (*self._rows, self.hidden_size)),
            *(operand(name, state, x, self.state) for name, state in states.items()),
        ]

    def biases(
        self, bias: MLOperand | None, recurrent: MLOperand | None
    ) -> dict[str, Value | None]:
        given = {"bias": bias, "recurrent_bias": recurrent}
        return {
            name: self._call.optional(name, operand, self._x, self._rows)
            for name, operand in given.items()
        }

    def peephole(self, weight: MLOperand | None) -> Value | None:
        shape = (*self._directions, 3 * self.hidden_size)
        return self._call.optional("peephole_weight", weight, self._x, shape)

    def initial(self, name: str, state: MLOperand | None) -> Value | None:
        return self._call.optional(name, state, self._x, self.state)

    def steps(self, given: int) -> int:
        steps, length = integer(given, "steps", least=1), self._x.shape[0]
        require(steps == length, f"steps is {steps}, but the input's first axis has size {length}")
        return steps

    def sequence(self, wanted: bool) -> list[Shape]:
        return [(self._x.shape[0], *self.state)] if flag("return_sequence", wanted) else []


def _activations(given: Sequence[str] | None, *default: str) -> tuple[str, ...]:
    if given is None:
        return default
    names = sequence(given, "activations")
    require(
        len(names) == len(default), f"activations must have length {len(default)}, not {len(names)}"
    )
    return tuple(choice("activation", str(name), "relu", "sigmoid", "tanh") for name in names)
