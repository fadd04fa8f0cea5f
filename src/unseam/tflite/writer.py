"""The IR to a file. Indexes are assigned here, in the order of the file that was read."""

import io
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any, BinaryIO, Generic, TypeVar

from unseam.errors import UnseamError
from unseam.ir import ABSENT, Buffer, Graph, Model, Op, Quantization, Signature, Tensor, opset
from unseam.ir.declaration import DECLARED
from unseam.ir.schema import ENUMS
from unseam.tflite.decode import Table
from unseam.tflite.encode import Encoder, Outside
from unseam.tflite.files import atomic_write
from unseam.tflite.identify import IDENTIFIER
from unseam.tflite.reader import op_type
from unseam.tflite.trailer import write_trailer

T = TypeVar("T", bound=Hashable)

FLATBUFFER_LIMIT = 2**31 - 1
_SCHEMA_VERSION = 3
_GREATEST_OLD_CODE = 127


def write_model(model: Model, path: Path, *, reencode: bool = False) -> None:
    """Write atomically. A model that was not edited is its original bytes, unless `reencode`."""
    with atomic_write(path) as file:
        stream(model, file, reencode=reencode)


def to_bytes(model: Model, *, reencode: bool = False, limit: int = FLATBUFFER_LIMIT) -> bytes:
    file = io.BytesIO()
    stream(model, file, reencode=reencode, limit=limit)
    return file.getvalue()


def stream(
    model: Model, file: BinaryIO, *, reencode: bool = False, limit: int = FLATBUFFER_LIMIT
) -> None:
    """Write to an open file. Past `limit` bytes, weights are stored after the FlatBuffer."""
    if model.source is not None and not (model.edited or reencode):
        file.write(model.source)
        return
    if model.unknown_fields:
        raise UnseamError(unknown_fields_message(model))
    encoder = Encoder("Model", _Writer(model, outside=False).root(), IDENTIFIER)
    if encoder.flatbuffer_size > limit:
        encoder = Encoder("Model", _Writer(model, outside=True).root(), IDENTIFIER)
    file.writelines(encoder.chunks())
    if model.trailer:
        write_trailer(model.trailer, file)


def stored_tensors(graph: Graph) -> list[Tensor]:
    """The tensors that a file of this graph holds, in the order of their indexes."""
    return list(dict.fromkeys(graph.declared + graph.tensors()))


def unknown_fields_message(model: Model) -> str:
    return (
        f"the model uses a newer file format ({', '.join(model.unknown_fields[:3])}), and an edit"
        " would lose those fields. Upgrade Unseam, or accept the loss with --drop-unknown-fields."
    )


class _Numbering(Generic[T]):
    def __init__(self, items: Iterable[T] = ()) -> None:
        self.indexes: dict[T, int] = {}
        for item in items:
            self(item)

    def __call__(self, item: T) -> int:
        return self.indexes.setdefault(item, len(self.indexes))


def _merged(residue: Table, **fields: Any) -> Table:
    """`fields` over `residue`. One that was absent in the file stays absent while it is empty."""
    table = residue | fields
    for name, value in residue.items():
        if value is None and name in fields and not len(fields[name]):
            table[name] = None
    return table


