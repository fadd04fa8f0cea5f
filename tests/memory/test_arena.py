import json
import struct

import pytest
from click.testing import CliRunner

import unseam
from tests import corpus
from tests.graphs import saved
from tests.memory import models
from unseam.cli import main
from unseam.ir import Buffer, Metadata, Signature
from unseam.ir.text import parse
from unseam.memory.arena import offline
from unseam.tflite import read_model, to_bytes, write_model

TABLE = "id,lower,upper,size\na,0,2,8\nb,1,3,4\nc,2,4,8\n"


def command(*arguments):
    return CliRunner().invoke(main, ["arena", *map(str, arguments)], catch_exceptions=False)


def table_file(folder, text):
    path = folder / "buffers.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def test_lifetimes_run_from_the_writer_to_the_last_reader():
    result = unseam.arena(to_bytes(parse("x = f32[5]; a = TANH(x); b = TANH(a); ADD(x, b)")))
    assert [(b.start, b.end, b.size) for b in result.buffers] == [
        *((0, 4, 20), (1, 3, 20), (2, 4, 20), (3, 4, 20))
    ]
    assert (result.size, result.lower_bound, result.gap) == (96, 96, 0)


def test_the_file_gains_the_plan_and_loses_nothing(tmp_path):
    model = parse(models.LOOPS)
    model.metadata.append(Metadata("notes", Buffer(memoryview(b"kept"))))
    path, out = saved(tmp_path, model), tmp_path / "out.tflite"
    result = unseam.arena(path, out)
    planned = read_model(out)
    name, plan = planned.metadata.pop()
    slots = [(s, i) for s, graph in enumerate(planned.graphs) for i in range(len(graph.declared))]
    offsets = {(b.subgraph, b.index): b.offset for b in result.buffers}
    expected = [1, 0, len(slots), *(offsets.get(slot, -1) for slot in slots)]
    assert name == "OfflineMemoryAllocation"
    assert bytes(plan.data) == struct.pack(f"<{len(expected)}i", *expected)
    planned.residue["buffers"].remove(plan)
    assert to_bytes(planned, reencode=True) == path.read_bytes()


def test_a_second_plan_replaces_the_first(tmp_path):
    once, twice = tmp_path / "once.tflite", tmp_path / "twice.tflite"
    unseam.arena(saved(tmp_path, models.CHAIN), once, seconds=0)
    assert "already" in unseam.arena(once, twice, seconds=0).notes[0]
    assert twice.read_bytes() == once.read_bytes()


def test_velas_plan_is_kept(tmp_path):
    model = parse("CUSTOM(i8[64], code='ethos-u', out=i8[16])")
    write_model(offline.with_plan(model, {0: 0, 1: 32}), path := tmp_path / "vela.tflite")
    result = unseam.arena(path, tmp_path / "out.tflite")
    assert (result.size, [buffer.offset for buffer in result.buffers]) == (64, [0, 32])
    assert (tmp_path / "out.tflite").read_bytes() == path.read_bytes()


def test_signatures_share_the_arena():
    model, other = parse(models.CHAIN), parse("TANH(TANH(f32[100]))").graphs[0]
    model.graphs.append(other)
    model.signatures = [Signature("other", other, [], [])]
    result = unseam.arena(to_bytes(model))
    assert (result.size, result.micro_size) == (800, 1200)


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("TANH(f32[-1, 4], out=f32[-1, 4])", "at the size that the file declares"),
        ("SLICE(f32[8], [0], i32[1], out=f32[-1])", "WRONG ANSWERS"),
        ("CUSTOM(string[2], code='Length', out=i32[2])", "no fixed size"),
    ],
)
def test_sizes_that_are_not_fixed_are_reported(text, note):
    (found,) = unseam.arena(to_bytes(parse(text))).notes
    assert note in found


