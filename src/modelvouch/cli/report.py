"""`modelvouch report`: rebuild a result from its evidence."""

from pathlib import Path
from typing import Annotated

import typer

from modelvouch.cli.options import ConfigOption, CsvOption, HtmlOption, JsonOption
from modelvouch.cli.output import Forms, exit_code


def report(
    run: Annotated[
        str | None,
        typer.Argument(
            metavar="[RUN]", help="A run's id, or the path of its evidence. Default: the latest."
        ),
    ] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
    html: HtmlOption = None,
    csv: CsvOption = None,
) -> None:
    """Rebuild a report offline, with no key. The exit code follows the verdicts."""
    from modelvouch.audit.analysis import rebuild
    from modelvouch.config.loading import find_state_dir
    from modelvouch.runs.evidence import find_evidence

    # Evidence that is named by its path needs no settings.
    state_dir = Path() if run and Path(run).exists() else find_state_dir(config)
    evidence = find_evidence(state_dir, "audit", run)
    forms = Forms(as_json=as_json, html=html, csv=csv)
    forms.check(evidence, config)
    result = rebuild(evidence)
    forms.present(result)
    raise typer.Exit(exit_code(result))
