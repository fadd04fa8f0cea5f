"""Keeping LiteRT's chatter off the terminal. Its wheel has no switch for that."""

import logging
import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

_logger = logging.getLogger("unseam.native")
_lock = threading.RLock()
_STDERR = 2
_NATIVE = re.compile(
    rb"""^(?:
        ERROR:\ Following\ operations (?s:.*?) operations\ will\ run\ on\ the\ GPU
      | (?:VERBOSE|INFO|WARNING|ERROR):\ \S
      | Warning:\ max\w+\ artificially\ reduced
      | [IWE]\d{4}\ [\d:.]+\ +\d+\ \S+\]
      | \xe2\x94\x94\  # the corner that continues a message
      | \ -\ While\   # and WebGPU's way
    ).*\n?""",
    re.MULTILINE | re.VERBOSE,
)


@dataclass
class NativeLog:
    text: str = ""  # set when the block ends


@contextmanager
def diverted() -> Iterator[NativeLog]:
    """LiteRT's lines go to the logger `unseam.native`. What others wrote meanwhile follows after.

    The descriptor is the whole process's, so this is for loading and a first call, not for serving.
    """
    log = NativeLog()
    with _lock, ExitStack() as stack:
        try:
            file = stack.enter_context(tempfile.TemporaryFile())
            original = os.dup(_STDERR)
        except OSError:  # no temporary folder, or no stderr
            file = None
        if file is None:
            yield log
            return
        stack.callback(os.close, original)
        with suppress(AttributeError, OSError, ValueError):
            sys.stderr.flush()
        os.dup2(file.fileno(), _STDERR)
        try:
            yield log
        finally:
            os.dup2(original, _STDERR)
            file.seek(0)
            written = file.read()
            log.text = written.decode(errors="replace").replace("\r\n", "\n")
            if others := _NATIVE.sub(b"", written).lstrip(b"\r\n"):
                with suppress(OSError):
                    os.write(_STDERR, others)
            if log.text:
                _logger.debug("%s", log.text)
