"""Results go to stdout or a file, and progress to stderr."""

import os
import sys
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


@contextmanager
def progress_bar() -> Iterator[Progress | None]:
    """Shown on a terminal only."""
    if not sys.stderr.isatty():
        yield None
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
