import inspect
import subprocess
import sys
from typing import get_args, get_type_hints

import pytest

import unseam
from tests import graphs
from tests.graphs import saved
from unseam.testing import assert_accelerated


def test_a_path_or_bytes_passes(tmp_path):
    path = saved(tmp_path, graphs.WHOLE)
    for model in (path, str(path), tmp_path, path.read_bytes(), memoryview(path.read_bytes())):
        assert assert_accelerated(model, ["gpu", "xnnpack"]).gates.passed


def test_the_message_says_why_and_what_to_do(tmp_path):
    with pytest.raises(AssertionError) as caught:
        assert_accelerated(saved(tmp_path, graphs.SHUFFLE))
    for part in ("--require-whole is not met", "rank 5, limit 4", "#2 TRANSPOSE", "unseam fix"):
        assert part in str(caught.value)
    assert "\x1b" not in str(caught.value)


def test_other_gates_replace_the_default(tmp_path):
    content = saved(tmp_path, graphs.SHUFFLE).read_bytes()
    assert_accelerated(content, gates=unseam.Gates(fail_on="hazard"))
    with pytest.raises(unseam.UnseamError, match="could never fail"):
        assert_accelerated(content, gates=unseam.Gates())


def test_a_baseline_for_bytes(tmp_path):
    whole, split = (saved(tmp_path, graph).read_bytes() for graph in (graphs.WHOLE, graphs.SHUFFLE))
    path = tmp_path / "base.toml"
    unseam.check(whole, "gpu", gates=unseam.Gates(baseline=path, update_baseline=True))
    assert_accelerated(whole, gates=unseam.Gates(baseline=path))
    with pytest.raises(AssertionError, match="whole to partial"):
        assert_accelerated(split, gates=unseam.Gates(baseline=path))
    with pytest.raises(unseam.UnseamError, match="have no names"):
        unseam.check([whole, split], gates=unseam.Gates(baseline=path))


def test_every_public_function_that_takes_a_model_takes_bytes():
    functions = [each for name in dir(unseam) if inspect.isfunction(each := getattr(unseam, name))]
    hints = {
        f"{function.__name__}({name})": hint
        for function in functions
        for name, hint in get_type_hints(function).items()
        if name in ("model", "models", "other", "source")
    }
    assert {"check(models)", "fix(model)", "profile(model)"} <= set(hints)
    assert [name for name, hint in hints.items() if bytes not in get_args(hint)] == []


def test_it_needs_neither_pytest_nor_a_runtime():
    script = "import sys, unseam.testing; sys.exit(any(map(sys.modules.get, sys.argv[1:])))"
    subprocess.run([sys.executable, "-c", script, "pytest", "ai_edge_litert"], check=True)
