"""Graph edits that keep a model's function. Any module in a subpackage is found by itself."""

import importlib
import pkgutil
from functools import cache

from unseam.ir import Op
from unseam.rewrites.rewrite import REGISTRY, Rewrite


@cache
def _load() -> None:
    for module in pkgutil.walk_packages(__path__, __name__ + "."):
        if module.name.count(".") > __name__.count(".") + 1:
            importlib.import_module(module.name)


def all_rewrites() -> list[Rewrite]:
    """Every rewrite, in the order in which they are tried."""
    _load()
    return sorted(REGISTRY.values(), key=lambda rewrite: (rewrite.order, rewrite.name))


@cache
def rewrites_naming(op_type: str, code: str) -> list[Rewrite]:
    """Only running them shows which findings they really clear."""
    return [each for each in all_rewrites() if each.covers(op_type) and each.names(code)]


def has_builtin_form(op: Op) -> bool:
    """Whether some rewrite knows this custom op by name."""
    _load()
    return any(each.custom_ops is not None and each.knows(op) for each in REGISTRY.values())
