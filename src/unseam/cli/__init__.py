"""The `unseam` command: arguments and exit status. The work is in `unseam.api`."""

import atexit
import gc
import io
import sys
from typing import Any

import click

from unseam._version import __version__
from unseam.cli.arena import arena
from unseam.cli.bench import bench
from unseam.cli.check import check
from unseam.cli.compile import compile
from unseam.cli.completion import add_completions, completion
from unseam.cli.fix import fix
from unseam.cli.output import drop_unwritten_output, fail_on_input
from unseam.cli.profile import profile
from unseam.cli.reference import demo, explain, targets
from unseam.cli.run import run
from unseam.cli.schema import schema
from unseam.cli.signals import Stopped, unwinding_on_signals
from unseam.cli.verify import verify
from unseam.errors import UnseamError
from unseam.ir.collector import rare_collections

INTERRUPTED = 130
PIPE_CLOSED = 141


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order in which a new user needs them

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command = super().get_command(ctx, cmd_name)
        if command and ctx.resilient_parsing:  # a shell is asking what may follow
            add_completions(command)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with unwinding_on_signals():
                return super().invoke(ctx)
        except UnseamError as error:
            fail_on_input([str(error)])
        except MemoryError:
            fail_on_input(["this machine has too little free memory for the model."])
        except BrokenPipeError:  # as with `| head`; 1 would say that a gate has failed
            drop_unwritten_output()
            ctx.exit(PIPE_CLOSED)
        except OSError as error:  # a full disk, under a scratch file or under stdout
            drop_unwritten_output()
            place = f"{error.filename}: " if error.filename else ""
            fail_on_input([f"{place}{str(error.strerror or error).lower()}."])
        except KeyboardInterrupt as stop:
            click.echo("unseam: interrupted.", err=True)
            ctx.exit(stop.exit_status if isinstance(stop, Stopped) else INTERRUPTED)


@click.group(
    cls=_Commands,
    commands=[
        check,
        fix,
        verify,
        bench,
        compile,
        run,
        arena,
        explain,
        targets,
        profile,
        demo,
        schema,
        completion,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="unseam")
def main() -> None:
    """Find out why a .tflite model falls back from its accelerator, and rewrite it so it does not.

    Exit status: 0 done; 1 a gate or a verification failed; 2 bad usage or input.
    """
    # Collecting a large graph only to exit would take a tenth of the whole run.
    atexit.register(gc.freeze)
    click.get_current_context().with_resource(rare_collections())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a model's names can be in any script
