"""Shell completion. Click speaks to the shells; this says what each argument can be."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from unseam.cli import options
from unseam.cli.output import emit
from unseam.gates.request import FAULTS
from unseam.ir import opset
from unseam.profiles import DEVICES
from unseam.report.as_json import as_json
from unseam.report.wording import command_word
from unseam.rewrites import all_rewrites
from unseam.rewrites.rewrite import OPT_INS
from unseam.targets import TARGETS, all_rules

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_PATH_WORDS = ("MODEL", "FILE", "PATH", "OUT", "PYTHON", "BUNDLE", "FOLDER", "OTHER")


class _Words(NamedTuple):
    choices: Callable[[], Iterable[str]]
    is_list: bool = False  # separated by commas
    or_file: bool = False  # a .toml file


def _targets() -> list[str]:
    from unseam.targets.declared import plugins

    return [*TARGETS, *plugins.installed(), "all"]


def _backends() -> list[str]:
    from unseam.execute.engines.registry import backend_names

    return backend_names()


def _rewrites() -> list[str]:
    return sorted(rewrite.name for rewrite in all_rewrites())


# By an option's long flag, or by a command and its argument.
_WORDS = {
    "--target": _Words(_targets, is_list=True, or_file=True),
    "--device": _Words(lambda: DEVICES, or_file=True),
    "--allow": _Words(lambda: OPT_INS, is_list=True),
    "--only": _Words(_rewrites, is_list=True),
    "--skip": _Words(_rewrites, is_list=True),
    "--fail-on": _Words(lambda: FAULTS, is_list=True),
    "--backend": _Words(_backends, is_list=True),
    "--on": _Words(_backends, is_list=True),
    "--against": _Words(_backends),
    "explain name": _Words(
        lambda: [*all_rules(), *_rewrites(), *OPT_INS, *opset.BUILTINS, *TARGETS]
    ),
    "schema command": _Words(lambda: import_module("unseam.report.json_schema").RESULTS),
}


@click.command(short_help="Print the script that completes commands in a shell.")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@options.output_format
def completion(shell: str, output_format: str) -> None:
    """Print the completion script for a shell. Load it from the shell's start-up file:

    \b
      bash, zsh:  eval "$(unseam completion bash)"
      fish:       unseam completion fish | source

    It needs bash 4.4 or later, and in zsh it goes after compinit.
    """
    from click.shell_completion import BashComplete, FishComplete, ZshComplete

    dialect = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}[shell]
    root = click.get_current_context().find_root().command
    script = dialect(root, {}, "unseam", "_UNSEAM_COMPLETE").source()
    # Click's script for fish would cut a list such as io,stateless at its comma.
    script = script.replace('string split ","', 'string split --max 1 ","')
    emit(script if output_format == "text" else as_json(shell=shell, script=script))


def add_completions(command: click.Command) -> None:
    """Arguments are known by their names, so a new command needs to do nothing."""
    for parameter in command.params:
        keys = [*parameter.opts, f"{command.name} {parameter.name}"]
        if words := next((_WORDS[key] for key in keys if key in _WORDS), None):
            vars(parameter)["shell_complete"] = partial(_complete_word, words)
        elif _is_path(parameter):
            vars(parameter)["shell_complete"] = _complete_path


def _is_path(parameter: click.Parameter) -> bool:
    if isinstance(parameter.type, click.Choice):
        return False
    is_named_so = any(word in (parameter.metavar or "") for word in _PATH_WORDS)
    return is_named_so or isinstance(parameter, click.Argument)


def _complete_path(context: click.Context, typed: str) -> list["CompletionItem"]:
    return click.Path().shell_complete(context, click.Argument(["path"]), typed)


def _complete_word(words: _Words, context: click.Context, typed: str) -> list["CompletionItem"]:
    from click.shell_completion import CompletionItem

    if words.or_file and (typed.startswith((".", "~")) or "/" in typed or os.sep in typed):
        return _complete_path(context, typed)
    earlier, comma, start = typed.rpartition(",") if words.is_list else ("", "", typed)
    files = sorted(path.name for path in Path().glob("*.toml")) if words.or_file else []
    # A shell would insert a name with spaces or quotes as it is; `./` reaches those.
    files = [name for name in files if command_word(name) == name != "pyproject.toml"]
    found = [
        word
        for word in dict.fromkeys([*words.choices(), *files])
        if word.lower().startswith(start.lower()) and word not in earlier.split(",")
    ]
    if words.or_file and not found:
        return _complete_path(context, typed)
    return [CompletionItem(earlier + comma + word) for word in found]
