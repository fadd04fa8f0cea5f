"""The LSTM cell, with every option that LiteRT's kernels have."""

from collections.abc import Sequence
from typing import NamedTuple

from unseam.ir import DType, Tensor, same_quantization
from unseam.ir.values import real_range
from unseam.lowering.norms import centred, normalised
from unseam.lowering.terms import Term
from unseam.rewrites.recurrent.parts import Layer
from unseam.rewrites.rewrite import need, require

_NORM_EPSILON = 1e-8
_INTEGER_GATE_LIMIT = 8.0  # an integer kernel holds a gate in 16 bits, 12 of them the fraction
_INTERMEDIATES = 5  # one for each gate, and one for the hidden state
_INPUT, _FORGET, _CANDIDATE, _OUTPUT = range(4)


class Operands(NamedTuple):
    """Where one direction's operands stand among the op's inputs."""

    weights: int  # 4 for the input, 4 recurrent, 3 peepholes, 4 biases, projection and its bias
    state: int  # the output, then the cell
    norms: int | None = None
    auxiliary: int | None = None


class Lstm:
    def __init__(self, layer: Layer, at: Operands) -> None:
        self.layer, self.b, op = layer, layer.b, layer.op
        # Without an input gate of its own, the cell takes in as much as it forgets.
        self.gates = range(_INPUT if op.optional(at.weights) else _FORGET, 4)
        self.at, self.variables = at, op.inputs[at.state : at.state + 2]
        self.output, self.cell = map(layer.read, self.variables)
        recurrent = self._per_gate(at.weights + 4)
        diagonal = recurrent[0].rank == 1
        self.recurrent = layer.vector(recurrent) if diagonal else layer.matrix(recurrent)
        peepholes = zip((_INPUT, _FORGET, _OUTPUT), range(8, 11), strict=True)
        self.peepholes = {gate: self._vector(at.weights + n) for gate, n in peepholes}
        self.norms: dict[int, tuple[Tensor | None, Tensor | None]] = {}
        if at.norms and op.optional(at.norms + _FORGET):
            for gate in self.gates:
                self.norms[gate] = (
                    self._vector(at.norms + gate),
                    self._vector(at.weights + 11 + gate),
                )
        projection = op.optional(at.weights + 15)
        self.projection = projection and layer.matrix([projection])
        self.projection_bias = self._vector(at.weights + 16)
        self.activation, self.cell_limit = op.activation, op.options["cell_clip"]
        if layer.integer:
            self._follow_integer_kernel()

    def run(self, x: Tensor, auxiliary: Tensor | None = None, backward: bool = False) -> Tensor:
        layer, at = self.layer, self.at
        bias = None if self.norms else layer.vector(self._per_gate(at.weights + 11))
        inputs = layer.product(x, layer.matrix(self._per_gate(at.weights)), bias)
        if auxiliary and at.auxiliary:
            weights = layer.matrix(self._per_gate(at.auxiliary))
            inputs = layer.plus(inputs, layer.product(auxiliary, weights))
        if layer.integer and not self.norms:
            inputs = layer.clip(inputs, _INTEGER_GATE_LIMIT)
        outputs = layer.scan(inputs, self._step, backward)
        assert self.output and self.cell
        layer.state.update(zip(self.variables, (self.output, self.cell), strict=True))
        return outputs

    def _step(self, summed: Tensor) -> Tensor:
        b, layer, count = self.b, self.layer, len(self.gates)
        if self.output and self.recurrent and self.recurrent.rank == 1:
            summed = layer.plus(
                summed, b.op("MUL", b.concat([self.output] * count, 3), self.recurrent)
            )
        elif self.output and self.recurrent:
            summed = layer.plus(summed, layer.product(self.output, self.recurrent))
        sums = dict(zip(self.gates, b.multi("SPLIT", 3, summed, num_splits=count), strict=True))
        forget = self._gate(_FORGET, sums)
        admit = self._gate(_INPUT, sums) if _INPUT in sums else b.op("SUB", 1.0, forget)
        cell = b.op("MUL", admit, self._gate(_CANDIDATE, sums))
        cell = layer.plus(cell, self.cell and b.op("MUL", forget, self.cell))
        self.cell = layer.clip(cell, self.cell_limit)
        output = b.op("MUL", self._gate(_OUTPUT, sums), b.activate(self.cell, self.activation))
        if self.projection:
            hidden = layer.rounded(output, layer.op.intermediates[-1]) if layer.integer else output
            output = layer.product(hidden, self.projection, self.projection_bias)
            output = layer.clip(output, layer.op.options["proj_clip"])
        self.output = layer.rounded(output, self.variables[0])
        return self.output

    def _gate(self, gate: int, sums: dict[int, Tensor]) -> Tensor:
        b, x = self.b, sums[gate]
        if self.cell and (peephole := self.peepholes.get(gate)):
            x = b.op("ADD", x, b.op("MUL", self.cell, peephole))
        if self.norms:
            scale, bias = self.norms[gate]
            y = centred(Term(b, x), [3])
            x = normalised(y, y.op("SQUARE"), [3], _NORM_EPSILON).tensor
            x = self.layer.plus(b.op("MUL", x, scale), bias)
        return b.activate(x, self.activation if gate == _CANDIDATE else "LOGISTIC")

    def _follow_integer_kernel(self) -> None:
        op, (output, cell) = self.layer.op, self.variables
        usual = len(op.intermediates) == _INTERMEDIATES and cell.dtype is DType.INT16
        require(usual and cell.quantization, "only the integer kernel with 16-bit gates is known")
        written = op.output if self.projection else op.intermediates[-1]
        alike = all(
            same_quantization(t.quantization, output.quantization) for t in (written, op.output)
        )
        require(alike, "its output and its state are quantised differently")
        most = real_range(cell)[1]
        self.activation, self.cell_limit = "TANH", min(self.cell_limit or most, most)

    def _per_gate(self, first: int) -> Sequence[Tensor]:
        found = (self.layer.op.optional(first + gate) for gate in self.gates)
        return [need(tensor, "a gate lacks its weights") for tensor in found]

    def _vector(self, position: int) -> Tensor | None:
        return self.layer.vector([self.layer.op.optional(position)])


def basic_lstm(layer: Layer) -> list[Tensor]:
    """The older kernel, with one matrix. It also hands out its two scratch tensors."""
    require(not layer.integer, "the quantised form of the basic kernel is not known")
    b, (x, output_variable, weights, bias, cell_variable) = layer.b, layer.op.inputs
    zeros = b.constant_like(x, 0.0)
    previous = layer.read(output_variable) or b.op(
        "FILL", layer.sequence_shape(output_variable.shape[-1]), zeros
    )
    joined = b.concat([layer.sequence(x), previous], 3)
    summed = layer.product(joined, weights, bias)
    admit, candidate, forget, emit = b.multi("SPLIT", 3, summed, num_splits=4)
    cell = b.op("MUL", b.op("LOGISTIC", admit), b.op("TANH", candidate))
    old = layer.read(cell_variable)
    cell = layer.plus(cell, old and b.op("MUL", b.op("LOGISTIC", forget), old))
    output = b.op("MUL", b.op("LOGISTIC", emit), b.op("TANH", cell))
    layer.state.update({output_variable: output, cell_variable: cell})
    return [output, cell, joined, summed]
