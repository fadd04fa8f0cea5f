"""The child process: reads calls from stdin until it closes, and answers each on stdout."""

import os
import signal
import sys
from contextlib import ExitStack

from unseam.execute import wire

END_OF_CALL = b"\0unseam: end of call\0"
"""On stderr. Over a network, what a call printed can arrive after its answer."""

until_exit = ExitStack()
"""What jobs leave open. It is closed unless the child is killed."""


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    # Native code prints to stdout too, so answers get a descriptor of their own.
    answers, log = os.fdopen(os.dup(1), "wb"), os.dup(2)
    os.dup2(2, 1)
    with until_exit:
        while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
            answer = _answer()
            sys.stderr.flush()
            os.write(log, END_OF_CALL)
            wire.write_answer(answers, answer)
    os._exit(0)  # skips native destructors, which can hang


def _answer() -> tuple[object, str | None]:
    message = wire.read(sys.stdin.buffer)
    try:
        job, arguments = wire.decode(*message, trusted=True)
        return job(*arguments), None
    except Exception as error:
        return None, str(error) or type(error).__name__
