"""Export a language model with the official exporter: `language_export.py NAME RECIPE OUT`.

It runs in the environment that `pretrained.py` describes, without the package `kernels`.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import ai_edge_litert.schema_py_generated

# Two of the exporter's modules take that one from TensorFlow, which it does not depend on.
sys.modules.setdefault("tensorflow.lite.python", ai_edge_litert)
os.environ["USE_HUB_KERNELS"] = "0"  # or transformers insists on them


def main(name: str, recipe: str, out: str) -> None:
    from litert_torch.generative.export_hf import export

    with tempfile.TemporaryDirectory(dir=Path(out).parent) as folder:
        export.export(
            name, folder, prefill_lengths=[32], cache_length=128, quantization_recipe=recipe
        )
        (made,) = Path(folder).rglob("*.litertlm")
        shutil.move(made, out)


if __name__ == "__main__":
    main(*sys.argv[1:])
