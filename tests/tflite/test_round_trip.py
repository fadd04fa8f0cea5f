"""What is read is what is written, as LiteRT's generated API sees it."""

import zipfile

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as api

from scripts.generate_schema import DESTINATION, schema_text
from tests.oracle import fields, unpack
from tests.tflite import samples
from tests.tflite.samples import File, adder, assorted, reencoded
from unseam.errors import UnseamError
from unseam.ir import ABSENT, DType, Graph, opset
from unseam.ir.copying import copy_model
from unseam.ir.declaration import DECLARED
from unseam.ir.schema import FIELDS
from unseam.tflite import read_bytes, to_bytes

OPS_WITH_OPTIONS = sorted(name for name in opset.BUILTINS if DECLARED[name].options_table)


def test_the_schema_is_that_of_the_installed_litert():
    checked_in = DESTINATION.read_text(encoding="utf-8")
    assert checked_in.splitlines()[1:] == schema_text().splitlines()[1:]  # after the version


def test_an_untouched_model_is_its_original_bytes():
    data = samples.with_zip(assorted().bytes())
    assert to_bytes(read_bytes(data)) == to_bytes(copy_model(read_bytes(data))) == data
    assert reencoded(data) != data


@pytest.mark.parametrize("sample", [adder, samples.branches, assorted])
def test_every_field_survives(sample):
    data = sample().bytes()
    assert fields(reencoded(data)) == fields(data)
    assert to_bytes(copy_model(read_bytes(data)), reencode=True) == reencoded(data)
    assert reencoded(reencoded(data)) == reencoded(data)


@pytest.mark.parametrize("empty", [None, []])
def test_absent_and_empty_vectors_stay_apart(empty):
    file = adder()
    file.model.metadata = file.model.signatureDefs = file.model.metadataBuffer = empty
    op, tensor = file.graph.operators[0], file.graph.tensors[0]
    op.intermediates = op.customOptions = op.mutatingVariableInputs = empty
    tensor.shape = tensor.shapeSignature = file.model.buffers[0].data = empty
    tensor.quantization = api.QuantizationParametersT(scale=empty, min=[-1.0], max=[1.0])
    assert fields(reencoded(file.bytes())) == fields(file.bytes())


def test_a_name_need_not_be_utf8():
    file = adder()
    file.graph.tensors[1].name = b"caf\xe9"
    assert unpack(reencoded(file.bytes())).subgraphs[0].tensors[1].name == b"caf\xe9"


def filled(table):
    """An options table in which no field has its default. Subgraph indexes are all 1."""
    options = getattr(api, table + "T")()
    for attribute, field in zip(vars(options), FIELDS[table], strict=True):
        if field.kind == "str":
            value = field.name
        elif field.kind[0] == "[":
            value = [1, 1]
        else:
            value = {"?": not field.default, "f": 0.1}.get(field.kind, field.default + 1)
        setattr(options, attribute, value)
    return options


def one_op(op_type, options=None, **fields):
    file = File()
    file.op(op_type, [file.input("x")] * 4, [file.output("y")], options, **fields)
    file.subgraph("callee")
    return file


@pytest.mark.parametrize("op_type", OPS_WITH_OPTIONS)
def test_every_option_survives(op_type):
    data = one_op(op_type, filled(DECLARED[op_type].options_table)).bytes()
    op = read_bytes(data).graphs[0].ops[0]
    defaults = opset.default_options(DECLARED[op_type].options_table)
    assert all(op.options[name] != default for name, default in defaults.items())
    assert fields(reencoded(data)) == fields(data)


def test_every_reference_to_a_subgraph_is_an_object():
    counts = {}
    for op_type in OPS_WITH_OPTIONS:
        model = read_bytes(one_op(op_type, filled(DECLARED[op_type].options_table)).bytes())
        op = model.graphs[0].ops[0]
        if op.subgraphs:
            assert set(op.subgraphs) == {model.graphs[1]}
            held = [v[0] if type(v) is tuple else v for v in op.options.values()]
            counts[op_type] = sum(isinstance(value, Graph) for value in held)
    assert (len(counts), sum(counts.values())) == (12, 15)


@pytest.mark.parametrize("options", [None, api.SoftmaxOptionsT(2.0)])
def test_missing_or_foreign_options_mean_the_defaults(options):
    data = one_op("ADD", options).bytes()
    model = read_bytes(data)
    assert model.graphs[0].ops[0].activation == "NONE"
    assert fields(reencoded(data)) == fields(data)
    model.graphs[0].ops[0].options["fused_activation_function"] = "RELU"
    written = unpack(to_bytes(model, reencode=True)).subgraphs[0].operators[0]
    assert written.builtinOptions.fusedActivationFunction == api.ActivationFunctionType.RELU


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [(18, 0, "MUL"), (0, 18, "MUL"), (127, 150, "GELU"), (127, 9000, "BUILTIN_9000")],
)
def test_either_code_field_names_the_op(old, new, name):
    file = one_op("ADD")
    file.model.operatorCodes = [api.OperatorCodeT(old, None, 3, new)]
    op = read_bytes(file.bytes()).graphs[0].ops[0]
    assert (op.type, op.version) == (name, 3)
    assert fields(reencoded(file.bytes())) == fields(file.bytes())


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"version": 2}, (32, 32, b"Mine", 2)),
        ({"custom_code": "Yours"}, (32, 32, b"Yours", 1)),
        ({"type": "ABS", "custom_code": None}, (101, 101, None, 1)),
        ({"type": "SIGN", "custom_code": None}, (127, 158, None, 1)),
    ],
)
def test_a_changed_op_gets_its_own_code(change, expected):
    model = read_bytes(one_op("CUSTOM", code="Mine").bytes())
    for name, value in change.items():
        setattr(model.graphs[0].ops[0], name, value)
    written = unpack(to_bytes(model, reencode=True))
    code = written.operatorCodes[written.subgraphs[0].operators[0].opcodeIndex]
    assert (code.deprecatedBuiltinCode, code.builtinCode, code.customCode, code.version) == expected


