"""The models that the benchmarks use by default: `models/` in the folder that UNSEAM_CORPUS names.

A `manifest.json` beside the models is optional. By file name, it gives `shapes` for dynamic inputs,
`integer_ranges`, and the inputs that take `pictures`. Those are read from `pictures.npy` in the
folder above. `scripts/trained_models.py` makes such a folder of trained models.
"""

import json
import os
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from unseam.compare.inputs import Kind, Sample, draw_inputs
from unseam.ir import Array, Model
from unseam.ir.copying import copy_model
from unseam.ir.shapes import is_sized

MODELS = Path(os.environ.get("UNSEAM_CORPUS", ".")) / "models"


def manifest_shapes(path: Path, model: Model) -> dict[str, list[int]]:
    """Those that a manifest.json beside the model gives for its dynamic inputs, by position."""
    hints, inputs = _hints(path), model.graphs[0].inputs
    return {inputs[int(place)].name: shape for place, shape in hints.get("shapes", {}).items()}


def manifest_pictures(path: Path, model: Model) -> dict[int, list[Array]]:
    """Photographs for each input that the manifest calls a picture, by position."""
    found = {}
    for position in _hints(path).get("pictures", ()):
        tensor = model.graphs[0].inputs[position]
        pictures = np.load(path.resolve().parents[1] / "pictures.npy")
        rows, columns = (np.arange(n) * pictures.shape[1] // n for n in tensor.shape[1:3])
        pixels = pictures[:, None, rows][:, :, :, columns].astype(int)
        pixels = pixels / 255 if tensor.dtype.is_float else pixels + tensor.dtype.limits[0]
        found[position] = list(np.ascontiguousarray(pixels, tensor.dtype.numpy))
    return found


def manifest_sample(path: Path, model: Model, seed: int = 0) -> Sample:
    """Inputs as the manifest describes them. The others are positive noise."""
    graph = model.graphs[0]
    ranges = _hints(path).get("integer_ranges", {})
    bounds = {graph.inputs[int(place)]: (low, high) for place, (low, high) in ranges.items()}
    shapes = {name: tuple(shape) for name, shape in manifest_shapes(path, model).items()}
    sample = draw_inputs(graph, seed, bounds, shapes, Kind.POSITIVE)
    for position, pictures in manifest_pictures(path, model).items():
        sample[position] = pictures[seed % len(pictures)]
    return sample


def with_real_shapes(original: Model, inputs: Sample, outputs: Sample) -> Model:
    """CompiledModel's buffers go by the shapes that a file declares, and a detector's has none."""
    model = copy_model(original)
    graph = model.graphs[0]
    for tensors, values in ((graph.inputs, inputs), (graph.outputs, outputs)):
        for tensor, value in zip(tensors, values, strict=False):
            if not is_sized(tensor):
                tensor.shape, tensor.signature, graph.edited = value.shape, None, True
    return model


def summary(gains: Sequence[float]) -> str:
    mean, median = statistics.geometric_mean(gains), statistics.median(gains)
    figures = f"geometric mean {mean:.2f}, median {median:.2f}, least {min(gains):.2f}"
    return f"Speed-up over {len(gains)} models: {figures}."


def _hints(path: Path) -> dict[str, Any]:
    manifest = path.with_name("manifest.json")
    return json.loads(manifest.read_text()).get(path.name, {}) if manifest.exists() else {}
