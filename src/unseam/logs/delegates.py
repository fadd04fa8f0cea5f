"""What logs call each delegate."""

import re
from functools import cache

_TARGETS = {
    "xnnpack": "xnnpack",
    "nnapi": "nnapi",
    "core ?ml": "coreml",
    "hexagon": "hexagon",
    "flex|select TF": "flex",
    "LITERT_|ML_?DRIFT": "gpu",
    "gpu|metal": "gpu-classic",
}


def delegate_named(word: str) -> str:
    """The target for a log's word, or the word itself."""
    return next((name for sign, name in _TARGETS.items() if re.search(sign, word, re.I)), word)


@cache
def family(delegate: str) -> str:
    """Both GPU delegates print the same lines, and so does NNAPI at every level."""
    return next((stem for stem in ("gpu", "nnapi") if delegate.startswith(stem)), delegate)
