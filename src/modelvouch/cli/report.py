"""`modelvouch report`: rebuild a result from its evidence."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from modelvouch.cli.options import ConfigOption, CsvOption, HtmlOption, JsonOption
from modelvouch.cli.output import Forms, exit_code, save, say
from modelvouch.errors import InputError

if TYPE_CHECKING:
    from modelvouch.audit import AuditResult
    from modelvouch.evaluation import EvalResult


def report(
    run: Annotated[
        str | None,
        typer.Argument(
            metavar="[RUN]", help="A run's id or evidence, or a study. Default: the latest run."
        ),
    ] = None,
    candidate: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Write a page and an evidence file about this host alone."
        ),
    ] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
    html: HtmlOption = None,
    csv: CsvOption = None,
) -> None:
    """Rebuild a report offline, with no key. The exit code follows the verdicts."""
    from modelvouch.audit.run import rebuild
    from modelvouch.audit.study.folder import PROTOCOL_FILE, open_study
    from modelvouch.audit.study.sealing import blinded_result
    from modelvouch.config.loading import find_state_dir
    from modelvouch.runs.evidence import find_evidence, read_header

    # Evidence that is named by its path needs no settings.
    state_dir = Path() if run and Path(run).exists() else find_state_dir(config)
    if candidate is not None and not html:
        html = Path("modelvouch-" + re.sub(r"[^\w.-]", "_", candidate) + ".html")
    forms = Forms(as_json=as_json, html=html, csv=csv)
    result: AuditResult | EvalResult
    if run and Path(run, PROTOCOL_FILE).exists():
        if candidate is not None:
            raise InputError("A study does not say which host is which. Leave out --candidate.")
        forms.check(config, *Path(run).rglob("*.json"))
        result = blinded_result(open_study(Path(run)))
    else:
        evidence = find_evidence(_holder(state_dir, run), "audit", run, also=("eval",))
        forms.check(evidence, config)
        if candidate is not None and html:
            _for_vendor(evidence, candidate, forms, html)
        if read_header(evidence).command == "eval":
            from modelvouch.evaluation import conclude

            result = conclude.rebuild(evidence)
        else:
            result = rebuild(evidence)
    forms.present(result)
    raise typer.Exit(exit_code(result))


def _holder(state_dir: Path, run: str | None) -> Path:
    """A watch, and each rollout's fidelity gate, keep their runs apart from the others."""
    folders = [state_dir, state_dir / "watch", *sorted(state_dir.glob("rollouts/*/*/watch"))]
    holding = (f for f in folders if run and any(p.name.startswith(run) for p in f.glob("runs/*")))
    return next(holding, state_dir)


def _for_vendor(evidence: Path, name: str, forms: Forms, page: Path) -> NoReturn:
    import gzip
    from dataclasses import replace

    from modelvouch.audit.vendor import vendor_copy
    from modelvouch.credentials import write_private
    from modelvouch.report.page import audit_page

    copy, own = vendor_copy(evidence, name), page.with_suffix(".evidence.jsonl.gz")
    replace(forms, html=None).present(copy.result)
    save(page, audit_page(copy.result, copy))
    if own.resolve() != evidence.resolve():
        write_private(own, gzip.compress(copy.evidence, 6, mtime=0))
        say(f"Wrote {own}")
    if copy.has_own_prompts:
        say("Both files hold your own prompts, whole and unmasked. Read them before you send them.")
    raise typer.Exit(exit_code(copy.result))
