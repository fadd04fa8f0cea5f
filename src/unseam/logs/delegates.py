"""What logs call each delegate."""

import re
from functools import cache

SOME_NPU = "an NPU plugin"  # the log does not say whose
ON_OPENGL = "gpu-classic-gl"

_TARGETS = {
    "xnnpack": "xnnpack",
    "nnapi": "nnapi",
    "core ?ml": "coreml",
    "hexagon": "hexagon",
    "qnn": "qualcomm",
    "flex|select TF": "flex",
    "LITERT_|ML_?DRIFT": "gpu",
    "gpu|metal": "gpu-classic",
}


def delegate_named(word: str) -> str:
    """The target for a log's word, or the word itself."""
    return next((name for sign, name in _TARGETS.items() if re.search(sign, word, re.I)), word)


@cache
def family(delegate: str) -> str:
    """Both GPU delegates print the same lines; so do NNAPI's levels, and Vela for every chip."""
    stems = ("gpu", "nnapi", "ethos", "xnnpack")
    return next((stem for stem in stems if delegate.startswith(stem)), delegate.partition("@")[0])
