"""The command line. Commands import what they need when they run, which keeps `--help` fast."""

import sys
import traceback
from io import TextIOWrapper
from typing import Annotated

import typer

from modelvouch import __version__
from modelvouch.cli.audit import audit
from modelvouch.cli.demo import demo
from modelvouch.cli.init import init
from modelvouch.cli.output import ExitCode, complain
from modelvouch.cli.report import report
from modelvouch.cli.simulate import simulate
from modelvouch.errors import InputError, RunError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (demo, init, audit, report, simulate):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"modelvouch {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Can this model endpoint take my traffic?

    Exit codes: 0 done or all pass, 1 any fail, 2 bad usage or input, 3 inconclusive,
    4 could not run, 130 interrupted.
    """


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="modelvouch")
    except (InputError, RunError) as error:
        complain(str(error))
        sys.exit(ExitCode.BAD_INPUT if isinstance(error, InputError) else ExitCode.COULD_NOT_RUN)
    except Exception:
        # Python's own code for a crash is 1, which a pipeline would read as a failed candidate.
        traceback.print_exc()
        complain("This is a bug in modelvouch. Replies that were paid for are in the evidence.")
        sys.exit(ExitCode.COULD_NOT_RUN)
