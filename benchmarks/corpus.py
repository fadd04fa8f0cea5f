"""The models that the benchmarks use by default: `models/` in the folder that UNSEAM_CORPUS names.

A `manifest.json` beside the models is optional. By file name, it gives `shapes` for dynamic inputs,
and lists the inputs that take `pictures`. Those are read from `pictures.npy` in the folder above.
"""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from unseam.ir import Array, Model

MODELS = Path(os.environ.get("UNSEAM_CORPUS", ".")) / "models"


def manifest_shapes(path: Path, model: Model) -> dict[str, list[int]]:
    """Those that a manifest.json beside the model gives for its dynamic inputs, by position."""
    hints, inputs = _hints(path), model.graphs[0].inputs
    return {inputs[int(place)].name: shape for place, shape in hints.get("shapes", {}).items()}


def manifest_pictures(path: Path, model: Model) -> dict[int, list[Array]]:
    """Photographs for each 8-bit input that the manifest calls a picture, by position."""
    found = {}
    for position in _hints(path).get("pictures", ()):
        tensor = model.graphs[0].inputs[position]
        pictures = np.load(path.resolve().parents[1] / "pictures.npy")
        rows, columns = (np.arange(n) * pictures.shape[1] // n for n in tensor.shape[1:3])
        pixels = pictures[:, None, rows][:, :, :, columns].astype(int) + tensor.dtype.limits[0]
        found[position] = list(np.ascontiguousarray(pixels, tensor.dtype.numpy))
    return found


def _hints(path: Path) -> dict[str, Any]:
    manifest = path.with_name("manifest.json")
    return json.loads(manifest.read_text()).get(path.name, {}) if manifest.exists() else {}
