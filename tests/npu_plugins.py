"""The environments in which the NPU compiler plugins are installed, if any."""

import os
from pathlib import Path

PYTHONS = {
    target: Path(python)
    for target in ("qualcomm", "intel-npu")
    if (python := os.environ.get(f"UNSEAM_{target.upper().replace('-', '_')}_PYTHON"))
}
