"""Find out why a `.tflite` model falls back from its accelerator, and rewrite it so it does not.

The public API is the names below, and those of `unseam.webnn`, `unseam.testing` and
`unseam.backend_api`. Every other module is internal, and may change in any release.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unseam._version import __version__
from unseam.display import Displayable
from unseam.errors import ModelError, UnseamError

if TYPE_CHECKING:
    from unseam.rewrites.custom.registry import decomposition
    from unseam.runtime.session import Session
    from unseam.workflows.arena.result import ArenaResult
    from unseam.workflows.arena.run import arena
    from unseam.workflows.bench.result import BenchResult
    from unseam.workflows.bench.run import bench
    from unseam.workflows.check import CheckResult, check
    from unseam.workflows.compile.result import CompileResult
    from unseam.workflows.compile.run import compile
    from unseam.workflows.explain import explain
    from unseam.workflows.fix.result import FixResult
    from unseam.workflows.fix.run import fix
    from unseam.workflows.gates.request import Gates
    from unseam.workflows.list_targets import list_targets
    from unseam.workflows.load import load
    from unseam.workflows.profile import ProfileResult, profile
    from unseam.workflows.run import RunResult, run
    from unseam.workflows.verify.result import VerifyResult
    from unseam.workflows.verify.run import verify

# Imported on first use, so that the child process, which needs none of them, starts quickly.
_HOMES = {
    "VerifyResult": "workflows.verify.result",
    "ArenaResult": "workflows.arena.result",
    "BenchResult": "workflows.bench.result",
    "CheckResult": "workflows.check",
    "CompileResult": "workflows.compile.result",
    "FixResult": "workflows.fix.result",
    "Gates": "workflows.gates.request",
    "ProfileResult": "workflows.profile",
    "RunResult": "workflows.run",
    "Session": "runtime.session",
    "arena": "workflows.arena.run",
    "bench": "workflows.bench.run",
    "check": "workflows.check",
    "compile": "workflows.compile.run",
    "decomposition": "rewrites.custom.registry",
    "explain": "workflows.explain",
    "fix": "workflows.fix.run",
    "list_targets": "workflows.list_targets",
    "load": "workflows.load",
    "profile": "workflows.profile",
    "verify": "workflows.verify.run",
    "run": "workflows.run",
}

__all__ = [
    "ArenaResult",
    "BenchResult",
    "CheckResult",
    "CompileResult",
    "FixResult",
    "Gates",
    "ModelError",
    "ProfileResult",
    "RunResult",
    "Session",
    "UnseamError",
    "VerifyResult",
    "__version__",
    "arena",
    "bench",
    "check",
    "compile",
    "decomposition",
    "explain",
    "fix",
    "list_targets",
    "load",
    "profile",
    "run",
    "verify",
]


def _draw(result: Any, for_notebook: bool) -> str:
    from unseam.report.html import notebook_frame, page

    return notebook_frame(page(result)) if for_notebook else page(result)


Displayable.draw = _draw


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'unseam' has no attribute {name!r}")
    return getattr(import_module(f"unseam.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
