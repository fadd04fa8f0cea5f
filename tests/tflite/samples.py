"""Files made with LiteRT's generated API, so that they owe nothing to the writer under test."""

import io
import zipfile

import numpy as np
from ai_edge_litert import schema_py_generated as api

from tests.oracle import pack, unpack
from unseam.tflite import read_bytes, to_bytes
from unseam.tflite.metadata import drop_unused

LABELS = {"labels.txt": b"cat\ndog\n" * 40, "vocabulary.txt": b"a\nb\n"}
WEIGHTS = np.array([1.5, -2, 3, 4], np.float32)


class File:
    """A `ModelT` under construction. Tensors and ops go into the latest subgraph."""

    def __init__(self):
        self.model = api.ModelT(version=3, operatorCodes=[], subgraphs=[], buffers=[api.BufferT()])
        self.subgraph("main")

    def subgraph(self, name):
        self.graph = api.SubGraphT(name=name, tensors=[], operators=[], inputs=[], outputs=[])
        self.model.subgraphs.append(self.graph)

    def buffer(self, data):
        self.model.buffers.append(api.BufferT(data=np.frombuffer(data, np.uint8)))
        return len(self.model.buffers) - 1

    def tensor(self, name, shape=(4,), dtype="FLOAT32", data=None, **fields):
        if data is not None:
            fields["buffer"] = self.buffer(data)
        kind = getattr(api.TensorType, dtype)
        self.graph.tensors.append(api.TensorT(name=name, shape=list(shape), type=kind, **fields))
        return len(self.graph.tensors) - 1

    def input(self, *arguments, **fields):
        self.graph.inputs.append(self.tensor(*arguments, **fields))
        return self.graph.inputs[-1]

    def output(self, *arguments, **fields):
        self.graph.outputs.append(self.tensor(*arguments, **fields))
        return self.graph.outputs[-1]

    def op(self, op_type, inputs, outputs, options=None, version=1, code=None, **fields):
        number, codes = getattr(api.BuiltinOperator, op_type), self.model.operatorCodes
        codes.append(api.OperatorCodeT(min(number, 127), code, version, number))
        if options is not None:
            fields |= union("builtinOptions", api.BuiltinOptions, options)
            fields |= union("builtinOptions2", api.BuiltinOptions2, options)
        self.graph.operators.append(api.OperatorT(len(codes) - 1, inputs, outputs, **fields))

    def metadata(self, name, data):
        entry = api.MetadataT(name, self.buffer(data))
        self.model.metadata = [*(self.model.metadata or ()), entry]

    def signature(self, key):
        inputs, outputs = (
            [api.TensorMapT(self.graph.tensors[i].name + "_alias", i) for i in side]
            for side in (self.graph.inputs, self.graph.outputs)
        )
        entry = api.SignatureDefT(inputs, outputs, key, len(self.model.subgraphs) - 1)
        self.model.signatureDefs = [*(self.model.signatureDefs or ()), entry]

    def bytes(self):
        return pack(self.model)


def union(field, members, value):
    tag = getattr(members, type(value).__name__.removesuffix("T"), None)
    return {field: value, field + "Type": tag} if tag else {}


def adder():
    """y = x + WEIGHTS, after a tensor that nothing uses."""
    file = File()
    file.tensor("unused", data=bytes(16))
    operands = [file.input("x"), file.tensor("w", data=WEIGHTS.tobytes())]
    file.op("ADD", operands, [file.output("y")], api.AddOptionsT())
    return file


def external(name, offset=8, length=16):
    """The adder, with its weights in the file `name`."""
    file = adder()
    file.model.externalBufferGroups = [api.ExternalBufferGroupT(name)]
    file.model.externalBuffers = [api.ExternalBufferT(7, 0, offset, length)]
    file.graph.tensors[2].buffer, file.graph.tensors[2].externalBuffer = 0, 7
    return file


def with_details(details):
    return api.QuantizationParametersT(**union("details", api.QuantizationDetails, details))


