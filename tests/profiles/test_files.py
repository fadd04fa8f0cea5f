import codecs
from dataclasses import replace

import pytest

from unseam import UnseamError
from unseam.profiles import DEVICES, default_profile, get_profile
from unseam.profiles.files import profile_text
from unseam.targets import TARGETS

PROFILE = """\
format = 1
title = "My board"

[cpu]
source = "the data sheet"
float_gmacs = 10
int8_gmacs = { value = 20, source = "a guess" }
memory_gbps = 5

[[accelerator]]
targets = ["nnapi", "gpu"]
float_gmacs = 100
int8_gmacs = 400
memory_gbps = 10
"""


def read(folder, text):
    (folder / "board.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return get_profile(folder / "board.toml")


def test_each_figure_has_its_own_source_or_its_table_s(tmp_path):
    cpu = read(tmp_path, PROFILE).cpu
    assert (cpu.float_gmacs, cpu.sources["float_gmacs"]) == (10, "the data sheet")
    assert (cpu.int8_gmacs, cpu.sources["int8_gmacs"]) == (20, "a guess")


def test_nnapi_stands_for_every_level(tmp_path):
    profile = read(tmp_path, PROFILE)
    assert profile.accelerator("nnapi-28").int8_gmacs == 400
    assert profile.accelerator("gpu-classic") is None


def test_a_file_is_read_as_windows_saves_it(tmp_path):
    text = PROFILE.replace("\n", "\r\n").replace("[cpu]", "[CPU]").replace('"gpu"', '"GPU"')
    assert read(tmp_path, codecs.BOM_UTF16_LE + text.encode("utf-16-le")) == read(tmp_path, PROFILE)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("memory_gbps = 5", "memory_gbs = 5", "line 8: .* Did you mean memory_gbps?"),
        ("{ value", "{ valeu", "line 7: .* Did you mean value?"),
        ("float_gmacs = 10\n", "float_gmacs = 0\n", "line 6: float_gmacs must be a number"),
        ("float_gmacs = 10\n", "float_gmacs = 1e200\n", "line 6: float_gmacs is too large"),
        ("memory_gbps = 10", "", "line 10: the key memory_gbps is missing"),
        ('"nnapi"', '"gpu"', "line 11: the target gpu is given twice"),
        ("= 400", "= 400\nleast_sync_ms = 2", "line 14: least_sync_ms .2. is above"),
        ("format = 1", "format = 2", "line 1: format 2 needs a later Unseam"),
    ],
)
def test_a_mistake_gets_its_line(tmp_path, old, new, message):
    with pytest.raises(UnseamError, match=message):
        read(tmp_path, PROFILE.replace(old, new))


def test_names_are_forgiving():
    assert get_profile("Pixel 4") is get_profile("pixel-4")
    with pytest.raises(UnseamError, match="Did you mean iphone-xs"):
        get_profile("iphone-x")


@pytest.mark.parametrize("name", DEVICES)
def test_a_built_in_profile_gives_sources_and_survives_writing(tmp_path, name):
    profile = get_profile(name)
    again = read(tmp_path, profile_text(profile))
    assert set(profile.targets) <= set(TARGETS)
    for before, after in zip(
        (profile.cpu, *profile.accelerators), (again.cpu, *again.accelerators), strict=True
    ):
        assert {"float_gmacs", "int8_gmacs", "memory_gbps", "dispatch_us"} <= before.sources.keys()
        assert before.sources.items() <= after.sources.items()
        assert replace(before, sources={}) == replace(after, sources={})


@pytest.mark.parametrize("target", TARGETS)
def test_every_target_has_a_default_profile(target):
    profile = default_profile(target)
    assert profile.accelerator(target) or TARGETS[target].on_cpu
