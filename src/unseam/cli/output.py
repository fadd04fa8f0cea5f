"""Results go to stdout or a file, and progress to stderr."""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import click

from unseam.arguments.progress import Progress
from unseam.report.wording import printable
from unseam.tflite import atomic_write

GATE_FAILED = 1
BAD_INPUT = 2


def emit(text: str | bytes, path: Path | None = None) -> None:
    """Bytes are for a format that names its own encoding, whatever the terminal's is."""
    if path is None:
        click.echo(text)
    elif isinstance(text, bytes):
        with atomic_write(path) as file:
            file.write(text + b"\n")
    else:
        with atomic_write(path) as file:
            file.write(f"{click.unstyle(text)}\n".encode(errors="backslashreplace"))


def drop_unwritten_output() -> None:
    """Python would try to write it again at exit, and complain."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def fail_on_input(messages: Iterable[str]) -> NoReturn:
    for message in messages:
        click.echo(f"unseam: {printable(message)}", err=True)
    raise SystemExit(BAD_INPUT)


def progress_log(every_seconds: float = 15.0) -> Progress:
    started = last = time.monotonic()

    def log(stage: str, done: int, total: int) -> None:
        nonlocal last
        if (now := time.monotonic()) - last >= every_seconds:
            last, steps = now, f"{done:,} of {total:,}"
            click.echo(f"unseam: {now - started:.0f} s: {printable(stage)}, {steps}", err=True)

    return log


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Off a terminal, long work logs a line now and then instead."""
    if not sys.stderr.isatty():
        yield progress_log()
        return
    from rich import console, progress

    columns = [
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
    ]
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Reading", total=None)
        yield lambda stage, done, total: bar.update(
            task, description=printable(stage), completed=done, total=total
        )
