"""A file to the IR. Whatever the IR does not model is left in `residue`, for the writer."""

import ntpath
import os
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any, TypeVar

import numpy as np

from unseam.errors import ModelError, PastLimit
from unseam.ir import ABSENT, Buffer, DType, Graph, Metadata, Model, Op, Origin, Signature, opset
from unseam.ir.collector import rare_collections
from unseam.ir.declaration import DECLARED
from unseam.ir.schema import ENUM_NAMES
from unseam.ir.tensor import ExternalData, Quantization, Tensor
from unseam.ir.validate import validate
from unseam.tflite.decode import Decoder, Table
from unseam.tflite.files import map_file
from unseam.tflite.identify import other_format
from unseam.tflite.metadata import read_control_edges
from unseam.tflite.picture_ranges import note_picture_ranges
from unseam.tflite.trailer import find_trailer

T = TypeVar("T")

MOST_MODEL_BYTES = 64 * 2**30

_DTYPES = list(DType)
_NO_SCALES, _NO_ZERO_POINTS = np.zeros(0, np.float32), np.zeros(0, np.int64)


def read_model(path: Path) -> Model:
    """Map a file and read it. Weights stay in the file until something looks at them."""
    model = read_bytes(map_file(path), str(path), path.parent)
    model.path = path
    return model


def read_bytes(
    data: bytes | memoryview,
    label: str = "the model",
    folder: Path | None = None,
    weights: memoryview | None = None,
) -> Model:
    """Read a model from memory. External weights are `weights`, or are looked for in `folder`."""
    view = memoryview(data)
    if description := other_format(view):
        raise ModelError(f"{label} is {description}.")
    try:
        if len(view) > MOST_MODEL_BYTES:
            raise PastLimit(f"it has more than {MOST_MODEL_BYTES:,} bytes")
        with rare_collections():
            model = _Reader(view, folder, weights).model()
            validate(model)
    except PastLimit as error:
        raise ModelError(f"{label} is too large: {error}, which is the limit.") from None
    except ModelError as error:
        raise ModelError(f"{label} is corrupt: {error}. Export or download it again.") from None
    return model


def op_type(code: Table) -> str:
    """The name for an operator code. Codes above 127 are only in the newer of its two fields."""
    number = max(code.get("deprecated_builtin_code", 0), code.get("builtin_code", 0))
    return ENUM_NAMES["BuiltinOperator"].get(number) or f"BUILTIN_{number}"


def _at(items: Sequence[T], index: int, what: str) -> T:
    if not 0 <= index < len(items):
        raise ModelError(f"{what} index {index} is out of range (there are {len(items)})")
    return items[index]


def _take(table: Table, field: str, empty: Any) -> Any:
    """Pop a vector or string. None in the residue tells the writer that it was absent."""
    value = table.pop(field, None)
    if value is None:
        table[field] = None
        return empty
    return value


