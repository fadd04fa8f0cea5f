"""GRUs and LSTMs, unrolled.

LiteRT's fused ops have no GRU and no choice of gate activations, and keep their state in variable
tensors, which the GPU refuses. The input's share of every step is one product, made beforehand.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from unseam.ir import Tensor
from unseam.lowering.terms import Term
from unseam.webnn.lowering.held import Held, plain
from unseam.webnn.lowering.products import dense
from unseam.webnn.lowering.scope import Scope, lowers
from unseam.webnn.nodes import Node, Value

_ACTIVATIONS = {"relu": "RELU", "sigmoid": "LOGISTIC", "tanh": "TANH"}
_PEEPHOLE_GATES = "iof"


class _Parameters(NamedTuple):
    """Those of one direction."""

    weight: Tensor
    recurrent_weight: Tensor
    bias: Tensor | None
    recurrent_bias: Tensor | None
    peephole_weight: Tensor | None


_State: TypeAlias = list[Term]
"""The hidden state, and for an LSTM the cell's."""

_Step: TypeAlias = Callable[[Term, _State], _State]


class _Cell:
    """One direction's arithmetic. Gates are named by their letters in the `layout` option."""

    def __init__(self, node: Node, scope: Scope, parameters: _Parameters) -> None:
        self.b, self.options, self.parameters = scope.b, node.options, parameters
        self.size: int = node.options["hidden_size"]
        self.activations = [_ACTIVATIONS[name] for name in node.options["activations"]]
        self.step: _Step = self._gru if node.op.startswith("gru") else self._lstm
        self.biases: list[Tensor] = []
        if node.op.startswith("lstm"):  # they come last, as in the specification, to round alike
            self.biases = list(filter(None, (parameters.bias, parameters.recurrent_bias)))
            self.parameters = parameters._replace(bias=None, recurrent_bias=None)

    def project(self, x: Tensor) -> Term:
        return self._affine(x, self.parameters.weight, self.parameters.bias)

    def _affine(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Term:
        product = Term(self.b, dense(self.b, x, weight))
        return product + Term(self.b, bias) if bias else product

    def _gate(self, x: Term, letter: str, layout: str | None = None) -> Term:
        start = (layout or self.options["layout"]).index(letter) * self.size
        return Term(self.b, self.b.narrow(x.tensor, x.tensor.rank - 1, start, self.size))

    def _recurrent(self, hidden: Term, first: int, count: int) -> Term:
        """The hidden state's share of some neighbouring gates."""
        rows = 0, first * self.size, count * self.size
        weight, bias = self.parameters.recurrent_weight, self.parameters.recurrent_bias
        bias = bias and self.b.narrow(bias, *rows)
        return self._affine(hidden.tensor, self.b.narrow(weight, *rows), bias)

    def _gru(self, inputs: Term, state: _State) -> _State:
        (hidden,), (squash, activate) = state, self.activations
        reset_after = self.options["reset_after"]
        recurrent = self._recurrent(hidden, 0, 3 if reset_after else 2)
        update, reset = (
            (self._gate(inputs, g) + self._gate(recurrent, g)).op(squash) for g in "zr"
        )
        if reset_after:
            remembered = reset * self._gate(recurrent, "n")
        else:
            remembered = self._recurrent(reset * hidden, 2, 1)
        new = (self._gate(inputs, "n") + remembered).op(activate)
        return [update * hidden + new * (1 - update)]

    def _lstm(self, inputs: Term, state: _State) -> _State:
        (hidden, cell), (squash, activate, activate_output) = state, self.activations
        sums = inputs + self._recurrent(hidden, 0, 4)
        for bias in self.biases:
            sums += Term(self.b, bias)
        gates = {letter: self._gate(sums, letter) for letter in "iofg"}
        if peepholes := self.parameters.peephole_weight:
            for letter in _PEEPHOLE_GATES:
                gates[letter] += cell * self._gate(Term(self.b, peepholes), letter, _PEEPHOLE_GATES)
        cell = gates["f"].op(squash) * cell + gates["i"].op(squash) * gates["g"].op(activate)
        return [gates["o"].op(squash) * cell.op(activate_output), cell]


def _cell(node: Node, scope: Scope, read: Callable[[Value], Tensor]) -> _Cell:
    optional = (node.options.get(name) for name in _Parameters._fields[2:])
    weight, recurrent_weight = map(read, node.inputs[1:3])
    rest = [read(value) if value else None for value in optional]
    return _Cell(node, scope, _Parameters(weight, recurrent_weight, *rest))


@lowers("gruCell", "lstmCell")
def one_step(node: Node, scope: Scope) -> list[Held]:
    cell = _cell(node, scope, scope.read)
    state = [Term(scope.b, scope.read(value)) for value in node.inputs[3:]]
    return [plain(x.tensor) for x in cell.step(cell.project(scope.read(node.inputs[0])), state)]


@lowers("gru", "lstm")
def sequence(node: Node, scope: Scope) -> list[Held]:
    backwards = {"forward": [False], "backward": [True], "both": [False, True]}
    runs = [
        _run(node, scope, direction, backward)
        for direction, backward in enumerate(backwards[node.options["direction"]])
    ]
    results = [_stacked(scope, parts) for parts in zip(*(last for last, _ in runs), strict=True)]
    if node.options["return_sequence"]:
        steps = zip(*(hidden for _, hidden in runs), strict=True)
        results.append(_stacked(scope, [hidden for step in steps for hidden in step]))
    return [
        plain(scope.b.reshape(x, output.shape))
        for x, output in zip(results, node.outputs, strict=True)
    ]


def _run(node: Node, scope: Scope, direction: int, backward: bool) -> tuple[_State, list[Term]]:
    """One direction's last state, and its hidden state at each place in the input."""
    b, x = scope.b, scope.read(node.inputs[0])

    def part(whole: Tensor, index: int) -> Tensor:
        return b.reshape(b.narrow(whole, 0, index, 1), whole.shape[1:])

    cell = _cell(node, scope, lambda value: part(scope.read(value), direction))
    names = ["initial_hidden_state"] + ["initial_cell_state"] * (node.op == "lstm")
    zeros = b.constant(np.zeros((x.shape[1], cell.size), np.float32))
    given = [node.options[name] for name in names]
    state = [Term(b, part(scope.read(value), direction) if value else zeros) for value in given]
    inputs, hidden = cell.project(x).tensor, {}
    for step in range(x.shape[0])[:: -1 if backward else 1]:
        state = cell.step(Term(b, part(inputs, step)), state)
        hidden[step] = state[0]
    return state, [hidden[step] for step in sorted(hidden)]


def _stacked(scope: Scope, parts: Sequence[Term]) -> Tensor:
    return scope.b.concat([part.tensor for part in parts], 0)
