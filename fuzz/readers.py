"""Each reader, with the code that goes on to use what it read. None starts LiteRT."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from random import Random
from typing import NamedTuple

from fuzz import damage, seeds
from tests.logs.samples import shuffle
from tests.tflite.samples import adder
from unseam import Gates, UnseamError, arena, check
from unseam.api.check import CheckResult
from unseam.api.settings import read_settings
from unseam.compare.labels import load_labels
from unseam.compare.samples import load_samples
from unseam.execute.interface import Device
from unseam.ir.text import parse
from unseam.report.arena_text import arena_text
from unseam.report.as_json import as_json, plain_fields
from unseam.report.check_markdown import check_markdown
from unseam.report.check_text import check_text
from unseam.report.fleet_text import fleet_text
from unseam.report.model_explorer import as_overlay
from unseam.report.sarif import as_sarif
from unseam.runtime.bundle import bundle_bytes, read_bundle
from unseam.runtime.policy import ModelIdentity, read_policy
from unseam.targets.catalogue import distinct_names
from unseam.tflite import read_bytes, read_model, to_bytes

_SPLIT = """
    x = CONV_2D(f32[1, 4, 4, 2], const(f32[2, 1, 1, 2]), const(f32[2]))
    y = ADD(TANH(RESHAPE(x, [1, 2, 2, 4, 2])), 1.0)
"""


class Reader(NamedTuple):
    file_name: str
    seeds: Callable[[], list[bytes]]
    mutate: damage.Mutator
    use: Callable[[Path], object]


def _model(path: Path) -> None:
    model = read_model(path)
    with suppress(UnseamError):
        written = to_bytes(model, reencode=True)
        try:
            read_bytes(written)
        except UnseamError as error:
            raise AssertionError(f"it cannot be read once it has been written: {error}") from None
    # Chosen by the content, so that a finding repeats.
    rng = Random(zlib.crc32(path.read_bytes()))
    _report(check(path, ["gpu", "xnnpack", *rng.sample(distinct_names(), 2)]), rng.random() < 0.1)
    arena_text(arena(path, seconds=0), True)


def _report(result: CheckResult, with_page: bool = False) -> None:
    for shown in (check_text(result, False), check_text(result, True), fleet_text(result, 100)):
        assert "\x1b[2J" not in shown, "an escape sequence from the file reaches the terminal"
    as_json(**plain_fields(result))
    check_markdown(result).encode()
    as_sarif(result)
    with suppress(UnseamError):
        as_overlay(result)
    if with_page:
        result.to_html().encode()


def _bundle(path: Path) -> None:
    bundle_bytes(read_bundle(path))


@cache
def _split_model() -> bytes:
    return to_bytes(parse(_SPLIT))


@cache
def _logged_model() -> bytes:
    return to_bytes(shuffle())


def _policy(path: Path) -> None:
    device = Device("gpu", "Mali-G78", "1.0", "Tensor", "25.0.1", False)
    read_policy(path).veto("gpu", device, ModelIdentity("pose.tflite", "3f9a1c07" * 8))


def _settings(path: Path) -> None:
    settings = read_settings(path)
    for name in settings.values:
        with suppress(UnseamError):
            settings.get(name)


def _labels(data: bytes, rng: Random) -> bytes:
    return rng.choice([damage.json_text, damage.text])(data, rng)


def _samples(data: bytes, rng: Random) -> bytes:
    return (damage.zipped if data.startswith(b"PK") else damage.array)(data, rng)


READERS = {
    "model": Reader("model.tflite", seeds.models, damage.model, _model),
    "bundle": Reader("model.unseam", seeds.bundles, damage.zipped, _bundle),
    "target": Reader(
        "chip.toml", seeds.targets, damage.text, lambda path: _report(check(_split_model(), path))
    ),
    "profile": Reader(
        "device.toml",
        seeds.profiles,
        damage.text,
        lambda path: _report(check(_split_model(), ["gpu", "xnnpack", "ethos-u55"], device=path)),
    ),
    "policy": Reader("policy.toml", seeds.policies, damage.text, _policy),
    "log": Reader(
        "log.txt",
        seeds.device_logs,
        damage.text,
        lambda path: _report(check(_logged_model(), log=path)),
    ),
    "baseline": Reader(
        "baseline.toml",
        seeds.baselines,
        damage.text,
        lambda path: _report(check(_split_model(), "gpu", gates=Gates(baseline=path))),
    ),
    "settings": Reader("pyproject.toml", seeds.settings, damage.text, _settings),
    "labels": Reader(
        "labels.txt", seeds.labels, _labels, lambda path: load_labels(path, ["a.png", "b.png"])
    ),
    "samples": Reader(
        "samples.npz",
        seeds.samples,
        _samples,
        lambda path: load_samples(path, read_bytes(adder().bytes())),
    ),
    "lifetimes": Reader(
        "table.csv",
        seeds.lifetimes,
        damage.text,
        lambda path: arena_text(arena(path, seconds=0), True),
    ),
}


def accepts(reader: Reader, data: bytes, folder: Path) -> bool:
    """False if the reader refuses the input. Anything else that goes wrong is raised."""
    path = folder / reader.file_name
    path.unlink(missing_ok=True)  # the last input may still be mapped
    path.write_bytes(data)
    try:
        reader.use(path)
    except UnseamError:
        return False
    return True


def damaged(reader: Reader, data: bytes, rng: Random) -> bytes:
    for _ in range(rng.choice([1, 1, 2])):
        data = (reader.mutate if rng.random() < 0.85 else damage.any_bytes)(data, rng)
    return data