def sparse_rows(vector):
    """A 2 by 2 matrix with two elements on its diagonal."""
    indexes = union("arraySegments", api.SparseIndexVector, vector([0, 1, 2]))
    indexes |= union("arrayIndices", api.SparseIndexVector, vector([0, 1]))
    axes = [api.DimensionMetadataT(denseSize=2), api.DimensionMetadataT(format=1, **indexes)]
    return api.SparsityParametersT(traversalOrder=[0, 1], dimMetadata=axes)


def branches():
    """y = -x if c else |x|. Subgraph 1 is dead, and subgraph 4 has a signature of its own."""
    file = File()
    operands = [file.input("c", [1], "BOOL"), file.input("x")]
    file.op("IF", operands, [file.output("y")], api.IfOptionsT(2, 3))
    file.signature("choose")
    for op_type in ("SIN", "NEG", "ABS", "SQUARE"):
        file.subgraph(op_type)
        file.op(op_type, [file.input("a")], [file.output("b")])
    file.signature("square")
    return file


def assorted():
    """Something of every part of the format. It is well formed, but is not meant to run."""
    file = branches()
    file.subgraph("parts")
    x = file.input("x", [1, 2], shapeSignature=[-1, 2], hasRank=True)
    scales = file.tensor("scales", [2, 1], "FLOAT16", bytes(4))
    blocks = with_details(api.BlockwiseQuantizationT(scales, -1, 2))
    per_axis = api.QuantizationParametersT(scale=[0.1, 0.2], zeroPoint=[0, 0])
    stored = file.tensor("sparse", [2, 2], data=bytes(8), sparsity=sparse_rows(api.Uint8VectorT))
    dense = file.tensor("dense", [2, 2])
    file.op("DENSIFY", [stored], [dense])
    for weights in (
        file.tensor("blocks", [2, 2], "INT4", b"\x12\x34", quantization=blocks),
        file.tensor("per_axis", [2, 2], "INT8", b"\1\2\3\4", quantization=per_axis),
        dense,
    ):
        y = file.tensor(f"y{weights}", [1, 2])
        file.op("FULLY_CONNECTED", [x, weights, -1], [y], api.FullyConnectedOptionsT(1))
        x = y
    state, inner = file.tensor("state", isVariable=True), file.tensor("inner", [0])
    custom = {"code": "Mine", "customOptions": [1, 2, 3], "intermediates": [inner]}
    file.op("CUSTOM", [x, state], [file.output("z")], mutatingVariableInputs=[0, 1], **custom)
    composite = api.StableHLOCompositeOptionsT("odml.neg", 2, [0, 0, 1, 0, 0, 36, 1], 0, 2)
    file.op("STABLEHLO_COMPOSITE", [state], [file.output("composed")], composite)
    file.signature("parts")
    file.metadata("min_runtime_version", b"2.17.0\0")
    file.metadata("model_control_dependencies", bytes([1, 6, 0, 0, 0, 0, 0, 1, 8, 10]))
    file.model.description, file.model.metadataBuffer = "assorted", [file.buffer(b"old")]
    return file


def with_zip(data, members=LABELS, compression=zipfile.ZIP_STORED):
    file = io.BytesIO(data)
    with zipfile.ZipFile(file, "a") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return file.getvalue()


def zip_members(data):
    """What the appended zip holds, read as a strict reader would: its offsets must be exact."""
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return None
    directory = int.from_bytes(data[data.rindex(b"PK\5\6") + 16 :][:4], "little")
    assert data[directory : directory + 4] in (b"PK\1\2", b"PK\5\6")  # the latter if it is empty
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return [(m.filename, m.compress_type, archive.read(m)) for m in archive.infolist()]


def buffer_offsets(data):
    """Where each buffer that is not empty starts in the file."""
    start = np.frombuffer(data, np.uint8).ctypes.data
    return [
        buffer.offset or buffer.data.ctypes.data - start
        for buffer in unpack(data).buffers
        if buffer.size or (buffer.data is not None and len(buffer.data))
    ]


def reencoded(data):
    return to_bytes(read_bytes(data), reencode=True)


def tidied(data):
    model = read_bytes(data)
    drop_unused(model)
    return to_bytes(model)
