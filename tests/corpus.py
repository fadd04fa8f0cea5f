"""Real models, kept outside the repository. Tests marked `corpus` skip without them."""

import json
import os
from pathlib import Path

CORPUS = Path(os.environ.get("UNSEAM_CORPUS", Path(__file__).parents[2] / "shared/corpus"))


def models(folder="models"):
    return sorted((CORPUS / folder).glob("*.tflite"))


def stock(path):
    """What stock LiteRT was measured to do with a corpus file."""
    entry = json.loads(path.with_name("stock.json").read_text())[path.name]
    return entry.get("model", entry)


def runnable(folder="models"):
    return [path for path in models(folder) if "failed" not in stock(path)["xnnpack"]]