class _Writer:
    def __init__(self, model: Model, outside: bool) -> None:
        self.model, self.outside = model, outside
        self.buffers = _Numbering[Buffer](model.residue.get("buffers") or [Buffer()])
        self.graphs = _Numbering(model.graphs)
        self.codes: list[Table] = list(model.residue.get("operator_codes", ()))
        self.declared_codes = {id(code): index for index, code in enumerate(self.codes)}
        self.new_codes: dict[tuple[str, str | None, int], int] = {}
        self.tensors = {
            graph: {tensor: index for index, tensor in enumerate(stored_tensors(graph))}
            for graph in model.graphs
        }

    def root(self) -> Table:
        model = self.model
        root = _merged(
            {"version": _SCHEMA_VERSION} | model.residue,
            subgraphs=[self.graph(graph) for graph in model.graphs],
            signature_defs=[self.signature(signature) for signature in model.signatures],
            metadata=[{"name": m.name, "buffer": self.buffers(m.buffer)} for m in model.metadata],
            operator_codes=self.codes,
        )
        if "metadata_buffer" in root:
            root["metadata_buffer"] = [self.buffers(buffer) for buffer in root["metadata_buffer"]]
        # LiteRT reads metadata only from inside the FlatBuffer.
        pinned = {entry.buffer for entry in model.metadata}
        root["buffers"] = [
            self.stored(buffer, "", "data", self.outside and buffer not in pinned)
            for buffer in self.buffers.indexes
        ]
        return root

    def stored(self, buffer: Buffer, prefix: str, inline: str, outside: bool) -> Table:
        if buffer.data is not None and (buffer.outside or (outside and buffer.data)):
            return {prefix + "offset": Outside(buffer.data), prefix + "size": len(buffer.data)}
        return {inline: buffer.data}

    def graph(self, graph: Graph) -> Table:
        index = self.tensors[graph]
        return _merged(
            graph.residue,
            name=graph.name,
            tensors=[self.tensor(tensor, index) for tensor in index],
            inputs=[index[tensor] for tensor in graph.inputs],
            outputs=[index[tensor] for tensor in graph.outputs],
            operators=[self.op(op, index) for op in graph.ops],
        )

    def tensor(self, tensor: Tensor, index: dict[Tensor, int]) -> Table:
        table = _merged(
            {"has_rank": True} | tensor.residue,
            name=tensor.name,
            type=tensor.dtype,
            shape=tensor.shape,
            shape_signature=tensor.signature,
            buffer=self.buffers(tensor.buffer) if tensor.buffer else 0,
            is_variable=tensor.is_variable,
            sparsity=tensor.sparsity,
            external_buffer=tensor.external.id if tensor.external else 0,
        )
        if tensor.quantization:
            table["quantization"] = _quantization(tensor.quantization, index)
        return table

    def op(self, op: Op, index: dict[Tensor, int]) -> Table:
        def numbered(tensors: tuple[Tensor, ...]) -> list[int]:
            return [-1 if tensor is ABSENT else index[tensor] for tensor in tensors]

        table = _merged(
            op.residue or {"intermediates": None},
            opcode_index=self.code(op),
            inputs=numbered(op.inputs),
            outputs=numbered(op.outputs),
            intermediates=numbered(op.intermediates),
        )
        if op.custom_options:
            prefix = "large_custom_options_"
            table |= self.stored(op.custom_options, prefix, "custom_options", self.outside)
        name = DECLARED[op.type].options_table
        left_out = op.residue.get("options_absent") and op.options == opset.default_options(name)
        if name and not left_out:
            union = "builtin_options" if name in ENUMS["BuiltinOptions"] else "builtin_options2"
            table[union] = name, {field: self.option(field, v) for field, v in op.options.items()}
        return table

    def option(self, name: str, value: Any) -> Any:
        if isinstance(value, Graph):
            return self.graphs.indexes[value]
        if type(value) is tuple:
            return [self.option(name, item) for item in value]
        return opset.option_to_file(name, value)

    def code(self, op: Op) -> int:
        original = op.residue.get("code", {})
        key = op.type, op.custom_code, op.version
        as_read = op_type(original), original.get("custom_code"), original.get("version", 1)
        if id(original) in self.declared_codes and as_read == key:
            return self.declared_codes[id(original)]
        if key not in self.new_codes:
            known = ENUMS["BuiltinOperator"].get(op.type)
            number = int(op.type.removeprefix("BUILTIN_")) if known is None else known
            self.new_codes[key] = len(self.codes)
            self.codes.append(
                {
                    "deprecated_builtin_code": min(number, _GREATEST_OLD_CODE),
                    "builtin_code": number,
                    "custom_code": op.custom_code,
                    "version": op.version,
                }
            )
        return self.new_codes[key]

    def signature(self, signature: Signature) -> Table:
        index = self.tensors[signature.graph]
        return _merged(
            signature.residue,
            signature_key=signature.key,
            subgraph_index=self.graphs.indexes[signature.graph],
            inputs=[{"name": name, "tensor_index": index[t]} for name, t in signature.inputs],
            outputs=[{"name": name, "tensor_index": index[t]} for name, t in signature.outputs],
        )


def _quantization(quantization: Quantization, index: dict[Tensor, int]) -> Table:
    table = _merged(
        quantization.residue, scale=quantization.scale, zero_point=quantization.zero_point
    )
    table["quantized_dimension"] = quantization.axis
    if quantization.scheme:
        details = {
            k: index[v] if isinstance(v, Tensor) else v for k, v in quantization.details.items()
        }
        table["details"] = quantization.scheme, details
    return table
