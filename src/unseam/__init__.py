"""Find out why a `.tflite` model falls back from its accelerator, and rewrite it so it does not.

The public API is the names below, and those of `unseam.webnn`, `unseam.testing` and
`unseam.backend_api`. Every other module is internal, and may change in any release.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unseam._version import __version__
from unseam.errors import ModelError, UnseamError

if TYPE_CHECKING:
    from unseam.api.arena import arena
    from unseam.api.bench import bench
    from unseam.api.check import CheckResult, check
    from unseam.api.compile import compile
    from unseam.api.explain import explain
    from unseam.api.fix import fix
    from unseam.api.fix_result import FixResult
    from unseam.api.list_targets import list_targets
    from unseam.api.load import load
    from unseam.api.profile import ProfileResult, profile
    from unseam.api.run import RunResult, run
    from unseam.api.verify import verify
    from unseam.benchmark.result import BenchResult
    from unseam.diagnose.result import VerifyResult
    from unseam.gates.request import Gates
    from unseam.memory.arena.result import ArenaResult
    from unseam.plan.result import CompileResult
    from unseam.rewrites.custom.registry import decomposition
    from unseam.runtime.session import Session

# Imported on first use, so that the child process, which needs none of them, starts quickly.
_HOMES = {
    "VerifyResult": "diagnose.result",
    "ArenaResult": "memory.arena.result",
    "BenchResult": "benchmark.result",
    "CheckResult": "api.check",
    "CompileResult": "plan.result",
    "FixResult": "api.fix_result",
    "Gates": "gates.request",
    "ProfileResult": "api.profile",
    "RunResult": "api.run",
    "Session": "runtime.session",
    "arena": "api.arena",
    "bench": "api.bench",
    "check": "api.check",
    "compile": "api.compile",
    "decomposition": "rewrites.custom.registry",
    "explain": "api.explain",
    "fix": "api.fix",
    "list_targets": "api.list_targets",
    "load": "api.load",
    "profile": "api.profile",
    "verify": "api.verify",
    "run": "api.run",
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


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'unseam' has no attribute {name!r}")
    return getattr(import_module(f"unseam.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