class _Reader:
    def __init__(self, data: memoryview, folder: Path | None, weights: memoryview | None) -> None:
        self.decoder = Decoder(data)
        self.root = self.decoder.root("Model")
        self.buffers = [self.buffer(table) for table in self.root.get("buffers", ())]
        self.codes = [(op_type(code), code) for code in self.root.get("operator_codes", ())]
        self.graphs = [Graph() for _ in self.root.get("subgraphs", ())]
        self.external = self.external_data(folder, weights)

    def model(self) -> Model:
        root = self.root
        for number, table in enumerate(root.pop("subgraphs", ())):
            self.fill_graph(number, table)
        root["buffers"] = self.buffers
        if "metadata_buffer" in root:
            root["metadata_buffer"] = [
                _at(self.buffers, i, "buffer") for i in root["metadata_buffer"]
            ]
        root.setdefault("version", 0)
        model = Model(
            self.graphs,
            [self.signature(table) for table in _take(root, "signature_defs", ())],
            [
                Metadata(entry.get("name", ""), _at(self.buffers, entry.get("buffer", 0), "buffer"))
                for entry in _take(root, "metadata", ())
            ],
            trailer=find_trailer(self.decoder.data, self.decoder.extent),
            source=self.decoder.data,
            unknown_fields=list(self.decoder.unknown),
            residue=root,
        )
        model.control_edges = read_control_edges(model)
        note_picture_ranges(model)
        return model

    def buffer(self, table: Table, prefix: str = "", inline: str = "data") -> Buffer:
        # An offset of 1 is the converter's placeholder.
        offset, size = table.pop(prefix + "offset", 0), table.pop(prefix + "size", 0)
        if offset > 1:
            return Buffer(self.decoder.outside(offset, size), outside=True)
        return Buffer(table.pop(inline, None))

    def external_data(
        self, folder: Path | None, weights: memoryview | None
    ) -> dict[int, ExternalData]:
        groups = self.root.get("external_buffer_groups", ())
        files = [weights or _map_beside(folder, group.get("name", "")) for group in groups]
        found = {}
        for entry in self.root.get("external_buffers", ()):
            data = _at(files, entry.get("group", 0), "external buffer group")
            start, length = entry.get("offset", 0), entry.get("length", 0)
            if data is not None and start + length > len(data):
                raise ModelError("its file of external weights is truncated")
            usable = data[start : start + length] if data and not entry.get("packing") else None
            found[entry.get("id", 0)] = ExternalData(entry.get("id", 0), usable)
        return found

    def fill_graph(self, number: int, table: Table) -> None:
        graph, tensor_tables = self.graphs[number], _take(table, "tensors", ())
        tensors = graph.declared = [self.tensor(entry) for entry in tensor_tables]
        for tensor in tensors:
            if "quantization" in tensor.residue:
                tensor.quantization = _quantization(tensor.residue, tensors)
        graph.name = _take(table, "name", "")
        graph.inputs = [_at(tensors, i, "tensor") for i in _take(table, "inputs", ())]
        graph.outputs = [_at(tensors, i, "tensor") for i in _take(table, "outputs", ())]
        for index, entry in enumerate(_take(table, "operators", ())):
            try:
                graph.insert(self.op(entry, tensors, Origin(number, index)))
            except ModelError as error:
                raise ModelError(f"in op #{index} of subgraph {number}, {error}") from None
        graph.residue, graph.edited = table, False

    def tensor(self, table: Table) -> Tensor:
        buffer, external = table.pop("buffer", 0), table.pop("external_buffer", 0)
        if external and external not in self.external:
            raise ModelError(f"external buffer {external} is not declared")
        table.setdefault("has_rank", False)
        return Tensor(
            _take(table, "name", ""),
            _at(_DTYPES, table.pop("type", 0), "element type"),
            _take(table, "shape", ()),
            signature=table.pop("shape_signature", None),
            buffer=_at(self.buffers, buffer, "buffer") if buffer else None,
            is_variable=table.pop("is_variable", False),
            sparsity=table.pop("sparsity", None),
            external=self.external[external] if external else None,
            residue=table,
        )

    def op(self, table: Table, tensors: list[Tensor], origin: Origin) -> Op:
        def operands(indexes: tuple[int, ...]) -> tuple[Tensor, ...]:
            return tuple([ABSENT if i == -1 else _at(tensors, i, "tensor") for i in indexes])

        name, code = _at(self.codes, table.pop("opcode_index", 0), "operator code")
        table["code"] = code
        custom = self.buffer(table, "large_custom_options_", "custom_options")
        return Op(
            name,
            operands(_take(table, "inputs", ())),
            operands(_take(table, "outputs", ())),
            self.options(name, table),
            code.get("version", 1),
            code.get("custom_code"),
            None if custom.data is None else custom,
            operands(_take(table, "intermediates", ())),
            frozenset([origin]),
            table,
        )

    def options(self, name: str, op_table: Table) -> dict[str, Any]:
        expected = DECLARED[name].options_table
        stored: Table = {}
        op_table["options_absent"] = True
        for union in ("builtin_options", "builtin_options2"):
            # LiteRT ignores a table that belongs to another op, so that one stays in the residue.
            if union in op_table and op_table[union][0] == expected:
                stored, op_table["options_absent"] = op_table.pop(union)[1], False
        options = dict(opset.default_options(expected))
        for field, value in stored.items():
            if isinstance(value, np.ndarray):
                value = tuple(value.tolist())
            options[field] = (
                bytes(value) if type(value) is memoryview else opset.option_from_file(field, value)
            )
        for field in opset.subgraph_options(expected):
            if isinstance(indexes := options[field], int):
                options[field] = _at(self.graphs, indexes, "subgraph")
            elif indexes:
                options[field] = tuple(_at(self.graphs, i, "subgraph") for i in indexes)
        return options

    def signature(self, table: Table) -> Signature:
        graph = _at(self.graphs, table.pop("subgraph_index", 0), "a signature's subgraph")
        inputs, outputs = (
            [
                (slot.get("name", ""), _at(graph.declared, slot.get("tensor_index", 0), "tensor"))
                for slot in _take(table, side, ())
            ]
            for side in ("inputs", "outputs")
        )
        return Signature(_take(table, "signature_key", ""), graph, inputs, outputs, table)


def _quantization(residue: Table, tensors: list[Tensor]) -> Quantization | None:
    """Float tensors often carry a table with no scale; that stays in the residue."""
    table = residue["quantization"]
    if not len(table.get("scale", ())) and "details" not in table:
        return None
    del residue["quantization"]
    scheme, details = table.pop("details", (None, {}))
    if scheme in ("BlockwiseQuantization", "MultiAxisQuantization"):
        for field in ("scales", "zero_points"):
            if (index := details.get(field, 0)) != -1:
                details[field] = _at(tensors, index, "a quantisation's tensor")
    return Quantization(
        _take(table, "scale", _NO_SCALES),
        _take(table, "zero_point", _NO_ZERO_POINTS),
        table.pop("quantized_dimension", 0),
        scheme,
        details,
        table,
    )


def _map_beside(folder: Path | None, name: str) -> memoryview | None:
    if folder is None or "\0" in name:
        return None
    outside = ModelError(f"its external weights, {name[:200]!r}, lie outside the model's folder")
    # By its text first, and alike on every system: Windows dials a host to resolve a share's name.
    written = PureWindowsPath(ntpath.normpath(name))
    is_own_full_path = Path(os.path.normpath(name)).is_relative_to(folder.absolute())
    if (written.anchor or ".." in written.parts) and not is_own_full_path:
        raise outside
    try:
        path = (folder / name).resolve()
        if not path.is_relative_to(folder.resolve()):
            raise outside
        return map_file(path) if path.is_file() else None
    except (OSError, RuntimeError, UnicodeError):
        return None
