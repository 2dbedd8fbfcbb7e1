"""`modelvouch demo`: a whole audit of recorded answers or of a log, or a simulated migration."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from modelvouch.cli.options import JsonOption
from modelvouch.cli.output import ExitCode, Forms, save, say, show

if TYPE_CHECKING:
    from modelvouch.audit.results import AuditResult

_MODEL = "SmolLM2-135M-Instruct"
_NOTE = (
    f"This demo is a replay of real answers: {_MODEL} at 32 bits (the reference), in bfloat16, "
    "and with its weights rounded to q8_0, fp8 and q4_0."
)
_LOG_NOTE = (
    f"This demo is a replay of real replies and scores. {_MODEL} wrote them in bfloat16, with an "
    "FP8 attention cache, and with FP8 weights; its 360M sibling is the other model. The hosts' "
    "names and the dates are made up."
)


def demo(
    what: Annotated[
        Literal["audit", "log", "rollout"],
        typer.Argument(metavar="[audit|log|rollout]", help="What to play."),
    ] = "audit",
    as_json: JsonOption = False,
    html: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Where to write the page. Default: modelvouch-demo.html, "
            "modelvouch-demo-log.html or modelvouch-demo-rollout.html.",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Seed of the order of the prompts.")] = 0,
) -> None:
    """Run a whole audit, or a migration, with no key or download, ending in a report."""
    page = html or Path(f"modelvouch-demo{'' if what == 'audit' else f'-{what}'}.html")
    forms = Forms(as_json=as_json, html=page)
    forms.check()
    if what == "rollout":
        _rollout(forms, page)
        return
    from tempfile import TemporaryDirectory

    from msgspec.structs import replace

    play, note, advice = _AUDITS[what]
    with TemporaryDirectory() as state_dir:
        result = play(state_dir, seed)
    if result.status == "interrupted":
        raise typer.Exit(ExitCode.INTERRUPTED)
    forms.present(replace(result, notes=[note, *result.notes]))
    say(advice)


def _audit(state_dir: str, seed: int) -> "AuditResult":
    from modelvouch.audit.options import AuditOptions
    from modelvouch.audit.prepare import prepare
    from modelvouch.cli.progress import run_with_progress
    from modelvouch.config.loading import load_config
    from modelvouch.simulator import replay_hosts, serve_in_thread
    from modelvouch.simulator.replay import RECORDING, REFERENCE

    hosts = replay_hosts(RECORDING)
    served = {_MODEL if name == REFERENCE else f"{_MODEL}-{name}": name for name in hosts}
    say("Replaying recorded answers through a local HTTP server…")
    with serve_in_thread({model: hosts[name] for model, name in served.items()}) as server:
        endpoints = {
            name: {"base_url": server.base_url, "model": model} for model, name in served.items()
        }
        config = load_config({"state_dir": state_dir, "endpoints": endpoints})
        options = AuditOptions(
            reference=REFERENCE, methods=["divergence"], diagnose=True, prompts=RECORDING, seed=seed
        )
        return run_with_progress(prepare(config, options)).result


def _log(state_dir: str, seed: int) -> "AuditResult":
    from modelvouch.audit.options import AuditOptions
    from modelvouch.audit.prepare import prepare
    from modelvouch.cli.progress import run_with_progress
    from modelvouch.config.loading import load_config
    from modelvouch.simulator.scored_log import LOG, WEIGHTS, RecordedScores

    say("Auditing a log with recorded scores…")
    options = AuditOptions(traffic=LOG, reference_weights=WEIGHTS, seed=seed)
    config = load_config({"state_dir": state_dir})
    return run_with_progress(prepare(config, options, open_weights=RecordedScores)).result


_AUDITS = {
    "audit": (_audit, _NOTE, "To audit your own endpoints, start with `modelvouch init`."),
    "log": (
        _log,
        _LOG_NOTE,
        "To audit your own log: `modelvouch audit --traffic FILE --reference-weights MODEL`.",
    ),
}


def _rollout(forms: Forms, page: Path) -> None:
    import asyncio
    from tempfile import TemporaryDirectory

    from modelvouch.cli.drill import play
    from modelvouch.report.rollout.page import rollout_page
    from modelvouch.report.rollout.terminal import status_report

    with TemporaryDirectory() as state_dir:
        status = asyncio.run(play(Path(state_dir), say))
    show(status, status_report(status), as_json=forms.as_json)
    save(page, rollout_page(status, "Both endpoints and the traffic were simulated."))
