"""A model's inputs and outputs as users see them, and the checks on what they pass."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from unseam.errors import UnseamError
from unseam.ir import Array, DType, Graph, Model, Shape, Tensor
from unseam.textfile.toml import nearest_hint

Inputs: TypeAlias = Mapping[str, Any] | Sequence[Any] | Array


@dataclass(frozen=True)
class Port:
    """An input or output. `name` is the signature's, where there is one; -1 is a dynamic size."""

    name: str
    tensor_name: str
    dtype: str
    shape: Shape
    scale: float | None = None
    zero_point: int | None = None


class Outputs(dict[str, Array]):
    """Arrays by name, in the model's order. Indexing also takes a tensor's own name."""

    __slots__ = ("aliases",)
    aliases: Mapping[str, str]

    def __missing__(self, name: str) -> Array:
        return self[self.aliases[name]]


class Interface:
    """One entry point."""

    def __init__(self, model: Model, graph: Graph) -> None:
        signatures = [each for each in model.signatures if each.graph is graph]
        self.graph = graph
        self.keys = [signature.key for signature in signatures]
        self.inputs = _ports(graph.inputs, signatures[0].inputs if signatures else [])
        self.outputs = _ports(graph.outputs, signatures[0].outputs if signatures else [])
        self.input_names = [port.name for port in self.inputs]
        self.output_names = [port.name for port in self.outputs]
        self.output_aliases = {port.tensor_name: port.name for port in reversed(self.outputs)}
        self._positions = {port.tensor_name: i for i, port in enumerate(self.inputs)}
        self._positions |= {port.name: i for i, port in enumerate(self.inputs)}

    def picker(self) -> Callable[[dict[str, Any]], list[Any]]:
        """The quickest way from a dict to the model's order. A missing input is None."""
        own, other = self.input_names, [port.tensor_name for port in self.inputs]
        if any(self._positions[name] != position for position, name in enumerate(other)):
            other = own
        first = own[0] if own else ""
        return lambda given: [*map(given.get, own if first in given else other)]

    def accept(self, given: Inputs) -> list[Array]:
        """Contiguous arrays in the model's order, or an error that says what is wrong."""
        if isinstance(given, np.ndarray):
            given = [given]
        if isinstance(given, Mapping):
            given = self._in_order(given)
        if not isinstance(given, list | tuple):
            kind = type(given).__name__
            raise UnseamError(f"inputs go in a dict by name, or in a list; this is a {kind}.")
        if len(given) != len(self.inputs):
            raise UnseamError(f"{len(given)} inputs were given. {self._expected}")
        return list(map(_checked, given, self.inputs, self.graph.inputs))

    def _in_order(self, given: Mapping[str, Any]) -> list[Any]:
        found: dict[int, Any] = {}
        for name, value in given.items():
            if name not in self._positions:
                hint = nearest_hint(str(name), self.input_names)
                hint = f" {hint}" if hint.startswith("Did") else ""
                raise UnseamError(f"the model has no input {name!r}.{hint} {self._expected}")
            if self._positions[name] in found:
                raise UnseamError(f"the input {name!r} is given twice, under both of its names.")
            found[self._positions[name]] = value
        for position, name in enumerate(self.input_names):
            if position not in found:
                raise UnseamError(f"the input {name!r} is missing. {self._expected}")
        return [found[position] for position in range(len(found))]

    @property
    def _expected(self) -> str:
        listed = ", ".join(f"{p.name!r} {p.dtype}{list(p.shape)}" for p in self.inputs)
        return f"The model takes {listed or 'no input'}."


def _ports(tensors: list[Tensor], named: list[tuple[str, Tensor]]) -> list[Port]:
    names: dict[Tensor, list[str]] = {}
    for name, tensor in reversed(named):
        names.setdefault(tensor, []).append(name)
    ports: dict[str, Port] = {}
    for position, tensor in enumerate(tensors):
        name = names[tensor].pop() if names.get(tensor) else tensor.name
        while not name or name in ports:
            name = f"{name}#{position}"
        scale = zero_point = None
        if tensor.quantization and tensor.quantization.per_tensor:
            scales, zero_points = tensor.quantization.broadcast(0)
            scale, zero_point = float(scales), int(zero_points)
        shape = tensor.signature or tensor.shape
        ports[name] = Port(name, tensor.name, str(tensor.dtype), shape, scale, zero_point)
    return list(ports.values())


def _checked(value: Any, port: Port, tensor: Tensor) -> Array:
    array = _typed(value, port, tensor.dtype)
    sizes = zip(port.shape, array.shape, strict=False)
    if array.ndim != len(port.shape) or any(own not in (-1, size) for own, size in sizes):
        raise UnseamError(
            f"the input {port.name!r} has the shape {list(array.shape)}, but the model takes"
            f" {list(port.shape)}{', where -1 is any size' * (-1 in port.shape)}."
        )
    return np.asarray(np.require(array, requirements=["C", "A"]))


def _typed(value: Any, port: Port, dtype: DType) -> Array:
    """An array must have the model's type. Python's own numbers take it, if they fit."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        raise UnseamError(f"the input {port.name!r} is not an array.") from None
    if array.dtype.kind in "SUO" if dtype is DType.STRING else array.dtype == dtype.numpy:
        return array
    if not hasattr(value, "dtype") and array.dtype.kind in "biuf" and dtype.bits:
        with np.errstate(all="ignore"):
            converted = array.astype(dtype.numpy)
        if dtype.is_float or np.array_equal(converted, array):
            return converted
    cure = f"convert it with .astype(numpy.{port.dtype})"
    if port.scale and array.dtype.kind == "f":
        cure = f"quantise it with the scale {port.scale:g} and the zero point {port.zero_point}"
    raise UnseamError(
        f"the input {port.name!r} is {array.dtype}, but the model takes {port.dtype}"
        f"{f'; {cure}' * bool(dtype.bits)}."
    )