def test_the_command(tmp_path):
    model = parse(models.CHAIN)
    model.graphs[0].inputs[0].name = "in\x1b[2J"
    path = saved(tmp_path, model)
    text = command(path, "-v").stdout
    assert "an arena of 448 bytes for 4 tensors" in text
    assert "own planner would need 640: 192 more" in text
    assert "0 to 1  tensor 0 in\\x1b[2J" in text
    report = json.loads(command(path, "--format", "json").stdout)
    assert report | {"schema": 1, "size": 448, "lower_bound": 448, "gap": 0} == report
    assert report["buffers"][0] | {"kind": "tensor", "end": 2, "size": 256} == report["buffers"][0]


def test_a_table_gets_its_offsets(tmp_path):
    out = tmp_path / "out.csv"
    text = command(table_file(tmp_path, TABLE), "-o", out, "--alignment", 16).stdout
    assert "an arena of 32 bytes for 3 buffers" in text
    assert out.read_text() == "id,lower,upper,size,offset\na,0,2,8,16\nb,1,3,4,0\nc,2,4,8,16\n"


@pytest.mark.parametrize(
    "text",
    [
        TABLE.replace(",", ";").replace("\n", "\r\n"),
        TABLE.replace(",", "\t").encode("utf-16"),
        f"\ufeffBuffers, by size\n\n{TABLE.replace(',', ' , ')},,,\n",
        'Size,ID,Upper,Lower\n8.0,"a",2,0\n4,b,3,1\n8,c,4,2',
    ],
)
def test_a_table_as_other_programs_save_it(tmp_path, text):
    buffers = unseam.arena(table_file(tmp_path, text)).buffers
    rows = [f"{b.name},{b.start},{b.end},{b.size}" for b in buffers]
    assert rows == TABLE.splitlines()[1:]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,0,2,8\n", "no header"),
        (f"{TABLE}a,0,1,1", "line 5: the id 'a' is used twice"),
        (f"{TABLE}d,0,1,1.000", "line 5: size is '1.000'"),
        (f"{TABLE}d,0,1,1,024", "line 5: it has 5 fields"),
        (f"{TABLE}d,0,1", "line 5: it has no size"),
        (f"{TABLE}d,1,1,1", "line 5: upper, 1, is not above"),
        (f"{TABLE}d,0,1,-1", "line 5: the size, -1, is negative"),
        (f"{TABLE}Total,3,9,20", "line 5: it is the total"),
    ],
)
def test_a_bad_table_is_refused_by_line(tmp_path, text, message):
    with pytest.raises(unseam.UnseamError, match=message):
        unseam.arena(table_file(tmp_path, text))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--seconds", "nan"], "finite"),
        (["--alignment", "64"], "aligned to 16"),
        (["-o", "model.tflite"], "never overwritten"),
        (["-o", "out.csv"], "--format json"),
    ],
)
def test_bad_usage(tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    result = command(saved(tmp_path, models.CHAIN), *flags)
    assert result.exit_code == 2
    assert message in result.stderr


def test_offsets_beyond_32_bits_are_reported_but_not_written(tmp_path):
    path = saved(tmp_path, "TANH(f32[1024, 1024, 1024])")
    assert unseam.arena(path).size == 2**33
    with pytest.raises(unseam.UnseamError, match="over 2 GB"):
        unseam.arena(path, tmp_path / "out.tflite")


def test_sizes_beyond_any_machine_are_refused():
    options = {"max_detections": 2**62, "num_classes": 2}
    code = "TFLite_Detection_PostProcess"
    x = "f32[1, 9, 4]"
    model = parse(f"CUSTOM({x}, {x}, code={code!r}, options={options}, out=f32[1])")
    with pytest.raises(unseam.UnseamError, match="the limit"):
        unseam.arena(to_bytes(model))


@pytest.mark.corpus
def test_every_real_model_is_near_its_bound():
    for path in corpus.models():
        result = unseam.arena(path, seconds=60)
        assert result.gap <= 0.05, path.name
        assert result.size <= result.micro_size, path.name
