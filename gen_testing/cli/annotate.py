"""`gen-testing annotate`"""

import gc
from contextlib import ExitStack
from typing import Any

import click

from gen_testing.cli import options
from gen_testing.cli.output import echo
from gen_testing.cli.run_choice import choose_run
from gen_testing.utils import progress
from gen_testing.utils.formatting import format_count, quote_path
from gen_testing.validation.panel.server import Panel
from gen_testing.validation.votes import ORDERS, REHEARSAL


@click.command()
@click.argument("runs", metavar="[RUN]...", nargs=-1)
@click.option("--host", default="127.0.0.1", show_default=True, help="Any other needs --logins.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=7860,
    show_default=True,
    metavar="N",
    help="0 takes any free one.",
)
@click.option("--logins", metavar="FILE", help="One `name,password` a line.")
@options.validators
@options.sample
@options.origin("Who answers; simulated is for a rehearsal.  [default: person]", "person")
@click.option(
    "--order",
    type=click.Choice(ORDERS, case_sensitive=False),
    default="random",
    show_default=True,
    help="score finds faults soonest; estimates need random.",
)
@click.option("--classifier", metavar="SPEC", help="For the explorer, if the run's is a program.")
@click.option("--full-list", is_flag=True, help="With over 30 classes, offer all and not a few.")
@options.as_json
def annotate(runs: tuple[str, ...], as_json: bool, **rest: Any) -> None:
    """Let people judge the candidates, blind, in a browser.

    Several runs mix into one queue. Without one, those in this folder and in runs/ are offered.
    Each answer is saved at once, so Ctrl-C loses nothing.

    \b
    Examples:
      gen-testing annotate runs/mnist
      gen-testing annotate runs/mnist runs/sweep --sample 300 --host 0.0.0.0 --logins logins.csv
    """
    if not runs:
        context = click.get_current_context()
        runs = (choose_run(context.obj or context.command_path, may_ask=not as_json),)
    with ExitStack() as stack:
        stack.callback(gc.enable)
        gc.disable()  # starting makes a million lasting objects, and hardly any garbage
        panel = stack.enter_context(Panel(runs, **rest))
        gc.freeze()
        gc.enable()
        if as_json:
            keys = ("url", "lead_url", "images", "validators", "is_sample")
            options.print_json({key: getattr(panel, key) for key in keys})
        else:
            drawn = "A random sample of " if panel.is_sample else ""
            images = format_count(panel.images, "image")
            echo(f"{drawn}{images}, each for {panel.validators} validators.")
            if rest["origin"] == REHEARSAL:
                echo("This is a rehearsal: its sample, validators and exclusions are not stored.")
            if rest["origin"] != "person":
                echo(f"The votes are stored with origin {rest['origin']}, and confirm nothing.")
            echo(f"Validators: {panel.url}")
            echo(f"Study lead: {panel.lead_url}  (keep this link to yourself)")
            echo(f"Stop with Ctrl-C. Next: gen-testing report {' '.join(map(quote_path, runs))}")
        with progress.paused():
            panel.serve()
