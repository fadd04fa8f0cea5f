import io
import random
import struct
import zipfile
from contextlib import suppress

import pytest

from tests.containers import litertlm, members, model_bytes, sections, task
from tests.graphs import SHUFFLE, WHOLE
from tests.tflite.samples import with_zip, zip_members
from unseam import ModelError
from unseam.ir.text import parse
from unseam.tflite import to_bytes
from unseam.tflite.containers import open_container

SMALL, OTHER = model_bytes(WHOLE), model_bytes(SHUFFLE)
LARGER = "ADD(f32[1, 9000], const(f32[1, 9000]))"


def opened(data):
    return open_container(memoryview(data), "file")


def written(data, models):
    file = io.BytesIO()
    opened(data).write(models, file)
    return file.getvalue()


def test_models_are_found_by_their_content_at_any_depth():
    inner = task({"TF_LITE_PREFILL_DECODE": SMALL, "lm": litertlm({"EMBEDDER": OTHER})}, b"\0" * 4)
    data = task(
        {"a.tflite": OTHER, "labels.txt": b"cat", "inner.task": inner, "__MACOSX/._a.tflite": b"?"}
    )
    container = opened(data)
    assert {name: bytes(container.model(name).source) for name in container.names} == {
        "a.tflite": OTHER,
        "inner.task/TF_LITE_PREFILL_DECODE": SMALL,
        "inner.task/lm/tf_lite_embedder": OTHER,
    }
    assert written(data, {}) == data


def test_a_model_with_appended_labels_is_no_container():
    assert opened(with_zip(SMALL)) is None


def test_a_litertlm_keeps_all_but_the_replaced_section():
    data = litertlm({"PREFILL_DECODE": SMALL, "EMBEDDER": OTHER}, weights={"EMBEDDER": b"w" * 9})
    copy = written(data, {"tf_lite_prefill_decode": parse(LARGER)})
    (about, before), (about_copy, after) = sections(data), sections(copy)
    assert about == about_copy and data[:32] == copy[:32]
    assert [each[:2] for each in before] == [each[:2] for each in after]
    assert [each[3] for each in after] == [model_bytes(LARGER), *(each[3] for each in before[1:])]
    assert all(start % 16384 == 0 for _, _, start, _ in after)


@pytest.mark.parametrize("front", [b"", b"\0" * 4])
def test_a_task_keeps_its_members_stored_and_aligned(front):
    inner = task({"é.tflite": with_zip(SMALL), "b.tflite": OTHER})
    data = task(
        {"x.binarypb": b"123", "inner.task": inner, "c.tflite": SMALL, "empty/": b""}, front
    )
    model = opened(data).model("inner.task/é.tflite")
    model.graphs = parse(LARGER).graphs
    model.graphs[0].edited = True
    copy = written(data, {"inner.task/é.tflite": model})
    assert copy.startswith(front + b"PK")
    found, inside = members(copy), members(members(copy)["inner.task"])
    assert list(found) == list(members(data))
    assert found | {"inner.task": inner} == members(data)
    assert inside == {"é.tflite": to_bytes(model), "b.tflite": OTHER}
    assert zip_members(inside["é.tflite"]) == zip_members(with_zip(SMALL))
    for content in (b"123", SMALL, *inside.values()):
        assert copy.index(content) % 64 == 0
    with zipfile.ZipFile(io.BytesIO(copy)) as archive:
        assert archive.comment == b"a comment"
        assert {each.date_time for each in archive.infolist()} == {(2024, 5, 6, 7, 8, 10)}


def test_a_packed_zip_is_read_and_written():
    data = task({"a.tflite": SMALL, "b.tflite": OTHER, "c": b""}, compression=zipfile.ZIP_DEFLATED)
    copy = written(data, {"a.tflite": parse(LARGER)})
    assert members(copy) == {"a.tflite": model_bytes(LARGER), "b.tflite": OTHER, "c": b""}


def nested(depth):
    return task({"in.task": nested(depth - 1)}) if depth > 1 else task({"a.tflite": SMALL})


def patched(data, mark, offset, form, value):
    copy = bytearray(data)
    struct.pack_into(form, copy, data.rindex(mark) + offset, value)
    return bytes(copy)


def refusals():
    two, lm = task({"a.tflite": SMALL, "b.tflite": SMALL}), litertlm({"PREFILL_DECODE": SMALL})
    packed = task({"a.tflite": SMALL}, compression=zipfile.ZIP_DEFLATED)
    end = struct.pack("<Q", 16384 + len(SMALL))
    return [
        ("cut short", two[:-30]),
        ("cut short", lm[:20]),
        ("cut short", lm[:16400]),
        ("version 2.7", lm[:8] + b"\2" + lm[9:]),
        ("sections cannot be read", lm[:32] + b"\xff" * 4 + lm[36:]),
        ("sections overlap", patched(lm, end, 0, "<Q", len(lm))),
        ("members overlap", patched(two, b"PK\1\2", 42, "<I", 0)),
        ("one name", two.replace(b"b.tflite", b"a.tflite")),
        ("one name", task({"x/a.tflite": SMALL, "x": nested(1)})),
        ("encrypted", patched(two, b"PK\1\2", 8, "<H", 1)),
        ("checksum is wrong", patched(two, b"TFL3", 40, "<I", 12345)),
        ("no .tflite model", task({"notes.txt": b"hello"})),
        ("file::a.tflite is a Git LFS", task({"a.tflite": b"version https://git-lfs"})),
        ("file::x/y is a damaged .task", task({"x": task({"y": two[:-30]})})),
        ("nest more than 4", nested(5)),
        ("unpacks to more than", patched(packed, b"PK\1\2", 24, "<I", 2**31)),
        ("more than 256 models", task({f"{n}.tflite": b"" for n in range(257)})),
    ]


@pytest.mark.parametrize(("cause", "data"), refusals(), ids=[cause for cause, _ in refusals()])
def test_a_damaged_or_oversized_one_is_refused(cause, data):
    with pytest.raises(ModelError, match=cause):
        container = opened(data)
        list(map(container.model, container.names))


def test_a_damaged_member_gets_no_new_checksum():
    data = task({"a.tflite": SMALL, "labels.txt": b"cat"}).replace(b"cat", b"car")
    with pytest.raises(ModelError, match="checksum"):
        written(data, {"a.tflite": parse(LARGER)})


@pytest.mark.parametrize("kind", ["litertlm", "task", "packed"])
def test_random_damage_is_never_a_traceback(kind):
    inside = {"a.tflite": SMALL, "b": nested(1)}
    data = {
        "litertlm": litertlm({"PREFILL_DECODE": SMALL}),
        "task": task(inside),
        "packed": task(inside, compression=zipfile.ZIP_DEFLATED),
    }[kind]
    rng, model = random.Random(0), parse(WHOLE)
    for _ in range(400):
        copy = bytearray(data)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(8, 500 if kind == "litertlm" else len(data))
            copy[at] = rng.choice([0, 1, 0x7F, 0x80, 0xFF, rng.randrange(256)])
        with suppress(ModelError):
            if container := opened(bytes(copy)):
                container.write(dict.fromkeys(container.names, model), io.BytesIO())
                list(map(container.model, container.names))
