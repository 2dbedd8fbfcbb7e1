"""The command line. Commands import what they need when they run, which keeps `--help` fast."""

import errno
import gc
import os
import re
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from io import TextIOWrapper
from typing import Annotated

import typer

from modelvouch import __version__
from modelvouch.cli import qtest, replies, rollout, study
from modelvouch.cli.audit import audit
from modelvouch.cli.demo import demo
from modelvouch.cli.eval import eval
from modelvouch.cli.init import init
from modelvouch.cli.output import ExitCode, complain, say
from modelvouch.cli.probe import probe
from modelvouch.cli.record import record
from modelvouch.cli.redact import redact
from modelvouch.cli.report import report
from modelvouch.cli.serve import serve
from modelvouch.cli.settings import settings
from modelvouch.cli.simulate import simulate
from modelvouch.cli.watch import watch
from modelvouch.errors import InputError, ModelvouchError


def _with_exit_codes(command: Callable[..., None], on_error: int) -> Callable[..., None]:
    """Python and Typer exit with 1 on errors, which a pipeline would read as a failed candidate."""

    @wraps(command)
    def run(**options: object) -> None:
        try:
            return command(**options)
        except typer.Exit:
            raise
        except Exception as error:
            code = ExitCode.BAD_INPUT if isinstance(error, InputError) else ExitCode.COULD_NOT_RUN
            with suppress(OSError):
                complain(_explain(error))
            raise typer.Exit(on_error or code) from None

    return run


def _explain(error: Exception) -> str:
    if isinstance(error, ModelvouchError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"Cannot use {error.filename}: {error.strerror}. Check the path and its permissions."
    if isinstance(error, OSError) and error.errno in (errno.EPIPE, errno.ENOSPC):
        return f"Cannot print: {error.strerror}. `modelvouch report` shows a result again."
    with suppress(OSError):
        say("".join(traceback.format_exception(error)).rstrip())
    return "This is a bug in modelvouch. Replies that were paid for are in the evidence."


app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _add(group: typer.Typer, *commands: Callable[..., None], on_error: int = 0) -> None:
    for command in commands:
        # Left to itself, Typer cuts a summary short where the line ends.
        summary = re.split(r"(?<=\.)\s", command.__doc__ or "")[0]
        group.command(short_help=summary)(_with_exit_codes(command, on_error))


def _add_group(name: str, about: str, *commands: Callable[..., None]) -> None:
    group = typer.Typer(no_args_is_help=True, help=about)
    _add(group, *commands)
    app.add_typer(group, name=name)


_add(app, demo, init, settings, probe, audit, record, report, watch, redact, eval, serve, simulate)
_add_group(
    "rollout",
    "Drive a migration: shadow, canary and rollback.",
    *(rollout.start, rollout.status, rollout.approve, rollout.pause, rollout.resume),
    *(rollout.rollback, rollout.kill, rollout.export),
)
_add_group("replies", "Export or re-encrypt the stored replies.", replies.export, replies.rotate)
_add_group(
    "study",
    "Run a blinded audit over several days.",
    study.plan,
    study.collect,
    study.freeze,
    study.unblind,
)

_qtest = typer.Typer(
    no_args_is_help=True,
    help="Run Ventor QTest's commands.\n\nExit codes: 0 done, 1 error, 2 usage, 130 interrupted.",
)
_add(_qtest, qtest.run, qtest.afl_run, qtest.openrouter_providers, qtest.openrouter_run, on_error=1)
_qtest.command("repeated-run", help="The same as afl-run.")(_with_exit_codes(qtest.afl_run, 1))
app.add_typer(_qtest, name="qtest")
app.add_typer(_qtest, name="ventor", hidden=True)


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
    # The arrays are tiny, and starting a thread for each core costs more than it could save.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A run's answers live until it ends, and scanning them again and again finds no garbage.
    gc.set_threshold(100_000)
    streams = [each for each in (sys.stdout, sys.stderr) if isinstance(each, TextIOWrapper)]
    for stream in streams:
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="modelvouch")
    finally:
        for stream in streams:
            try:
                stream.flush()
            except OSError:  # Python would try again as it exits, and change the exit code.
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        gc.freeze()  # Collecting garbage on the way out takes a tenth of a second.
