"""`modelvouch audit`: a verdict for each candidate."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from modelvouch.cli.options import (
    AcceptOption,
    ConfigOption,
    ControlOption,
    CsvOption,
    DryRunOption,
    HtmlOption,
    JsonOption,
    MaxContextOption,
    MaxCostOption,
    MethodOption,
    PromptsOption,
    ReferenceFileOption,
    ReferenceOption,
    SeedOption,
    TemperatureOption,
    ToleranceOption,
    TopPOption,
)
from modelvouch.cli.output import Forms, finish, say, show
from modelvouch.errors import InputError

Text = str | None
Texts = list[str] | None


def audit(
    candidates: Annotated[
        Texts, typer.Argument(metavar="[NAME]...", help="The candidates. Default: the config's.")
    ] = None,
    config: ConfigOption = None,
    reference: ReferenceOption = None,
    control: ControlOption = None,
    methods: MethodOption = None,
    tolerance: ToleranceOption = None,
    temperature: TemperatureOption = None,
    top_p: TopPOption = None,
    max_context: MaxContextOption = None,
    accept: AcceptOption = None,
    diagnose: Annotated[
        bool | None,
        Option(help="Spend up to 100 requests to name a fail's cause. Default: unless --method."),
    ] = None,
    reference_file: ReferenceFileOption = None,
    reference_weights: Annotated[
        Text,
        Option(metavar="MODEL", help="A folder or hub name, whose weights score the replies."),
    ] = None,
    traffic: Annotated[
        Path | None,
        Option(metavar="FILE", help="A log of requests and replies. Its hosts are sent nothing."),
    ] = None,
    rank: Annotated[
        bool, Option("--rank", help="Take equal samples and order by effect, showing ties.")
    ] = False,
    prompts: PromptsOption = None,
    max_requests: Annotated[
        int | None, Option(metavar="N", help="The most for each candidate, with retries.")
    ] = None,
    max_cost: MaxCostOption = None,
    seed: SeedOption = None,
    resume: Annotated[bool, Option("--resume", help="Continue the latest run.")] = False,
    run: Annotated[Text, Option(metavar="ID", help="Continue this run.")] = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
    html: HtmlOption = None,
    csv: CsvOption = None,
    openrouter: Annotated[
        Text, Option(metavar="MODEL", help="Audit and rank this model's hosts on OpenRouter.")
    ] = None,
    include_tags: Annotated[Text, Option(metavar="TAG,TAG", help="Only these hosts.")] = None,
    exclude_tags: Annotated[Text, Option(metavar="TAG,TAG", help="Not these hosts.")] = None,
    provider_limit: Annotated[int, Option(metavar="N", help="At most N hosts; 0 for all.")] = 0,
    reference_url: Annotated[
        Text,
        Option(
            metavar="URL", help="The reference's URL. This and the flags below replace a config."
        ),
    ] = None,
    reference_model: Annotated[Text, Option(metavar="MODEL", help="The reference's model.")] = None,
    reference_key_env: Annotated[
        Text, Option(metavar="VAR", help="The variable that holds the reference's key.")
    ] = None,
    candidate_url: Annotated[
        Texts, Option(metavar="URL", help="A candidate's URL. Repeatable.")
    ] = None,
    candidate_model: Annotated[
        Texts,
        Option(
            metavar="MODEL",
            help="The candidates' model, or one for each URL. Default: the reference's.",
        ),
    ] = None,
    candidate_key_env: Annotated[
        Texts,
        Option(metavar="VAR", help="The variable that holds a candidate's key; one for each URL."),
    ] = None,
    reference_protocol: Annotated[
        Text,
        Option(
            metavar="NAME",
            help="The reference's: openai (the default), responses, anthropic or completions.",
        ),
    ] = None,
    candidate_protocol: Annotated[
        Texts, Option(metavar="NAME", help="The candidates' protocol, or one for each URL.")
    ] = None,
) -> None:
    """Test whether each candidate serves the same model as the reference."""
    from modelvouch.audit.estimate import estimate
    from modelvouch.audit.options import AuditOptions
    from modelvouch.audit.prepare import prepare
    from modelvouch.cli.endpoint_flags import Flags, config_from_flags
    from modelvouch.cli.progress import run_with_progress
    from modelvouch.config.loading import DEFAULT_PATH, load_config
    from modelvouch.datasets.files import unused_fields
    from modelvouch.report.terminal import estimate_report
    from modelvouch.runs.evidence import RUN_ID

    if resume and (meant := next(filter(RUN_ID.fullmatch, candidates or ()), None)):
        raise InputError(f"--resume takes no id. To continue that run, give --run {meant}.")
    if reference_weights and candidate_url and not candidate_model:
        candidate_model = [reference_weights]
    trusted, others = Flags.given("reference", locals()), Flags.given("candidate", locals())
    forms = Forms(as_json=as_json, html=html, csv=csv)
    forms.check(prompts, traffic, reference_file, config or DEFAULT_PATH)
    options = AuditOptions.from_flags(locals() | {"resume": run or resume})
    if trusted or others:
        settings = config_from_flags(trusted, others, config, has_a_log=bool(traffic))
    elif (openrouter or traffic) and not (config or DEFAULT_PATH.exists()):
        if traffic and not reference_weights:
            raise InputError(
                "A log needs a reference that scores. Give --reference-weights, or "
                "--reference-url and --reference-model."
            )
        settings = load_config({})
    else:
        settings = load_config(config or DEFAULT_PATH)
    prepared = prepare(settings, options)
    if prompts and (unused := unused_fields(prompts, ("prompt", "system"))):
        say(unused)
    if prepared.prompts.note:
        say(prepared.prompts.note)
    if dry_run:
        expected = estimate(prepared)
        show(expected, estimate_report(expected), as_json=as_json)
        return
    finish(run_with_progress(prepared).result, forms, config)
