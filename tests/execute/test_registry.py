import os

import pytest

from tests.execute.parts import prepared
from tests.packages import declare
from unseam import UnseamError
from unseam.api.list_backends import list_backends
from unseam.backend_api import BackendError
from unseam.execute import tensorflow
from unseam.execute.engines import backend_names, get_backend, probe, probing
from unseam.report.pages_text import backends_text

PLUGIN = """
import os, time
from unseam.backend_api import Backend, Device

class Good(Backend):
    def probe(self):
        return Device("npu", "Acme", str(os.getpid()))
    def prepare(self, part, settings, artefact=None):
        raise NotImplementedError

class Crashes(Good):
    def probe(self):
        os._exit(9)

class Hangs(Good):
    def probe(self):
        time.sleep(600)
"""
POINTS = """
[unseam.backends]
acme = acme_backends:Good
crashes = acme_backends:Crashes
hangs = acme_backends:Hangs
broken = acme_backends:Absent
gpu = acme_backends:Good
"""


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    (tmp_path / "acme_backends.py").write_text(PLUGIN)
    declare(tmp_path, "acme", POINTS)
    monkeypatch.syspath_prepend(tmp_path)


def test_names_and_aliases():
    assert backend_names()[:6] == ["xnnpack", "builtin", "gpu", "openvino", "npu", "flex"]
    assert get_backend("cpu") is get_backend("xnnpack")
    assert get_backend("reference") is get_backend("builtin")
    with pytest.raises(UnseamError, match="Did you mean openvino"):
        get_backend("OpenVin0")


def test_a_package_adds_back_ends_but_cannot_replace_ours(plugins):
    assert backend_names()[6:] == ["acme", "broken", "crashes", "hangs"]
    assert get_backend("gpu").target == "gpu"
    device = probe(get_backend("acme"))
    assert device.name == "Acme"
    assert device.version != str(os.getpid())


def test_a_probe_that_hangs_is_an_error_and_is_not_tried_again(plugins, monkeypatch):
    monkeypatch.setattr(probing, "TIME_LIMIT", 0.5)
    for _ in range(2):
        with pytest.raises(BackendError, match="no answer"):
            probe(get_backend("hangs"))
        monkeypatch.setattr(probing, "ChildProcess", None)


def test_the_list_survives_broken_back_ends(plugins, monkeypatch):
    monkeypatch.setattr(
        "unseam.api.list_backends.backend_names", lambda: ["broken", "crashes", "xnnpack"]
    )
    broken, crashes, working = found = list_backends()
    assert "cannot be loaded" in broken.problem
    assert "exit status 9" in crashes.problem
    assert [each.works for each in found] == [False, False, True]
    assert f"works on {working.device.name}" in backends_text(found)


@pytest.mark.skipif(tensorflow.is_installed(), reason="there is Flex")
def test_with_no_flex_the_message_has_the_ops_and_both_cures(monkeypatch):
    monkeypatch.setattr(probing, "ChildProcess", None)
    with pytest.raises(BackendError, match="no Flex delegate"):
        probe(get_backend("flex"))
    for name in ("flex", "xnnpack"):
        with pytest.raises(BackendError, match=r"FlexErf.*unseam fix.*install a TensorFlow"):
            prepared(name, "CUSTOM(f32[2], code='FlexErf', out=f32[2], options={'T': f32})")
