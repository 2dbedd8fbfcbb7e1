"""`modelvouch rollout`: drive a migration. None of these commands needs a gateway to be up."""

import getpass
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from modelvouch.cli.options import ConfigOption, JsonOption
from modelvouch.cli.output import say, show
from modelvouch.errors import InputError, ModelvouchError

if TYPE_CHECKING:
    from modelvouch.config.loading import Config
    from modelvouch.store.database import Database

Override = Annotated[
    str, Option(metavar="REASON", help="Accept what is inconclusive, for this logged reason.")
]
Name = Annotated[
    str | None, Option("--name", metavar="NAME", help="Which rollout, if there are several.")
]
Reason = Annotated[str, Option(metavar="TEXT", help="Why, for the log.")]


def _act(
    action: str | None, said: str, config: Path | None, given: str | None, as_json: bool
) -> None:
    from modelvouch.clock import Clock
    from modelvouch.config.loading import DEFAULT_PATH, load_config
    from modelvouch.report.rollout.terminal import status_report
    from modelvouch.rollout.actions import Operator
    from modelvouch.rollout.plan import make_plan
    from modelvouch.rollout.status import read_status
    from modelvouch.store.database import open_store

    clock, settings = Clock(), load_config(config or DEFAULT_PATH)
    with open_store(settings) as database:
        every = [] if action or as_json or given else [*settings.settings.named_rollouts]
        for name in every or [_name(given, settings, database)]:
            plan = make_plan(settings, name) if action == "start" else None
            if plan and plan.skipped:
                say(plan.skipped)
            operator = Operator(settings, database, _user(), clock, plan, name)
            if action:
                getattr(operator, action)(_clean(said))
            else:
                operator.catch_up()
            with database.transaction() as connection:
                status = read_status(connection, clock.now().timestamp(), name=name)
            if name in every[1:]:
                show(None, "", as_json=False)
            show(status, status_report(status, just_started=action == "start"), as_json=as_json)


def _name(given: str | None, config: "Config", database: "Database") -> str:
    from modelvouch.rollout.repository import read_standings
    from modelvouch.rollout.scope import choose_name

    with database.transaction() as connection:
        return choose_name(given, config.settings.named_rollouts, read_standings(connection))


def _stop(action: str, reason: str, path: Path | None, given: str | None, as_json: bool) -> None:
    from modelvouch.clock import Clock
    from modelvouch.config.loading import DEFAULT_PATH
    from modelvouch.config.salvage import salvage
    from modelvouch.rollout.actions import Operator
    from modelvouch.rollout.control_files import Order
    from modelvouch.rollout.states import Event
    from modelvouch.rollout.stopping import name_to_stop, stop
    from modelvouch.store.database import Database, locate

    found, database, operator = salvage(path or DEFAULT_PATH), None, None
    for problem in found.problems:
        say(f"Warning: {problem}")
    with ExitStack() as stack:
        try:
            if found.config:
                database = stack.enter_context(closing(Database(locate(found.config))))
        except ModelvouchError as error:
            say(f"Warning: {error}")
        name = name_to_stop(given, found, database)
        if found.config and database:
            operator = Operator(found.config, database, _user(), Clock(), name=name)
        order = Order.new(Event(action), _user(), _clean(reason))
        stopped = stop(order, name, found.state_dirs, operator)
    for warning in stopped.warnings:
        say(f"Warning: {warning}")
    status = stopped.status
    from modelvouch.report.rollout.terminal import status_report  # A kill must not wait for this.

    show(status, status_report(status), as_json=as_json)
    workers = len(stopped.obeyed)
    say(f"Gateway workers that have obeyed: {workers}." if workers else "No gateway is running.")


def _clean(said: str) -> str:
    """A terminal in another encoding must not hold up a stop."""
    text = said.encode(errors="replace").decode()
    if text != said:
        say("Warning: the reason is not UTF-8. What could not be read is logged as question marks.")
    return text.strip()


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "command line"


def start(
    config: ConfigOption = None,
    name: Name = None,
    override: Override = "",
    as_json: JsonOption = False,
) -> None:
    """Begin the first stage, if the required probe, audit and eval have passed."""
    _act("start", override, config, name, as_json)


def status(config: ConfigOption = None, name: Name = None, as_json: JsonOption = False) -> None:
    """Show the phase, each gate, and what it is waiting for."""
    _act(None, "", config, name, as_json)


def approve(
    config: ConfigOption = None,
    name: Name = None,
    override: Override = "",
    as_json: JsonOption = False,
) -> None:
    """Go on to the next stage. A failed gate cannot be overridden."""
    _act("approve", override, config, name, as_json)


def pause(
    config: ConfigOption = None, name: Name = None, reason: Reason = "", as_json: JsonOption = False
) -> None:
    """Move traffic back to the reference for now, and keep the evidence."""
    _stop("pause", reason, config, name, as_json)


def resume(
    config: ConfigOption = None,
    name: Name = None,
    override: Override = "",
    as_json: JsonOption = False,
) -> None:
    """Go on after a pause. If the config has changed, from the first stage."""
    _act("resume", override, config, name, as_json)


def rollback(
    config: ConfigOption = None, name: Name = None, reason: Reason = "", as_json: JsonOption = False
) -> None:
    """End the rollout, and move traffic back to the reference."""
    _stop("rollback", reason, config, name, as_json)


def kill(
    config: ConfigOption = None, name: Name = None, reason: Reason = "", as_json: JsonOption = False
) -> None:
    """Send the candidate nothing at all, not even requests that name it."""
    _stop("kill", reason, config, name, as_json)


def export(
    folder: Annotated[Path, Argument(metavar="[FOLDER]", help="Where to write them.")] = Path(
        "rollout-export"
    ),
    config: ConfigOption = None,
    name: Name = None,
    number: Annotated[
        int | None,
        Option(
            "--id",
            min=1,
            max=2**31 - 1,
            metavar="N",
            help="The rollout's number. Default: the latest.",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write report.html and rollout.json: gates over time, decisions and redacted samples."""
    from modelvouch.clock import Clock
    from modelvouch.config.loading import DEFAULT_PATH, load_config
    from modelvouch.report.rollout.page import write_archive
    from modelvouch.rollout.status import EXPORTED_SAMPLES, read_status
    from modelvouch.store.database import open_store
    from modelvouch.store.replies import Vault, reply_keys

    settings, now = load_config(config or DEFAULT_PATH), Clock().now().timestamp()
    with open_store(settings) as database:
        vault, chosen = (
            Vault(reply_keys(settings)),
            "" if number else _name(name, settings, database),
        )
        with database.transaction() as connection:
            whole = read_status(
                connection, now, name=chosen, number=number, vault=vault, samples=EXPORTED_SAMPLES
            )
    if name not in (None, whole.name):
        raise InputError(f"Rollout {number} is one of {whole.name!r}. Leave out --name or --id.")
    if as_json:
        show(whole, "", as_json=True)
    else:
        write_archive(whole, folder)
        say(f"Wrote {folder / 'report.html'} and {folder / 'rollout.json'}")
