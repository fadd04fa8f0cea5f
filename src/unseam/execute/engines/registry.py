"""Back ends by name: our own, delegate libraries, and those that other packages register."""

import difflib
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pkgutil import resolve_name

from unseam.errors import UnseamError
from unseam.execute.interface import Backend, BackendError, cause_of

ENTRY_POINT_GROUP = "unseam.backends"

_BUILT_IN = {
    "xnnpack": "cpu:Xnnpack",
    "builtin": "cpu:Builtin",
    "gpu": "gpu:Gpu",
    "openvino": "openvino:OpenVino",
    "npu": "npu:Npu",
    "flex": "flex:Flex",
}
_BY_PATH = {"delegate": "delegate:DelegateLibrary", "flex": "flex:Flex"}  # as `delegate:PATH`
_ALIASES = {"cpu": "xnnpack", "reference": "builtin"}


def backend_names() -> list[str]:
    """Ours, then third parties'. Nothing is imported, so a name here may not work."""
    return [*_BUILT_IN, *_registered()]


def get_backend(name: str) -> Backend:
    """The same object at every call. It has not been probed."""
    return _create(_ALIASES.get(name, name))


@cache
def _create(name: str) -> Backend:
    backend: Backend
    kind, _, path = name.partition(":")
    if path and kind in _BY_PATH:
        backend = resolve_name(f"{__package__}.{_BY_PATH[kind]}")(path)
    elif name in _BUILT_IN:
        backend = resolve_name(f"{__package__}.{_BUILT_IN[name]}")()
    elif name in _registered():
        backend = _load(_registered()[name])
    else:
        known = f"There are {', '.join(backend_names())} and delegate:PATH."
        raise UnseamError(f"unknown back end {name[:100]!r}.{_hint(name)} {known}")
    return backend


def _hint(name: str) -> str:
    from unseam.targets import TARGETS  # the child process starts quicker without it

    if name in TARGETS:
        return f" It is a target: `unseam check -t {name}` predicts what it takes."
    nearest = difflib.get_close_matches(name[:100].lower(), [*backend_names(), *_ALIASES], n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def _registered() -> dict[str, EntryPoint]:
    """A package cannot take one of our names."""
    return {
        point.name: point
        for point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name)
        if point.name not in _BUILT_IN | _ALIASES and ":" not in point.name
    }


def _load(point: EntryPoint) -> Backend:
    try:
        backend = point.load()()
    except (Exception, SystemExit) as error:
        raise BackendError(
            f"the back end {point.name} ({point.value}) cannot be loaded: {cause_of(error)}"
        ) from error
    if not isinstance(backend, Backend):
        raise BackendError(f"the back end {point.name} ({point.value}) is not a Backend")
    backend.name = point.name
    return backend