def test_operands_composites_and_signatures_are_read():
    model = read_bytes(assorted().bytes())
    *_, product, custom, composite = model.graphs[5].ops
    assert product.inputs[2] is ABSENT
    assert [tensor.name for tensor in custom.intermediates] == ["inner"]
    assert (custom.label, bytes(custom.custom_options.data)) == ("Mine", b"\1\2\3")
    assert (composite.options["name"], composite.subgraphs) == ("odml.neg", [model.graphs[2]])
    assert [graph.name for graph in model.entry_graphs] == ["main", "SQUARE", "parts"]
    assert model.signatures[2].inputs == [("x_alias", model.graphs[5].inputs[0])]


@pytest.mark.parametrize("dtype", DType)
def test_every_element_type_survives(dtype):
    file = File()
    file.output("c", [3], dtype.name, bytes(range(48)))
    assert read_bytes(file.bytes()).graphs[0].outputs[0].dtype is dtype
    assert fields(reencoded(file.bytes())) == fields(file.bytes())


def test_scales_and_zero_points_keep_their_width():
    file = adder()
    exact = api.QuantizationParametersT([0.0], [1.0], [0.1, 1e-45], [2**62 + 1, -1])
    exact.quantizedDimension = 3
    file.graph.tensors[1].quantization = exact
    read = read_bytes(file.bytes()).graphs[0].inputs[0].quantization
    assert (read.scale.dtype, read.zero_point.tolist()) == (np.float32, [2**62 + 1, -1])
    assert read.axis == 3
    assert fields(reencoded(file.bytes())) == fields(file.bytes())


@pytest.mark.parametrize("vector", [api.Int32VectorT, api.Uint16VectorT, api.Uint8VectorT])
def test_sparsity_survives(vector):
    file = File()
    file.output("w", [2, 2], data=bytes(8), sparsity=samples.sparse_rows(vector))
    weights = read_bytes(file.bytes()).graphs[0].outputs[0]
    assert weights.is_constant and weights.value is None
    assert fields(reencoded(file.bytes())) == fields(file.bytes())


def test_buffers_are_read_at_any_alignment_and_written_at_16():
    file = adder()
    for size in range(1, 20):
        file.tensor("c", [size], "INT8", bytes(size))
    assert any(offset % 16 for offset in samples.buffer_offsets(file.bytes()))
    assert {offset % 16 for offset in samples.buffer_offsets(reencoded(file.bytes()))} == {0}


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_an_appended_zip_is_kept_with_corrected_offsets(compression):
    data = samples.with_zip(assorted().bytes(), compression=compression)
    written = reencoded(data)
    assert written.index(b"PK\3\4") != data.index(b"PK\3\4")
    expected = [(name, compression, content) for name, content in samples.LABELS.items()]
    assert samples.zip_members(written) == samples.zip_members(reencoded(written)) == expected


def test_a_damaged_zip_stops_an_edit():
    data = samples.with_zip(adder().bytes()).replace(b"PK\1\2", b"PK\0\0")
    assert to_bytes(read_bytes(data)) == data
    with pytest.raises(UnseamError, match="zip appended to the model is damaged"):
        reencoded(data)


def test_other_appended_bytes_are_kept():
    assert reencoded(adder().bytes() + b"signed by me").endswith(b"signed by me")


class FutureOptions:
    def Pack(self, builder: flatbuffers.Builder):
        builder.StartObject(10)
        builder.PrependInt32Slot(9, 5, 0)
        return builder.EndObject()


@pytest.mark.parametrize(
    ("tag", "named"),
    [(api.BuiltinOptions.AddOptions, "AddOptions field 9"), (250, "BuiltinOptions member 250")],
)
def test_unknown_fields_stop_an_edit_until_their_loss_is_accepted(tag, named):
    data = one_op("ADD", builtinOptions=FutureOptions(), builtinOptionsType=tag).bytes()
    model = read_bytes(data)
    assert to_bytes(model) == data
    model.graphs[0].edited = True
    with pytest.raises(UnseamError, match=f"{named}.*--drop-unknown-fields"):
        to_bytes(model)
    model.unknown_fields = []
    assert read_bytes(to_bytes(model)).unknown_fields == []
