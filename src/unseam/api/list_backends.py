"""The part of `targets` that says which back ends work on this machine."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from unseam.execute.engines import backend_names, get_backend, probe
from unseam.execute.interface import BackendError, Device


@dataclass(frozen=True)
class BackendInfo:
    name: str
    works: bool
    device: Device | None = None
    problem: str | None = None


def list_backends() -> list[BackendInfo]:
    """Each is tried in a child process, side by side."""

    def describe(name: str) -> BackendInfo:
        try:
            return BackendInfo(name, True, probe(get_backend(name)))
        except BackendError as error:
            return BackendInfo(name, False, problem=str(error))

    with ThreadPoolExecutor() as pool:
        return list(pool.map(describe, backend_names()))
