"""The interpreters that have other tools. Tests that need one run only where it is."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path


def _python(variable, package):
    named = os.environ.get(variable) or (sys.executable if find_spec(package) else None)
    return named and Path(named)


VELA = _python("UNSEAM_VELA_PYTHON", "ethosu")
MODEL_EXPLORER = _python("UNSEAM_MODEL_EXPLORER_PYTHON", "model_explorer")
QUANTIZER = _python("UNSEAM_QUANTIZER_PYTHON", "ai_edge_quantizer")
