"""The interpreters that have outside tools, by the marker of the tests that need each."""

import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

INSTALLED = Path(__file__).parents[1] / ".tools"  # by scripts/test-tools.sh
SSHD = shutil.which("sshd") or shutil.which("sshd", path="/usr/sbin")


def _python(marker, package=None):
    if named := os.environ.get(f"UNSEAM_{marker.upper()}_PYTHON"):
        return Path(named)
    if (installed := INSTALLED / marker / "bin/python").exists():
        return installed
    return Path(sys.executable) if package and find_spec(package) else None


PYTHONS = {
    "vela": _python("vela", "ethosu"),
    "quantizer": _python("quantizer", "ai_edge_quantizer"),
    "model_explorer": _python("model_explorer", "model_explorer"),
    "mediapipe": _python("mediapipe", "mediapipe"),
    "qualcomm": _python("qualcomm"),
    "intel_npu": _python("intel_npu"),
    "classic_gpu": _python("classic_gpu"),
    "old_runtime": _python("old_runtime"),
    "old_gpu": _python("old_gpu"),
}
