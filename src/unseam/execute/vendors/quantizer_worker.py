"""Run by the interpreter that has ai-edge-quantizer, which need not have Unseam.

Arguments: a folder, the bits of an activation, and "float" or "integer" for the interface. It reads
`float.tflite` and the `.npz` samples in the folder, and writes `quantised.tflite` there.
"""

import sys
from importlib import import_module
from pathlib import Path

import numpy as np

NOT_INSTALLED = 3


def main(folder: Path, bits: int, interface: str) -> None:
    try:
        api = import_module("ai_edge_quantizer.quantizer")
    except ImportError:
        sys.exit(NOT_INSTALLED)
    calibration = import_module("ai_edge_quantizer.calibrator")
    recipes = import_module("ai_edge_quantizer.recipe_manager")
    updates = import_module("ai_edge_quantizer.utils.qsv_utils")
    recipe = recipes.RecipeManager()
    recipe.add_static_config(".*", "*", activation_num_bits=bits, weight_num_bits=8)
    for edge in ("INPUT", "OUTPUT") if interface == "float" else ():
        recipe.add_quantization_config(".*", edge, algorithm_key="no_quantize")
    model = (folder / "float.tflite").read_bytes()
    # The default is a slow moving average, in which the first of a few samples is nearly all.
    calibrator = calibration.Calibrator(model, 1, qsv_update_func=updates.min_max_update)
    (signature,) = calibrator.get_signature_list()
    for path in sorted(folder.glob("*.npz")):
        with np.load(path) as sample:
            calibrator.calibrate({signature: [dict(sample)]}, recipe)
    quantizer = api.Quantizer(bytearray(model), recipe.get_quantization_recipe())
    result = quantizer.quantize(calibrator.get_model_qsvs(), enable_progress_report=False)
    (folder / "quantised.tflite").write_bytes(result.quantized_model)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
