"""The child process: reads calls from stdin until it closes, and answers each on stdout."""

import os
import pickle
import signal
import sys
from contextlib import ExitStack

until_exit = ExitStack()
"""What jobs leave open. It is closed unless the child is killed."""


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    # Native code prints to stdout too, so answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with until_exit:
        while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
            job, arguments = pickle.load(sys.stdin.buffer)
            answer: tuple[object, str | None]
            try:
                answer = job(*arguments), None
            except Exception as error:
                answer = None, str(error) or type(error).__name__
            sys.stderr.flush()
            pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()
    os._exit(0)  # skips native destructors, which can hang
