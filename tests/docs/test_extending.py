"""Each file that docs/extending.md shows is enough by itself, in a copy of the package."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.docs.manual import ROOT, Page

FILES = {
    block.directions["source"]: block.text
    for block in Page(ROOT / "docs/extending.md").blocks
    if "source" in block.directions
}
PRELUDE = """
import unseam
from unseam.ir.shapes import CannotInfer
from unseam.ir.text import parse
from unseam.tflite import to_bytes

def model(text):
    return bytes(to_bytes(parse(text)))
"""
# Each prints False without the file, and True with it.
EFFECTS = {
    "rewrites/lowering/all_as_any.py": """
layer = "CONV_2D(f32[1, 64, 64, 32], const(f32[32, 3, 3, 32]), const(f32[32]))"
result = unseam.fix(model(f"REDUCE_ALL(GREATER({layer}, -1.0), [3])"), "nnapi", "out.tflite")
assert result.verification.passed
is_whole = result.targets["nnapi"].after.outcome == "whole"
assert bool(unseam.explain("REDUCE_ALL").text) != is_whole  # why it has no rewrite
print(is_whole)
""",
    "targets/coreml/large_mean.py": """
result = unseam.check(model("MEAN(f32[1, 65, 64, 8], [1, 2], keep_dims=True)"), "coreml")
print("SIZE599" in [reason.code for reason in result.models[0].targets["coreml"].reasons])
""",
    "ir/ops/clamp.py": """
try:
    (op,) = parse("STABLEHLO_CLAMP(0.0, f32[2, 3], 6.0)").graphs[0].ops
    print(op.output.shape == (2, 3) and op["high"].value == 6)
except CannotInfer:
    print(False)
""",
}


@pytest.mark.parametrize("path", FILES | EFFECTS)
def test_one_new_file_is_enough(path, tmp_path):
    shutil.copytree(ROOT / "src/unseam", tmp_path / "unseam")

    def has_effect():
        command = [sys.executable, "-c", PRELUDE + EFFECTS[path]]
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    assert has_effect() == "False"
    (tmp_path / "unseam" / path).write_text(FILES[path], encoding="utf-8")
    assert has_effect() == "True"
