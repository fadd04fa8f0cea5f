"""LiteRT's GPU accelerator (ML Drift), as CompiledModel loads it.

The rules follow `ml_drift_delegate/tflite/model_builder.cc`, corrected wherever the released
WebGPU accelerator does otherwise, on a software driver. Android runs it on OpenCL or OpenGL, and
iOS on Metal. Those choose the same ops, but have kernels of their own: a phone may lack some of the
hazards below, and have others.
"""

from unseam.targets.gpu.table import CHECKS
from unseam.targets.policies import keep_float16_if_whole
from unseam.targets.releases import FIRST_COMPILED_MODEL
from unseam.targets.rule import own_checks
from unseam.targets.target import Target

TARGET = Target(
    name="gpu",
    title="LiteRT's GPU accelerator (CompiledModel)",
    upstream="LiteRT 2.4",
    evidence="checked against the delegate, on WebGPU with a software driver",
    checks=[*CHECKS, *own_checks(__name__)],
    max_partitions=1,
    on_cpu=False,
    is_delegate=True,
    engine="gpu",
    choose=keep_float16_if_whole,
    least_runtime=FIRST_COMPILED_MODEL.ops,
    sound_in_litert_lm=("HAZ108", "RANK105"),
    if_split="A split model does not load on the GPU alone: the app must ask for the CPU too.",
)
