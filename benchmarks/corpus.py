"""The real models that the benchmarks use by default. They are kept outside the repository."""

import json
import os
from pathlib import Path

from unseam.ir import Model

MODELS = (
    Path(os.environ.get("UNSEAM_CORPUS", Path(__file__).parents[2] / "shared/corpus")) / "models"
)


def manifest_shapes(path: Path, model: Model) -> dict[str, list[int]]:
    """Those that a manifest.json beside the model gives for its dynamic inputs, by position."""
    manifest = path.with_name("manifest.json")
    hints = json.loads(manifest.read_text()).get(path.name, {}) if manifest.exists() else {}
    inputs = model.graphs[0].inputs
    return {inputs[int(place)].name: shape for place, shape in hints.get("shapes", {}).items()}
