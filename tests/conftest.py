import os
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.corpus import CORPUS
from tests.npu_plugins import PYTHONS
from tests.tools import MODEL_EXPLORER, QUANTIZER, VELA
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


def pytest_collection_modifyitems(config, items):
    present = {"corpus": Path(CORPUS).is_dir(), "tensorflow": tensorflow.is_installed()}
    present |= {"qualcomm": "qualcomm" in PYTHONS, "intel_npu": "intel-npu" in PYTHONS}
    present |= {"vela": VELA is not None, "quantizer": QUANTIZER is not None}
    present |= {"model_explorer": MODEL_EXPLORER is not None}
    present |= {"micro": find_spec("tflite_micro") is not None}
    for marker in (marker for marker in present if not present[marker]):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker(marker)])
        items[:] = [item for item in items if not item.get_closest_marker(marker)]
