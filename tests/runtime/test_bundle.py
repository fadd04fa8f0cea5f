import io
import json
import random
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import unseam
from tests.runtime.plans import CHAIN, FORK, assert_right, backends, placed, session
from unseam.execute.cache import Cache
from unseam.runtime.bundle import bundle_bytes, read_bundle


@pytest.fixture(scope="module")
def plan():
    return placed(FORK, "openvino", ("xnnpack", "openvino"), "builtin")


def edited(plan, edit):
    result = io.BytesIO()
    source = zipfile.ZipFile(io.BytesIO(bundle_bytes(plan)))
    manifest = json.loads(source.read("manifest.json"))
    edit(manifest)
    with zipfile.ZipFile(result, "w") as archive:
        for name in source.namelist():
            is_manifest = name == "manifest.json"
            archive.writestr(name, json.dumps(manifest) if is_manifest else source.read(name))
    return result.getvalue()


def test_a_bundle_holds_the_whole_plan(plan):
    content = bundle_bytes(plan)
    again = read_bundle(content)
    assert again.schedules == plan.schedules
    assert bundle_bytes(again) == content
    loaded = session(again)
    assert_right(loaded, plan)
    assert backends(loaded) == ["openvino", "xnnpack", "openvino", "builtin"]


def _set(*path, to):
    def edit(manifest):
        for key in path[:-1]:
            manifest = manifest[key]
        manifest[path[-1]] = to

    return edit


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (_set("format", to=2), "format 2, which needs a newer Unseam"),
        (_set("threads", to="many"), "no valid 'threads'"),
        (_set("original", to="../../secret.tflite"), "it lacks '../../secret.tflite'"),
        (_set("original", to="manifest.json"), "a model in it cannot be read"),
        (_set("schedules", to=[]), "not for the model's signatures"),
        (_set("schedules", 0, "outputs", to=[9]), "never written"),
        (_set("schedules", 0, "stages", 1, 1, "inputs", to=[2]), "before it is written"),
        (_set("schedules", 0, "stages", 2, 0, "inputs", to=[2]), "does not take"),
        (_set("schedules", 0, "shapes", to=[[1, 9, 9, 4]]), "bucket does not fit"),
        (_set("schedules", 0, "arenas", 0, "offsets", to=[[1, 0], [3, 0]]), "overlap"),
        (_set("schedules", 0, "arenas", 0, "size", to=2**50), "larger than all"),
    ],
)
def test_a_wrong_manifest_is_refused(plan, edit, message):
    with pytest.raises(unseam.UnseamError, match=message):
        unseam.load(edited(plan, edit))


def test_damage_is_refused_or_harmless(plan):
    content, rng = bundle_bytes(plan), random.Random(0)
    for _ in range(300):
        at = rng.randrange(len(content))
        flipped = content[:at] + bytes([content[at] ^ 1 << rng.randrange(8)]) + content[at + 1 :]
        for damaged in (flipped, content[:at]):
            try:
                assert bundle_bytes(read_bundle(damaged)) == content
            except unseam.UnseamError as error:
                assert "damaged" in str(error) or "no bundle" in str(error)


@pytest.mark.parametrize("backend", ["delegate:/no/such.so", "flex:/no/such.so", "unheard-of"])
def test_a_bundle_loads_no_library_and_survives_an_unknown_back_end(plan, backend):
    content = edited(plan, _set("partitions", 1, "backend", to=backend))
    loaded = session(read_bundle(content))
    assert_right(loaded, plan)
    (event,) = loaded.events
    assert ("cannot load a library" if ":" in backend else "unknown back end") in event.cause


def test_a_damaged_artefact_is_compiled_again():
    plan = placed("TANH(f32[1, 8])", "openvino")
    plan.partitions[0].artefact = b"not compiled code"
    loaded = unseam.load(bundle_bytes(plan), strict=True)
    assert_right(loaded, plan)


@pytest.mark.gpu
def test_a_plan_for_a_real_gpu_does_not_run_on_a_software_one():
    plan = placed(CHAIN, "gpu", "xnnpack", "xnnpack", "xnnpack")
    planned = plan.partitions[0].device
    plan.partitions[0].device = replace(planned, software=False)
    assert backends(session(plan))[0] == ("xnnpack" if planned.software else "gpu")


def test_the_cache_survives_damage_and_concurrent_writers(tmp_path):
    cache, values = Cache(tmp_path), [bytes([n]) * 50_000 for n in range(4)]

    def write_and_read(value):
        for _ in range(10):
            Cache(tmp_path).put("key", value)
            assert cache.get("key") in values

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_and_read, values))
    (entry,) = tmp_path.iterdir()
    for damaged in (entry.read_bytes()[:-1], entry.read_bytes()[:-1] + b"x", b""):
        entry.write_bytes(damaged)
        assert cache.get("key") is None


def test_the_cache_stays_within_its_size(tmp_path):
    cache = Cache(tmp_path, most_bytes=3500)
    for number in range(6):
        cache.put(number, bytes(1000))
    assert len(list(tmp_path.iterdir())) == 3
    Cache(tmp_path / next(tmp_path.iterdir()).name / "below a file").put("key", b"lost")
