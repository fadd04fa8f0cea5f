"""A real shared library, through LiteRT's `load_delegate`."""

import gc

import numpy as np
import pytest

from tests.execute.parts import assert_same, prepared, values
from unseam.backend_api import BackendError
from unseam.execute.engines import get_backend, probe
from unseam.ir.text import parse

MIXED = "ABS(TANH(ABS(f32[4])))"


def test_the_library_computes_and_gets_its_options(tiny_delegate):
    x = values(4)
    by_settings = prepared(tiny_delegate, "ABS(f32[4])", offset="10")
    assert_same(by_settings.invoke([x], [None]), [10 + abs(x)])
    by_name = prepared(f"{tiny_delegate}?offset=1e+2", "ABS(f32[4])")
    assert_same(by_name.invoke([x], [None]), [100 + abs(x)])


def test_it_says_what_it_leaves_and_never_runs_that_on_the_cpu(tiny_delegate):
    assert list(get_backend(tiny_delegate).refusals(parse(MIXED))) == [1]
    with pytest.raises(BackendError, match="leaves TANH to the CPU"):
        prepared(tiny_delegate, MIXED)


@pytest.mark.parametrize(("fault", "cause"), [("create", "plugged in"), ("crash", "crashed")])
def test_a_bad_library_fails_its_probe(tiny_delegate, fault, cause):
    with pytest.raises(BackendError, match=cause):
        probe(get_backend(f"{tiny_delegate}?fault={fault}"))


def test_a_failed_call_is_an_error_and_the_delegate_outlives_its_kernels(tiny_delegate):
    executable = prepared(tiny_delegate, "ABS(f32[4])", fault="invoke")
    with pytest.raises(BackendError, match="the device is gone") as caught:
        executable.invoke([np.zeros(4, np.float32)], [None])
    executable.close()
    del caught  # its traceback held the interpreter; the library aborts if it went first
    gc.collect()


def test_a_file_that_is_missing_or_no_library(tmp_path):
    with pytest.raises(BackendError, match="there is no file"):
        probe(get_backend(f"delegate:{tmp_path / 'absent'}"))
    (tmp_path / "text").write_text("hello")
    for kind in ("delegate", "flex"):
        with pytest.raises(BackendError, match="cannot load"):
            prepared(f"{kind}:{tmp_path / 'text'}", "ABS(f32[4])")
