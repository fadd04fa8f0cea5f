"""Where bytes live: mapped files, weights after the FlatBuffer or beside it, atomic writes."""

import errno
import mmap
import os
import stat
import tracemalloc

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as api

from tests.oracle import fields, unpack
from tests.tflite import samples
from tests.tflite.samples import WEIGHTS, File, adder, external
from unseam.errors import UnseamError
from unseam.ir.copying import copy_model
from unseam.tflite import atomic_write, read_bytes, read_model, to_bytes, write_model

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")


def saved(file, folder):
    path = folder / "model.tflite"
    path.write_bytes(file.bytes())
    return path


def weights_of(model):
    return model.graphs[0].ops[0].inputs[1]


def test_weights_are_never_copied(tmp_path):
    size, file = 2**23, File()
    file.output("w", [size], "INT8", bytes(size))
    path = saved(file, tmp_path)
    tracemalloc.start()
    try:
        model = copy_model(read_model(path))
        weights = model.graphs[0].outputs[0]
        assert weights.value.shape == (size,)
        write_model(model, tmp_path / "same.tflite")
        write_model(model, tmp_path / "other.tflite", reencode=True)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < size / 8
    assert isinstance(weights.data.obj, mmap.mmap)
    assert not weights.value.flags.writeable


def test_past_the_limit_weights_follow_the_flatbuffer(litert):
    file = adder()
    file.metadata("note", b"inside")
    data = to_bytes(read_bytes(samples.with_zip(file.bytes())), reencode=True, limit=64)
    _, _, weights, note = unpack(data).buffers
    assert weights.data is None
    assert data[weights.offset :][: weights.size] == WEIGHTS.tobytes()
    assert note.data.tobytes() == b"inside"
    assert {offset % 16 for offset in samples.buffer_offsets(data)} == {0}
    assert [name for name, *_ in samples.zip_members(data)] == list(samples.LABELS)
    assert samples.reencoded(data) == data
    (y,) = litert.run(read_bytes(data), [[WEIGHTS]], "builtin").outputs[0]
    np.testing.assert_array_equal(y, 2 * WEIGHTS)


def test_past_the_limit_custom_options_follow_it_too():
    data = to_bytes(read_bytes(samples.assorted().bytes()), reencode=True, limit=64)
    op = unpack(data).subgraphs[5].operators[4]
    assert op.customOptions is None
    assert data[op.largeCustomOptionsOffset :][: op.largeCustomOptionsSize] == b"\1\2\3"
    assert read_bytes(data).graphs[5].ops[4].custom_options.data == b"\1\2\3"


def test_buffers_at_one_offset_are_stored_once():
    file = File()
    for name in "ab":
        file.model.buffers.append(api.BufferT(offset=1024, size=16))
        file.output(name, buffer=len(file.model.buffers) - 1)
    data = file.bytes().ljust(1024, b"\0") + WEIGHTS.tobytes()
    for tensor in read_bytes(data).graphs[0].outputs:
        np.testing.assert_array_equal(tensor.value, WEIGHTS)
    assert samples.reencoded(data).count(WEIGHTS.tobytes()) == 1


def test_an_offset_of_one_is_a_placeholder():
    file = adder()
    file.model.buffers[2] = api.BufferT(offset=1, size=1)
    assert not weights_of(read_bytes(file.bytes())).is_constant


def test_external_weights_are_mapped(tmp_path):
    (tmp_path / "weights").mkdir()
    (tmp_path / "weights/w.bin").write_bytes(bytes(8) + WEIGHTS.tobytes())
    path = saved(external("weights/w.bin"), tmp_path)
    model = read_model(path)
    np.testing.assert_array_equal(weights_of(model).value, WEIGHTS)
    assert isinstance(weights_of(model).data.obj, mmap.mmap)
    assert fields(to_bytes(model, reencode=True)) == fields(path.read_bytes())


def test_missing_external_weights_are_constants_of_unknown_value(tmp_path):
    weights = weights_of(read_model(saved(external("w.bin"), tmp_path)))
    assert weights.is_constant and weights.value is None


@pytest.mark.parametrize(
    ("size", "length", "cause"),
    [(23, 16, "truncated"), (0, 16, "truncated"), (24, 4, "stores 4"), (24, 0, "stores 0")],
)
def test_short_external_weights_are_refused(tmp_path, size, length, cause):
    (tmp_path / "w.bin").write_bytes(bytes(size))
    with pytest.raises(UnseamError, match=cause):
        read_model(saved(external("w.bin", length=length), tmp_path))


@pytest.mark.parametrize("way", ["relative", "absolute", pytest.param("link", marks=posix_only)])
def test_external_weights_are_confined_to_the_folder(tmp_path, way):
    folder, outside = tmp_path / "model", tmp_path / "model.bin"
    folder.mkdir()
    outside.write_bytes(bytes(24))
    if way == "link":
        (folder / "link").symlink_to(outside)
    name = {"relative": "../model.bin", "absolute": str(outside), "link": "link"}[way]
    with pytest.raises(UnseamError, match="outside the model's folder"):
        read_model(saved(external(name), folder))


@pytest.mark.parametrize("old", [None, b"old"])
@pytest.mark.parametrize(
    ("failure", "raised"),
    [(OSError(errno.ENOSPC, "No space"), UnseamError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_write_changes_nothing(tmp_path, old, failure, raised):
    path = tmp_path / "out.tflite"
    if old:
        path.write_bytes(old)
    with pytest.raises(raised), atomic_write(path) as file:
        file.write(b"half")
        raise failure
    assert [each.read_bytes() for each in tmp_path.iterdir()] == ([old] if old else [])


def test_a_model_that_cannot_be_written_keeps_the_old_file(tmp_path):
    path = saved(adder(), tmp_path)
    model = read_bytes(samples.with_zip(adder().bytes()).replace(b"PK\1\2", b"PK\0\0"))
    with pytest.raises(UnseamError):
        write_model(model, path, reencode=True)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [adder().bytes()]


@pytest.mark.parametrize(("name", "cause"), [(".", "is a folder"), ("no/out", "does not exist")])
def test_a_bad_destination_is_named(tmp_path, name, cause):
    with pytest.raises(UnseamError, match=cause):
        write_model(read_bytes(adder().bytes()), tmp_path / name)
    assert not list(tmp_path.iterdir())


@posix_only
def test_a_model_can_replace_its_own_file_through_a_link(tmp_path):
    path, link = saved(adder(), tmp_path), tmp_path / "link.tflite"
    link.symlink_to(path)
    path.chmod(0o600)
    model = read_model(link)
    write_model(model, link, reencode=True)
    assert link.is_symlink()
    assert path.read_bytes() == samples.reencoded(adder().bytes())
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    np.testing.assert_array_equal(weights_of(model).value, WEIGHTS)
