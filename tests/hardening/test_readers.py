"""The fuzzer's harnesses on seeded damage, without atheris, and the faults that it found."""

import io
from random import Random

import numpy as np
import pytest

from fuzz.readers import READERS, accepts, damaged
from tests.logs.samples import BENCHMARK
from tests.tflite.samples import adder
from unseam import UnseamError, check
from unseam.api.settings import read_settings
from unseam.ir.text import parse
from unseam.logs.parser import parse_log
from unseam.tflite import to_bytes

_CASES = {"model": 150, "log": 30}


@pytest.mark.parametrize("name", READERS)
def test_damage_is_survived_or_refused(tmp_path, name):
    reader, rng = READERS[name], Random(0)
    seeds = reader.seeds()
    assert accepts(reader, seeds[0], tmp_path)
    inputs = [damaged(reader, rng.choice(seeds), rng) for _ in range(_CASES.get(name, 80))]
    accepted = [data for data in inputs if accepts(reader, data, tmp_path)]
    assert set(accepted) - set(seeds), "no damaged input got past the reader"


@pytest.mark.parametrize(
    "text",
    [
        "TRANSPOSE(f32[1, 2, 3, 4], [0.0, 2.0, 1.0, 3.0], out=f32[1, 3, 2, 4])",
        "CUMSUM(f32[1, 2, 3, 4], 1.0, out=f32[1, 2, 3, 4])",
        "DEPTH_TO_SPACE(f32[1, 2, 2, 4], block_size=0, out=f32[1, 4, 4, 1])",
        "CONV_2D(f32[1, 2, 2, 4], const(f32[4, 1, 1, 4]), None, stride_h=0, out=f32[1, 2, 2, 4])",
    ],
)
def test_senseless_operands_are_reported(tmp_path, text):
    assert accepts(READERS["model"], to_bytes(parse(text)), tmp_path)


def _npy(shape):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({shape},)}}\n".encode()
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header + bytes(16)


def _encrypted_npz():
    file = io.BytesIO()
    np.savez(file, x=np.ones(4))
    data = bytearray(file.getvalue())
    data[data.index(b"PK\1\2") + 8] |= 1
    return bytes(data)


@pytest.mark.parametrize(
    "data", [_npy(2**64), _npy(True), _npy("9" * 5000), _encrypted_npz()], ids=range(4)
)
def test_arrays_that_numpy_chokes_on_are_refused(tmp_path, data):
    assert accepts(READERS["samples"], _npy(4), tmp_path)
    assert not accepts(READERS["samples"], data, tmp_path)


@pytest.mark.parametrize("filler", [" ", "\t", "1"])
def test_a_log_with_an_endless_line_is_still_read(filler):
    noisy = f"{BENCHMARK}\nRESHAPE{filler * 500_000}x\n"
    assert parse_log(noisy) == parse_log(BENCHMARK) != []


def test_a_pattern_too_deep_to_search_matches_nothing(tmp_path):
    (tmp_path / "pyproject.toml").write_text(f'[tool.unseam]\nmodels = "{"**/" * 2000}x"')
    with pytest.raises(UnseamError, match="no file matches"):
        read_settings(tmp_path / "pyproject.toml").get("models")


@pytest.mark.parametrize("argument", ["models", "targets", "device", "log"])
def test_a_name_too_long_for_the_system_is_refused(argument):
    arguments = {"models": adder().bytes(), "targets": "gpu", argument: "x" * 300 + ".toml"}
    with pytest.raises(UnseamError, match="xxx"):
        check(**arguments)
