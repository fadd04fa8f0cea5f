"""Small files that describe enormous things."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

import unseam
from unseam import UnseamError
from unseam.compare import samples
from unseam.compare.inputs import draw_inputs
from unseam.ir.custom_options import flexbuffer_map
from unseam.ir.text import parse
from unseam.rewrites.cleanup import fold_constants
from unseam.runtime import bundle
from unseam.textfile.toml import parse_toml
from unseam.tflite import decode, read_bytes, reader, to_bytes


@pytest.mark.parametrize(
    ("table", "count", "noun"),
    [("Operator", 3, "ops"), ("Tensor", 5, "tensors"), ("SubGraph", 2, "subgraphs")],
)
def test_tables_are_counted_over_all_subgraphs(monkeypatch, table, count, noun):
    data = _calling_twice(1)
    monkeypatch.setitem(decode.MOST_TABLES, table, count)
    read_bytes(_calling_twice(0))
    monkeypatch.setitem(decode.MOST_TABLES, table, count - 1)
    with pytest.raises(UnseamError, match=f"too large: it has more than {count - 1} {noun}"):
        read_bytes(data)


def test_files_past_their_size_are_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(reader, "MOST_MODEL_BYTES", 100)
    monkeypatch.setattr(bundle, "MOST_BUNDLE_BYTES", 100)
    monkeypatch.setattr(samples, "MOST_UNPACKED_BYTES", 10_000)
    np.savez_compressed(tmp_path / "x.npz", np.zeros(10_000))
    with pytest.raises(UnseamError, match="more than 100 bytes"):
        read_bytes(_calling_twice(0))
    with pytest.raises(UnseamError, match="limit is 100 bytes"):
        bundle.read_bundle(bytes(101))
    with pytest.raises(UnseamError, match="unpacks to over 10,000 bytes"):
        samples.read_arrays(tmp_path / "x.npz")


def _calling_twice(depth):
    call = 'STABLEHLO_COMPOSITE({}, name="a.b", decomposition_subgraph_index=f{}, out=f32[4])'
    lines, body = [], "TANH(x)"
    for level in range(depth):
        lines.append(f"def f{level}(x=f32[4]):\n    return {body}")
        body = call.format(call.format("x", level), level)
    return to_bytes(parse("\n".join([*lines, "x = f32[4]", body])))


_ENORMOUS = {
    "input": to_bytes(parse("TANH(RESHAPE(f32[1, 4096, 4096, 512], [1, 2, 2048, 4096, 512]))")),
    "inside": to_bytes(parse("SUM(BROADCAST_TO(f32[4], [1, 60000, 60000, 4]), [1, 2])")),
    "calls": _calling_twice(50),
}


@pytest.mark.parametrize("model", _ENORMOUS)
@pytest.mark.parametrize("command", ["fix", "verify", "bench", "compile", "run"])
def test_what_is_too_large_to_run_is_refused(tmp_path, command, model):
    arguments = {"fix": ["gpu", tmp_path / "out"], "compile": [tmp_path / "out"]}.get(command, [])
    with pytest.raises(UnseamError, match="the limit for"):
        getattr(unseam, command)(_ENORMOUS[model], *arguments)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("model", _ENORMOUS)
def test_it_can_still_be_checked(model):
    assert unseam.check(_ENORMOUS[model]).models[0].error is None


def test_a_given_shape_is_limited_too():
    graph = parse("x = f32[-1, 4]\nTANH(x)").graphs[0]
    with pytest.raises(UnseamError, match="limit for drawing"):
        draw_inputs(graph, 0, shapes={"x": (2**30, 4)})


def _ops_after_fixing(text, tmp_path):
    unseam.fix(to_bytes(parse(text)), "xnnpack", tmp_path / "out.tflite", verify="none")
    return [op.type for op in reader.read_model(tmp_path / "out.tflite").ops()]


def test_folding_goes_by_operands_and_not_by_the_declared_shape(tmp_path):
    text = "ADD(f32[1], RANGE(0.0, 3e7, 1.0, out=f32[1]))"
    assert "RANGE" in _ops_after_fixing(text, tmp_path)
    assert (tmp_path / "out.tflite").stat().st_size < 10_000


def test_folds_share_one_budget(monkeypatch, tmp_path):
    monkeypatch.setattr(fold_constants, "_GROWTH_IN_ALL", 2 * 4 * 40_000)
    text = "\n".join(f"ADD(f32[40000], RANGE({n}.0, {n + 40_000}.0, 1.0))" for n in range(3))
    assert _ops_after_fixing(text, tmp_path).count("RANGE") == 1


@pytest.mark.parametrize("form", ["{} = 1", "[{}]", "x = {{ y = 1, {} = 1 }}"])
@pytest.mark.parametrize("part", ["a", '"a\\""', " 'a' "])
def test_a_key_cannot_nest_without_limit(form, part):
    parse_toml(form.format(".".join([part] * 64)), "it")
    with pytest.raises(UnseamError, match="nested too deeply"):
        parse_toml(form.format(".".join([part] * 65)), "it")


def test_a_flexbuffer_reads_as_the_library_reads_it():
    options = {"a": [1, 2.5, "x", [True, None]], "b": {"c": b"\0\1"}, "d": 7}
    assert flexbuffer_map(bytes(flexbuffers.Dumps(options))) == options


def _doubling_flexbuffer(depth):
    """A map of one vector, in which each vector holds the one before it twice."""
    vector, keyed = flexbuffers.Type.VECTOR << 2, flexbuffers.Type.MAP << 2
    data = b"a\0" + bytes([1, 3]) + bytes([2, 0, 0, 0, 0])
    data += bytes([2, 5, 6, vector, vector]) * depth
    return data + bytes([len(data) - 3, 1, 1, 7, vector, 2, keyed, 1])


def test_a_flexbuffer_cannot_describe_an_enormous_tree():
    assert flexbuffer_map(_doubling_flexbuffer(1)) == {"a": [[None, None]] * 2}
    with pytest.raises(ValueError, match="not a FlexBuffer map"):
        flexbuffer_map(_doubling_flexbuffer(45))
