"""The `gen-testing` command. Commands import torch only once their arguments are read."""

import atexit
import gc
import io
import os
import sys
from typing import Any

import click

from gen_testing.cli.annotate import annotate
from gen_testing.cli.compare import compare
from gen_testing.cli.crosscheck import crosscheck
from gen_testing.cli.doctor import doctor
from gen_testing.cli.explain import explain
from gen_testing.cli.export import export
from gen_testing.cli.generate import generate
from gen_testing.cli.init import init
from gen_testing.cli.output import echo
from gen_testing.cli.rank import rank
from gen_testing.cli.referee import referee
from gen_testing.cli.repeated import check_repeats
from gen_testing.cli.replay import replay
from gen_testing.cli.report import report
from gen_testing.cli.sample import sample
from gen_testing.cli.scan import scan
from gen_testing.cli.study import study
from gen_testing.cli.train import train
from gen_testing.cli.votes import votes
from gen_testing.errors import InputError, is_out_of_memory, one_line
from gen_testing.utils import watchdog
from gen_testing.utils.allocator import collect_rarely, keep_freed_memory
from gen_testing.utils.formatting import printable
from gen_testing.utils.progress import reporting
from stylegan2_ada import CheckpointError


class _BadInput(click.ClickException):
    exit_code = 2

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class _Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")  # not every console's encoding has ψ
        return super().main(*arguments, **options)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        check_repeats(self, ctx, args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        before, watchdog.on_stuck = watchdog.on_stuck, _abandon
        try:
            with reporting():
                return super().invoke(ctx)
        except (InputError, CheckpointError) as error:
            raise _BadInput(str(error)) from error
        except KeyboardInterrupt:
            echo("\nInterrupted. Run the same command again to go on.", err=True)
            ctx.exit(130)
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            raise _BadInput(
                f"There is not enough memory ({one_line(error)}). What was committed is intact. "
                "Free some, or use a larger machine or device, and run the command again."
            ) from error
        finally:
            watchdog.on_stuck = before


def _abandon(message: str) -> None:
    """The main thread is stuck where it cannot be interrupted."""
    _BadInput(message).show()
    os._exit(_BadInput.exit_code)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="gen-testing")
def main() -> None:
    """Find realistic images that a classifier gets wrong.

    \b
    Examples:
      gen-testing scan --classifier model.onnx --data photos
      gen-testing generate --out runs/first
      gen-testing report runs/first
    """
    keep_freed_memory()
    collect_rarely()
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    """Save looking through all objects on exit. Triton would list the uncollected ones as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


for _command in (
    scan,
    init,
    train,
    doctor,
    sample,
    generate,
    study,
    referee,
    annotate,
    votes,
    report,
    compare,
    rank,
    explain,
    crosscheck,
    export,
    replay,
):
    main.add_command(_command)
