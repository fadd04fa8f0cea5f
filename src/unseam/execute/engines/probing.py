"""Whether a back end works here, asked so that a bad driver cannot take the process down."""

from weakref import WeakKeyDictionary

from unseam.errors import UnseamError
from unseam.execute.engines.registry import get_backend
from unseam.execute.interface import Backend, BackendError, Device, cause_of
from unseam.execute.process import ChildProcess

TIME_LIMIT = 60.0

_answers: WeakKeyDictionary[Backend, Device | str] = WeakKeyDictionary()


def probe(backend: Backend) -> Device:
    """Raises `BackendError` where it cannot work. Either answer is remembered."""
    if backend not in _answers:
        _answers[backend] = _ask(backend)
    answer = _answers[backend]
    if isinstance(answer, str):
        raise BackendError(answer)
    return answer


def probe_here(backend: Backend) -> None:
    """For a child process, which needs no child of its own. `probe` then gives this answer."""
    if backend not in _answers:
        _answers[backend] = backend.probe()


def _ask(backend: Backend) -> Device | str:
    try:
        if cause := backend.missing():
            return cause
        return backend.probe() if backend.trusted else _ask_child(backend)
    except Exception as error:
        return cause_of(error)


def _ask_child(backend: Backend) -> Device | str:
    with ChildProcess(TIME_LIMIT) as child:
        reply = child.call(_probe, backend.name if _is_registered(backend) else backend)
    return reply.failure or reply.value


def _is_registered(backend: Backend) -> bool:
    try:
        return get_backend(backend.name) is backend
    except UnseamError:
        return False


def _probe(backend: Backend | str) -> Device:
    return (get_backend(backend) if isinstance(backend, str) else backend).probe()
