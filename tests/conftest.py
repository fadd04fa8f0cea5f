import os
import platform
import sys
from functools import cache
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

from tests.corpus import CORPUS
from tests.tools import PYTHONS, SSHD
from unseam.execute import LiteRT, tensorflow

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--every-target", action="store_true", help="Follow advice on all targets.")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UNSEAM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def litert():
    with LiteRT(time_limit=120) as judge:
        yield judge


@pytest.fixture(autouse=True)
def _gpu_driver(request):
    if request.node.get_closest_marker("gpu") and not request.getfixturevalue("litert").gpu:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("LiteRT's GPU accelerator finds no driver; scripts/software-gpu.sh installs one")


@cache
def _absent():
    """For each marker whose tests cannot run here: why, and whether CI should have seen to it."""
    absent = {
        marker: (f"needs {marker}; scripts/test-tools.sh installs it", True)
        for marker, python in PYTHONS.items()
        if python is None
    }
    if not tensorflow.is_installed():
        how = "after scripts/test-tools.sh, run .tools/tensorflow/bin/pytest -m tensorflow"
        absent["tensorflow"] = f"needs tensorflow; {how}", True
    if not SSHD:
        absent["ssh"] = "needs OpenSSH's server; scripts/system-tools.sh installs it", True
    if not find_spec("tflite_micro"):
        absent["micro"] = "needs TFLite Micro; the test extra installs it on x86-64 Linux", False
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        for marker in absent.keys() & {"qualcomm", "intel_npu", "classic_gpu"}:
            absent[marker] = f"needs {marker}, which is for x86-64 Linux", False
    if not CORPUS.is_dir():
        absent["corpus"] = "needs real models, in the folder that UNSEAM_CORPUS names", False
    return absent


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Skipping in one place makes the summary one line for each cause."""
    for marker, (why, is_for_ci) in _absent().items():
        if item.get_closest_marker(marker):
            (pytest.fail if is_for_ci and os.environ.get("CI") else pytest.skip)(why)
