"""`modelvouch watch`: audit on a schedule, and say when an endpoint changes."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from modelvouch.cli.options import (
    AcceptOption,
    ConfigOption,
    JsonOption,
    MaxContextOption,
    MethodOption,
    PromptsOption,
    ReferenceOption,
    ToleranceOption,
)
from modelvouch.cli.output import ExitCode, Forms, say, show

# An undelivered alert is tried again this often.
_LONGEST_SLEEP_SECONDS = 300


def watch(
    candidates: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="The candidates. Default: the config's."),
    ] = None,
    config: ConfigOption = None,
    reference: ReferenceOption = None,
    methods: MethodOption = None,
    tolerance: ToleranceOption = None,
    prompts: PromptsOption = None,
    max_context: MaxContextOption = None,
    accept: AcceptOption = None,
    interval: Annotated[
        str | None, Option(metavar="TIME", help="The time between audits. Default: 6h.")
    ] = None,
    daily_cost: Annotated[
        float | None, Option(metavar="AMOUNT", help="The most to spend in a UTC day. Needs prices.")
    ] = None,
    daily_requests: Annotated[
        int | None,
        Option(
            metavar="N",
            help="The most for each candidate in a UTC day; 100 or more. Default: 3000.",
        ),
    ] = None,
    false_alarms_per_month: Annotated[
        float | None,
        Option(metavar="RATE", help="The most on average, over all candidates. Default: 0.05."),
    ] = None,
    webhook: Annotated[str | None, Option(metavar="URL", help="Where to post alerts.")] = None,
    metrics_port: Annotated[
        int | None, Option(metavar="PORT", help="Serve Prometheus metrics on this loopback port.")
    ] = None,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Keep this history page current.")
    ] = None,
    once: Annotated[bool, Option("--once", help="Do what is due and exit, for cron.")] = False,
    status: Annotated[bool, Option("--status", help="Show the history, and send nothing.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Audit on a schedule, and alert when an endpoint changes."""
    import time
    from contextlib import ExitStack

    from modelvouch.audit.options import AuditOptions
    from modelvouch.audit.watch.history import History, read_history, watching_alone
    from modelvouch.audit.watch.metrics import serve_metrics
    from modelvouch.audit.watch.watcher import Watcher, watch_folder
    from modelvouch.clock import Clock
    from modelvouch.config.documents import validate
    from modelvouch.config.loading import DEFAULT_PATH, load_config
    from modelvouch.config.settings import WatchSettings
    from modelvouch.credentials import make_private_folder, write_private
    from modelvouch.report.history import Age, age_of, history_page, history_report

    def age(history: History) -> Age | None:
        return age_of(history, settings.interval, Clock().now())

    def draw(history: History) -> None:
        if html:
            make_private_folder(html.parent)
            write_private(html, history_page(history, age(history)))

    def finish(history: History) -> None:
        draw(history)
        states = {name: history.state(name) for name in history.names}
        document = {
            "format": 1,
            "states": states,
            "notes": history.notes,
            "rounds": history.rounds,
            "alerts": history.alerts,
        }
        show(document, history_report(history, age(history)), as_json=as_json)
        if "changed" in states.values():
            raise typer.Exit(ExitCode.FAIL)
        steady = set(states.values()) == {"steady"} and states.keys() >= {*(candidates or ())}
        raise typer.Exit(ExitCode.PASS if steady else ExitCode.INCONCLUSIVE)

    Forms(html=html).check(prompts, config or DEFAULT_PATH)
    loaded = load_config(config or DEFAULT_PATH)
    flags = locals()
    given = {
        name: flags[name] for name in WatchSettings.model_fields if flags.get(name) is not None
    }
    settings = validate(
        WatchSettings, loaded.settings.watch.model_dump() | given, source="The flags"
    )
    settings = settings.model_copy(update={"traffic": loaded.settings.scores_traffic})
    if status:
        finish(read_history(watch_folder(loaded)).about(candidates or loaded.settings.endpoints))
    options = AuditOptions.from_flags(flags)
    with ExitStack() as stack:
        stack.enter_context(watching_alone(watch_folder(loaded)))
        watcher = Watcher(loaded, options, settings, say)
        if settings.metrics_port is not None and not once:
            port = stack.enter_context(
                serve_metrics(lambda: watcher.watched, settings.metrics_port)
            )
            say(f"Metrics at http://127.0.0.1:{port}/metrics")
        say(
            f"Watching {', '.join(watcher.planned.plan.candidates)}, with at most "
            f"{settings.false_alarms_per_month:g} false alarms a month on average."
        )
        told = None
        while watcher.catch_up():
            if (due := watcher.due) != told:
                say(f"The next audit is at {(told := due):%F %H:%M} UTC.")
                draw(watcher.watched)
            if once:
                finish(watcher.watched)
            time.sleep(min(_LONGEST_SLEEP_SECONDS, max(0.0, (due - Clock().now()).total_seconds())))
    say("Interrupted. The audit that was under way continues at the next start.")
    raise typer.Exit(ExitCode.INTERRUPTED)
